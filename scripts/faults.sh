#!/usr/bin/env bash
# Inject the two faults that are too slow for the test suite or need root: concurrent compilation of the solver,
# and a full disk. After each, the scores must equal those of a reference run.
#
#   sudo scripts/faults.sh
set -euo pipefail
cd "$(dirname "$0")/.."

if [ -z "${IN_MOUNT_NAMESPACE:-}" ]; then
  IN_MOUNT_NAMESPACE=1 exec unshare --mount --net scripts/faults.sh
fi
temp_dir=$(mktemp -d)
trap 'umount "$temp_dir/small_disk" 2>/dev/null; rm -rf "$temp_dir"' EXIT

run_workflow() {
  .venv/bin/snakemake --cores 4 --directory "$temp_dir/$1" \
    --config offline=true studies=thesis datasets=heart 'models=[knn,svm,mkl_uniform,mkl_random,mkl_genetic]' \
    >"$temp_dir/log" 2>&1
}
read_scores() { cut -d, -f1-11 "$temp_dir/$1/reports/tables/scores.csv"; }
list_fits() { find "$temp_dir/$1/results/fits" -name '[!.]*.json' -printf '%P %T@\n' | sort; }

run_workflow reference

# With the rule `compile` marked as done and the cache empty, four fits compile at the same time.
mkdir -p "$temp_dir/concurrent/results"
cp -r "$temp_dir/reference/results/compiled" "$temp_dir/concurrent/results"
export NUMBA_CACHE_DIR=$temp_dir/numba
run_workflow concurrent
diff <(read_scores reference) <(read_scores concurrent)
run_workflow after_concurrent
diff <(read_scores reference) <(read_scores after_concurrent)
echo "Concurrent compilation: the scores match, and the resulting cache is valid."

for size in 96k 200k 500k; do
  mkdir -p "$temp_dir/small_disk"
  mount -t tmpfs -o "size=$size" tmpfs "$temp_dir/small_disk"
  if run_workflow small_disk; then
    echo "The disk of $size did not fill up." >&2
    exit 1
  fi
  grep -q "No space left on device" "$temp_dir/log"
  finished_fits=$(list_fits small_disk 2>/dev/null || true)
  mount -o remount,size=50m "$temp_dir/small_disk"
  run_workflow small_disk
  diff <(read_scores reference) <(read_scores small_disk)
  [ -z "$(comm -23 <(echo "$finished_fits") <(list_fits small_disk))" ]
  echo "Full disk of $size: reported as the cause, $(grep -c . <<<"$finished_fits") finished fit(s) kept, scores match."
  [ $size = 500k ] || umount "$temp_dir/small_disk"
done

"""Simulate how long a finished run would take on more cores, from the run times of its jobs.

python -m benchmarks.schedule DIR [--cores 24] [--configfile FILE ...]

A fit takes the CPU time that it recorded, and any other job the interval from the creation of its log to that of its
output. The outer folds of a fit with several threads are distributed over as many workers; no other use of threads is
simulated.
"""

import argparse
import heapq
from contextlib import chdir
from functools import cache, reduce
from pathlib import Path

import yaml

from mklstudy.config.schema import load_config, merge_configs
from mklstudy.evaluation.records import FitRecord
from mklstudy.planning.job import Job
from mklstudy.planning.plan import Plan, walk_jobs

SNAKEMAKE_STARTUP_SECONDS, JOB_OVERHEAD_SECONDS, WORKER_STARTUP_SECONDS = 10.0, 0.3, 0.2


@cache
def estimate_job_seconds(job: Job, n_threads: int) -> float:
    """Return the run time that `job` would have on `n_threads` threads."""
    if job.rule == "download":  # The search has found its files.
        return 0.0
    if job.rule != "fit":
        # A successful job writes nothing to its log, so the log's modification time is the job's start.
        return Path(job.output).stat().st_mtime - Path(job.log).stat().st_mtime + JOB_OVERHEAD_SECONDS
    split_seconds = [split.cpu_seconds for split in FitRecord.read(job.output).splits]
    has_parallel_splits = "comparison" in job.output or "ablation" in job.output
    return JOB_OVERHEAD_SECONDS + compute_makespan(split_seconds, n_threads if has_parallel_splits else 1)


def compute_makespan(fold_seconds: list[float], n_workers: int) -> float:
    """Return the time at which all folds are finished, if each is assigned to the first idle worker."""
    end_times = [0.0 if n_workers == 1 else WORKER_STARTUP_SECONDS] * n_workers
    for seconds in fold_seconds:
        heapq.heapreplace(end_times, end_times[0] + seconds)
    return max(end_times)


def simulate_schedule(jobs: list[Job], n_cores: int, thread_counts: dict[str, int]) -> dict[str, tuple[float, float]]:
    """Return the start and end time by job key, if ready jobs start in order of priority."""
    pending, intervals, now = sorted(jobs, key=lambda job: -job.priority), {}, SNAKEMAKE_STARTUP_SECONDS
    running: list[tuple[float, int]] = []  # A heap of end times and thread counts.
    while pending:
        for job in list(pending):
            if not all(other.key in intervals and intervals[other.key][1] <= now for other in job.dependencies):
                continue
            n_threads = thread_counts[job.key]
            if n_threads + sum(n_used for _, n_used in running) > n_cores:
                break
            intervals[job.key] = now, now + estimate_job_seconds(job, n_threads)
            heapq.heappush(running, (intervals[job.key][1], n_threads))
            pending.remove(job)
        now = heapq.heappop(running)[0]
    return intervals


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.schedule", description=__doc__.splitlines()[0])
    parser.add_argument("directory", type=Path)
    parser.add_argument("--cores", type=int, default=24)
    parser.add_argument("--configfile", type=Path, nargs="+", default=[])
    options = parser.parse_args()
    user_config = reduce(merge_configs, (yaml.safe_load(path.read_text()) for path in options.configfile), {})
    with chdir(options.directory):
        plan = Plan(load_config(user_config))
        report = plan.report
        jobs = list(walk_jobs([report]))
        thread_counts = {job.key: job.estimate.choose_threads(options.cores, plan.total_fit_seconds) for job in jobs}
        total_seconds = sum(estimate_job_seconds(job, 1) for job in jobs)
        intervals = simulate_schedule(jobs, options.cores, thread_counts)
    makespan = intervals[report.key][1]
    print(f"{len(jobs)} jobs, {total_seconds:.0f} s of work; on {options.cores} cores {makespan:.0f} s.")
    print("The critical path:")
    critical_path = [report]
    while critical_path[-1].dependencies:
        critical_path.append(max(critical_path[-1].dependencies, key=lambda job: intervals[job.key][1]))
    for job in reversed(critical_path):
        start, end = intervals[job.key]
        print(f"  {start:6.1f} to {end:6.1f} s, {thread_counts[job.key]} thread(s): {job.title}")
    print("The longest jobs:")
    for job in sorted(jobs, key=lambda job: intervals[job.key][0] - intervals[job.key][1])[:5]:
        start, end = intervals[job.key]
        print(f"  {end - start:6.1f} s, {thread_counts[job.key]} thread(s): {job.title}")


if __name__ == "__main__":
    main()

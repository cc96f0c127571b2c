# snakemake --profile profiles/slurm
# Each rule states its threads, memory and runtime. Name your account and partition with
# --default-resources slurm_account=NAME slurm_partition=NAME, or Slurm's defaults apply.
executor: slurm
jobs: 50
cores: 200
local-cores: 2           # Downloads, reading the data and rendering stay on the login node.
latency-wait: 60
slurm-init-seconds-before-status-checks: 10
# Jobs are monitored with sacct. Without accounting, see docs/clusters.md.

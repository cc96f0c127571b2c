"""Snakemake scheduler plugin `mklstudy`: starts jobs in order of priority.

Snakemake imports every installed plugin at startup, before the Snakefile selects its copy of `mklstudy`. A plugin
must therefore not import that package.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from snakemake_interface_scheduler_plugins.base import SchedulerBase


class Scheduler(SchedulerBase):
    """Reserves cores for a multithreaded job by starting no job of lower priority while it waits.

    The built-in schedulers fill each core as it becomes free, which starves a job that needs several.
    """

    def select_jobs(
        self,
        selectable_jobs: Sequence[Any],
        remaining_jobs: Sequence[Any],
        available_resources: Mapping[str, Any],
        input_sizes: Mapping[Any, int],
    ) -> list[Any]:
        """Return the jobs to start now. A job that lacks only another resource, such as memory, is skipped."""
        available, selected = dict(available_resources), []
        for job in sorted(selectable_jobs, key=lambda job: -job.priority):
            remaining = {name: amount - job.scheduler_resources.get(name, 0) for name, amount in available.items()}
            if remaining["_cores"] < 0:
                break
            if min(remaining.values()) >= 0:
                available = remaining
                selected.append(job)
        return selected

# Is multiple kernel learning better than other classifiers? Run `snakemake --cores 24`.
#
# search, download → prepare → derive → fit, explain → refit, plot, summarise, conclude → render
#
# In a file name, {key} is a hash of the settings, code and inputs that the file depends on. `jobs` uses it to look up
# the job's inputs, arguments and resources in the plan (src/mklstudy/planning/). Each rule calls the function `run`
# of the module with its name in src/mklstudy/steps/.

import sys
from pathlib import Path

from snakemake.utils import min_version

min_version("9.27")
sys.path.insert(0, str(Path(str(workflow.current_basedir), "src")))

from mklstudy.imports import suspend_gc
from mklstudy.paths import DEFAULT_CONFIG_PATH

with suspend_gc():
    from mklstudy.planning.snakemake_adapter import SnakemakeAdapter


configfile: str(DEFAULT_CONFIG_PATH)


report: "workflow/report/workflow.rst"


jobs = SnakemakeAdapter(config, workflow, checkpoints)
shell.prefix(jobs.shell_prefix)


include: "workflow/rules/data.smk"
include: "workflow/rules/fit.smk"
include: "workflow/rules/findings.smk"
include: "workflow/rules/report.smk"


localrules:
    search,
    download,
    prepare,
    derive,
    verify_reference,
    render,


rule all:
    """Run every study, and write the report."""
    default_target: True
    input:
        jobs.get_ready_targets,
        report=rules.render.output,


rule fetch:
    """Only download the data sets, for example on a login node."""
    input:
        statuses=jobs.get_download_statuses,


onstart:
    jobs.handle_start()


onsuccess:
    jobs.handle_success()


onerror:
    jobs.handle_error(log)

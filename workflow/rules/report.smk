# From stored results to the report.


rule plot:
    """Draw one data set's figures and tables."""
    input:
        metadata=jobs.get_outputs("prepare", "derive"),
        fits=jobs.get_outputs("fit", "fit_batch", "verify_reference"),
    output:
        "results/panels/{study}/{dataset}.{key}.zip",
    log:
        "results/logs/panels/{study}/{dataset}.{key}.log",
    priority: jobs.get_priority
    conda:
        "../../envs/environment.yaml"
    resources:
        mem_mb=jobs.get_mem_mb,
        runtime=jobs.get_runtime,
    params:
        arguments=jobs.get_arguments,
    shell:
        "python -m mklstudy.steps plot {params.arguments:q} --output {output:q} &> {log:q}"


rule summarise:
    """Compute a study's verdicts, and write its section."""
    input:
        metadata=jobs.get_outputs("prepare", "derive"),
        fits=jobs.get_outputs("fit", "fit_batch", "verify_reference"),
    output:
        "results/sections/{study}.{key}.zip",
    log:
        "results/logs/sections/{study}.{key}.log",
    priority: jobs.get_priority
    conda:
        "../../envs/environment.yaml"
    resources:
        mem_mb=jobs.get_mem_mb,
        runtime=jobs.get_runtime,
    params:
        arguments=jobs.get_arguments,
    shell:
        "python -m mklstudy.steps summarise {params.arguments:q} --output {output:q} &> {log:q}"


rule render:
    """Assemble the report. The marker identifies the results that it shows; a partial report has no marker."""
    input:
        statuses=jobs.get_download_statuses,
        findings=jobs.get_outputs("conclude"),
        sections=jobs.get_outputs("summarise"),
        panels=jobs.get_outputs("plot"),
        models=jobs.get_outputs("refit"),
    output:
        marker="results/report.json",
        report=report("reports/report.html", caption="../report/report.rst", category="Report"),
        scores=report("reports/tables/scores.csv", caption="../report/scores.rst", category="Tables"),
    log:
        "results/logs/report.log",
    priority: jobs.get_priority
    conda:
        "../../envs/environment.yaml"
    resources:
        mem_mb=jobs.get_mem_mb,
        runtime=jobs.get_runtime,
    params:
        arguments=jobs.get_arguments,
    shell:
        "python -m mklstudy.steps render {params.arguments:q} --output {output.marker:q} &> {log:q}"

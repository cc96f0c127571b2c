# The analysis of a custom data set: how well its target is predicted, and from which views and columns.


rule explain:
    """Refit a data set with and without each view, and rank its columns. Independent of rule fit."""
    input:
        arrays=ancient(jobs.get_arrays("prepare", "derive")),
        metadata=jobs.get_outputs("prepare", "derive"),
        solver=ancient(jobs.get_outputs("compile")),
    output:
        "results/explanations/{dataset}.{key}.json",
    log:
        "results/logs/explanations/{dataset}.{key}.log",
    priority: jobs.get_priority
    conda:
        "../../envs/environment.yaml"
    resources:
        mem_mb=jobs.get_mem_mb,
        runtime=jobs.get_runtime,
    params:
        arguments=jobs.get_arguments,
    shell:
        "python -m mklstudy.steps explain {params.arguments:q} --output {output:q} &> {log:q}"


rule conclude:
    """Write the findings on a data set, which are the first section of the report."""
    input:
        metadata=jobs.get_outputs("prepare", "derive"),
        fits=jobs.get_outputs("fit", "fit_batch"),
        explanation=jobs.get_outputs("explain"),
        model=jobs.get_outputs("refit"),
    output:
        "results/findings/{dataset}.{key}.zip",
    log:
        "results/logs/findings/{dataset}.{key}.log",
    priority: jobs.get_priority
    conda:
        "../../envs/environment.yaml"
    resources:
        mem_mb=jobs.get_mem_mb,
        runtime=jobs.get_runtime,
    params:
        arguments=jobs.get_arguments,
    shell:
        "python -m mklstudy.steps conclude {params.arguments:q} --output {output:q} &> {log:q}"

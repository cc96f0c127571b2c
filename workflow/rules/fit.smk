# One job for each study, data set and model.


rule compile:
    """Fill numba's cache once, before the fits that would each compile the solver."""
    output:
        "results/compiled/solver.{key}.json",
    log:
        "results/logs/compiled/solver.{key}.log",
    priority: jobs.get_priority
    conda:
        "../../envs/environment.yaml"
    resources:
        mem_mb=jobs.get_mem_mb,
        runtime=jobs.get_runtime,
    shell:
        "python -m mklstudy.steps compile --output {output:q} &> {log:q}"


rule verify_reference:
    """Provide a data set's reference scores in place of fits, or fail if its samples or splits differ from theirs."""
    input:
        arrays=ancient(jobs.get_arrays("prepare", "derive")),
        metadata=jobs.get_outputs("prepare", "derive"),
    output:
        "results/reference/{dataset}.{key}.json",
    log:
        "results/logs/reference/{dataset}.{key}.log",
    priority: jobs.get_priority
    conda:
        "../../envs/environment.yaml"
    resources:
        mem_mb=jobs.get_mem_mb,
        runtime=jobs.get_runtime,
    params:
        arguments=jobs.get_arguments,
    shell:
        "python -m mklstudy.steps verify_reference {params.arguments:q} --output {output:q} &> {log:q}"


rule fit:
    """Tune and test one model on one data set, by one study's protocol."""
    input:
        arrays=ancient(jobs.get_arrays("prepare", "derive")),
        metadata=jobs.get_outputs("prepare", "derive"),
        solver=ancient(jobs.get_outputs("compile")),
        reference=ancient(jobs.get_outputs("verify_reference")),
    output:
        "results/fits/{study}/{dataset}/{model}.{key}.json",
    log:
        "results/logs/fits/{study}/{dataset}/{model}.{key}.log",
    priority: jobs.get_priority
    conda:
        "../../envs/environment.yaml"
    threads: jobs.get_threads
    resources:
        mem_mb=jobs.get_mem_mb,
        runtime=jobs.get_runtime,
    params:
        arguments=jobs.get_arguments,
    shell:
        "python -m mklstudy.steps fit {params.arguments:q} --threads {threads} --output {output:q} &> {log:q}"


rule fit_batch:
    """On a cluster, run a data set's short fits in one job. The output is a marker, so a failure keeps other fits."""
    input:
        arrays=ancient(jobs.get_arrays("prepare", "derive")),
        metadata=jobs.get_outputs("prepare", "derive"),
        solver=ancient(jobs.get_outputs("compile")),
        reference=ancient(jobs.get_outputs("verify_reference")),
    output:
        "results/batches/{study}/{dataset}.{key}.json",
    log:
        "results/logs/batches/{study}/{dataset}.{key}.log",
    priority: jobs.get_priority
    conda:
        "../../envs/environment.yaml"
    threads: jobs.get_threads
    resources:
        mem_mb=jobs.get_mem_mb,
        runtime=jobs.get_runtime,
    params:
        arguments=jobs.get_arguments,
    shell:
        "python -m mklstudy.steps fit_batch {params.arguments:q} --threads {threads} --output {output:q} &> {log:q}"


rule refit:
    """Fit the best model for a custom data set on all its samples, and save it."""
    input:
        arrays=ancient(jobs.get_arrays("prepare", "derive")),
        metadata=jobs.get_outputs("prepare", "derive"),
        fits=jobs.get_outputs("fit", "fit_batch"),
    output:
        "results/models/{dataset}.{key}.zip",
    log:
        "results/logs/models/{dataset}.{key}.log",
    priority: jobs.get_priority
    conda:
        "../../envs/environment.yaml"
    resources:
        mem_mb=jobs.get_mem_mb,
        runtime=jobs.get_runtime,
    params:
        arguments=jobs.get_arguments,
    shell:
        "python -m mklstudy.steps refit {params.arguments:q} --output {output:q} &> {log:q}"

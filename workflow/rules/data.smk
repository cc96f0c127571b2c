# From upstream files to the samples and features that a study uses.
#
# A data set is stored as arrays and a small metadata file, which is written last. Rules read the arrays as ancient(),
# so that Snakemake compares only the checksum of the metadata.


checkpoint search:
    """Find or download the files of all data sets, and write the status of each: ready, or why it is missing."""
    output:
        "results/data/search.{key}.json",
    log:
        "results/logs/data/search.{key}.log",
    priority: jobs.get_priority
    conda:
        "../../envs/environment.yaml"
    resources:
        mem_mb=jobs.get_mem_mb,
        runtime=jobs.get_runtime,
    params:
        arguments=jobs.get_arguments,
    shell:
        "python -m mklstudy.steps search {params.arguments:q} --output {output:q} &> {log:q}"


rule download:
    """Fetch one data set again: if it is forced, or if the search met an error, which then fails only this job."""
    output:
        "results/data/{source}/status.json",
    log:
        "results/logs/data/{source}/status.log",
    priority: jobs.get_priority
    conda:
        "../../envs/environment.yaml"
    resources:
        mem_mb=jobs.get_mem_mb,
        runtime=jobs.get_runtime,
    params:
        arguments=jobs.get_arguments,
    shell:
        "python -m mklstudy.steps download {params.arguments:q} --output {output:q} &> {log:q}"


rule prepare:
    """Read a data set and select a study's samples. Its files are params, so a missing one fails only this job."""
    input:
        status=jobs.get_outputs("download"),
    output:
        arrays="results/prepared/{dataset}.{key}.npz",
        metadata="results/prepared/{dataset}.{key}.json",
    log:
        "results/logs/prepared/{dataset}.{key}.log",
    priority: jobs.get_priority
    conda:
        "../../envs/environment.yaml"
    resources:
        mem_mb=jobs.get_mem_mb,
        runtime=jobs.get_runtime,
    params:
        arguments=jobs.get_arguments,
    shell:
        "python -m mklstudy.steps prepare {params.arguments:q} --output {output.arrays:q} &> {log:q}"


rule derive:
    """Add a derived view, such as each image's Sobel gradient."""
    input:
        arrays=ancient(jobs.get_arrays("prepare")),
        metadata=jobs.get_outputs("prepare"),
    output:
        arrays="results/derived/{dataset}.{key}.npz",
        metadata="results/derived/{dataset}.{key}.json",
    log:
        "results/logs/derived/{dataset}.{key}.log",
    priority: jobs.get_priority
    conda:
        "../../envs/environment.yaml"
    resources:
        mem_mb=jobs.get_mem_mb,
        runtime=jobs.get_runtime,
    params:
        arguments=jobs.get_arguments,
    shell:
        "python -m mklstudy.steps derive {params.arguments:q} --output {output.arrays:q} &> {log:q}"

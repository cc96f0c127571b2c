usage:
  mandatory-flags:
    desc: >-
      No flag is required. The package `mklstudy` must be installed in the environment that runs Snakemake:
      run `pip install .` in a clone of this repository.
  software-stack-deployment:
    conda: true
    report: true

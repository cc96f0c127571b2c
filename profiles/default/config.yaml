# The workflow profile, which Snakemake reads automatically.
#
# Snakemake lets a workflow profile override a site's profile (--profile or $SNAKEMAKE_PROFILE). To reverse that,
# this file is a template (https://yte-template-engine.github.io) that omits every option that the site's profile sets.
__use_yte__: true

__variables__:
  defaults:
    keep-going: true
    rerun-triggers: [mtime]      # The hash in each output's name replaces the params, input and code triggers.
    max-checksum-file-size: 1GB  # An input that was only touched or copied causes no rerun.
    ignore-incomplete: true      # Jobs write their outputs atomically.
    nolock: true                 # The workflow has its own lock, which is released when the process ends.
  plugins:
    scheduler: mklstudy          # Starts the longest jobs first, and reserves cores for multithreaded jobs.
    logger: [mklstudy]           # Shows a progress bar.

__definitions__:
  - |
    import argparse, importlib.util, os, yte
    from snakemake.cli import get_profile_dir

    def read_site_options():
        parser = argparse.ArgumentParser(add_help=False)
        parser.add_argument("--profile", action="append")
        names = parser.parse_known_args()[0].profile or [os.getenv("SNAKEMAKE_PROFILE") or "none"]
        paths = [get_profile_dir(name)[1] for name in names if name != "none"]
        return {option for path in paths for option in yte.process_yaml(path.read_text(), require_use_yte=True)}

    def has_plugins():
        return importlib.util.find_spec("snakemake_scheduler_plugin_mklstudy") is not None

# The plugins are absent if only the dependencies of mklstudy are installed.
?for option, value in (defaults | (plugins if has_plugins() else dict(scheduler="greedy"))).items():
  ?if option not in read_site_options():
    ?option: ?value

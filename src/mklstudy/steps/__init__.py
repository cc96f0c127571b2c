"""One module for each rule, with the rule's name and a function `run`.

The parameters of `run` are the step's flags: see `python -m mklstudy.steps RULE --help`. An optional function `load`
receives the same arguments first. The fork server calls it before forking, so that later jobs inherit what it loads.
"""

SOCKET_DIRECTORY_VARIABLE = "MKLSTUDY_FORK_SERVER"  # Set while the fork servers are running.
SOCKET_NAMES = ("default", "numba")
TERMINATED_VARIABLE = "MKLSTUDY_TERMINATED"  # Set after Snakemake has received SIGTERM.
WARM_UP_FUNCTION = "mklstudy.models.warm_up:warm_up"

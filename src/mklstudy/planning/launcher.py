"""Snakemake's command line for `mklstudy run` and `mklstudy compare`, without the notice on which profiles it reads.

Snakemake prints that notice while it parses the arguments, before any logger plugin is loaded.
"""

import io
import sys
from contextlib import redirect_stderr

from snakemake.cli import args_to_api, parse_args
from snakemake.exceptions import print_exception


def main() -> int:
    messages = io.StringIO()
    try:
        try:
            with redirect_stderr(messages):
                parser, arguments = parse_args(None)
        finally:
            sys.stderr.writelines(
                line for line in messages.getvalue().splitlines(True) if not line.startswith("Using ")
            )
        return 0 if args_to_api(arguments, parser) else 1
    except Exception as error:
        print_exception(error)
        return 1


if __name__ == "__main__":
    sys.exit(main())

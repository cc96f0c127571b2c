"""The entry point of `python -m mklstudy`."""

import sys

from mklstudy.cli import main

if __name__ == "__main__":
    sys.exit(main())

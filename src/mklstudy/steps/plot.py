"""Build the panel of one data set from its stored results. The procedure is the same as for a section."""

from mklstudy.steps.summarise import load, run

__all__ = ["load", "run"]

"""The command `mklstudy`. Subcommands are imported on demand, so that help and usage errors are fast."""

import argparse
import io
import math
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name

from mklstudy import __version__
from mklstudy.errors import InputError
from mklstudy.imports import suspend_gc
from mklstudy.tasks.metrics import TASK_NAMES, list_tuning_metrics

_GROUP_PATTERN_HELP = "its first group turns an identifier into the subject"


def main(argv: Sequence[str] | None = None) -> int:
    """Run a subcommand and return its exit status."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # The terminal's encoding may lack a character of a name.
    try:
        if arguments[:1] == ["run"] and arguments[1:] not in (["-h"], ["--help"]):
            return resolve_name("mklstudy.cli.run:run")(arguments[1:])
        options = vars(_build_parser().parse_args(arguments))
        command = options.pop("command")
        options["view_files"] = _parse_view_files(options.pop("view_file"))
        with suspend_gc():
            function = resolve_name(f"mklstudy.cli.{command}:{command}")
        return function(**options)
    except (InputError, OSError) as error:
        print("mklstudy:", *str(error).split(), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("mklstudy: Interrupted. Run the same command to resume.", file=sys.stderr)
        return 130


def split_commas(*values: str) -> list[str]:
    """Return the non-empty items of comma-separated lists."""
    return [item.strip() for value in values for item in value.split(",") if item.strip()]


def _parse_time(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"expected a positive number in the unit of --target, got {text!r}")


def _parse_view_files(values: Sequence[str]) -> dict[str, Path]:
    paths = {}
    for value in values:
        name, _, path = value.partition("=")
        if not (name and path):
            raise InputError(f"--view-file takes NAME=FILE, such as rna=counts.tsv, not {value!r}.")
        if name in paths:
            raise InputError(f"--view-file names the view {name!r} twice.")
        paths[name] = Path(path).expanduser()  # Shells do not expand ~ after NAME=.
    return paths


def _build_parser() -> argparse.ArgumentParser:
    description = "Is multiple kernel learning (MKL) better than other classifiers?"
    parser = argparse.ArgumentParser("mklstudy", description=description)
    parser.add_argument("--version", action="version", version=f"mklstudy {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser(
        "run",
        help="run the studies in this directory",
        usage="mklstudy run [SNAKEMAKE ARGUMENTS]",
        description="Run the studies and write reports/report.html. All arguments go to Snakemake, such as --cores 24 "
        "(by default all), --configfile config/quick.yaml, --profile profiles/slurm or the target fetch.",
    )
    compare = commands.add_parser(
        "compare",
        help="compare MKL with other classifiers on your data",
        description="Compare MKL with other classifiers on a table and its views, write a report and save the "
        "best model.",
        epilog="PATTERNS are names or patterns such as 'gene_*', separated by commas.",
    )
    predict = commands.add_parser(
        "predict",
        help="predict new samples with a saved model",
        description="Write each sample's predicted class and probabilities, its value and interval, or its risk and "
        "survival probability. Open only models that you trust.",
    )
    evaluate = commands.add_parser(
        "evaluate",
        help="score a saved model on an external cohort",
        description="Score a saved model on samples that it was not trained on, and write a report. Open only "
        "models that you trust.",
    )
    _add_compare_arguments(compare)
    for command in (predict, evaluate):
        add = command.add_argument
        add("model", type=Path, help="a file from reports/models/")
        add("file", type=Path, help="a table with the columns that the model was fitted on")
        add("--absent-features", choices=["zero", "missing"], help="the value of the features that a file lacks")
        add("--group-pattern", metavar="REGEX", help=f"{_GROUP_PATTERN_HELP} (default: as in training)")
        add("--allow-unfamiliar", action="store_true", help="accept a column that is mostly unseen or far out of range")
    predict.add_argument("--out", type=Path, metavar="FILE", help="a new CSV or .xlsx file (default: standard output)")
    add = evaluate.add_argument
    add("--out", type=Path, metavar="DIR", help="a new directory for the report (default: NAME-evaluation)")
    add("--target", metavar="COLUMN", help="the column of true values, if it is not named as in training")
    add("--event", metavar="COLUMN", help="for survival: the event column, if it is not named as in training")
    add("--positive", metavar="VALUE", help="for survival: the event's value, if it is not coded as in training")
    add("--new-samples", action="store_true", help="identifiers shared with the training table name other samples")
    for command in (compare, predict, evaluate):
        _add_reader_arguments(command)
    return parser


def _add_compare_arguments(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("file", type=Path, help="a CSV, TSV, Excel, Parquet, ARFF, SPSS, Stata or SAS file, optionally compressed")
    add("--target", required=True, metavar="COLUMN", help="the column to predict; with --event, the follow-up time")
    add("--event", metavar="COLUMN", help="for survival: whether the follow-up ended in the event or was censored")
    add("--horizon", type=_parse_time, metavar="TIME", help="when survival is predicted (default: about the median)")
    add("--task", choices=TASK_NAMES, help="whether the numbers in the target column are classes or quantities")
    add("--out", type=Path, metavar="DIR", help="the directory for reports/ and results/ (default: NAME-mklstudy)")
    add("--positive", metavar="CLASS", help="the positive class of a binary target, or the event's value in --event")
    add("--view", action="append", default=[], metavar="NAME=PATTERNS", help="columns that form a view")
    view_type_help = "counts to normalise a view for sequencing depth, numeric not to (default: detected)"
    add("--view-type", action="append", default=[], metavar="NAME=counts|numeric", help=view_type_help)
    covariates_help = "the baseline, such as age,sex, that the views must improve on"
    add("--covariates", action="extend", nargs="+", default=[], metavar="PATTERNS", help=covariates_help)
    add("--site", metavar="COLUMN", help="each sample's centre, batch or run date; findings are conditional on it")
    add_exclusive = command.add_mutually_exclusive_group().add_argument
    add_exclusive("--groups", metavar="COLUMN", help="rows with the same value, such as a patient, share a fold")
    add_exclusive("--group-pattern", metavar="REGEX", help=f"{_GROUP_PATTERN_HELP}, whose rows share a fold")
    add_exclusive("--independent", action="store_true", help="rows are independent, though they look like repeats")
    add("--ignore", action="extend", nargs="+", default=[], metavar="PATTERNS", help="columns to exclude")
    add("--categorical", action="extend", nargs="+", default=[], metavar="PATTERNS", help="columns of category codes")
    add(
        "--metric",
        choices=list_tuning_metrics(),
        help="the metric to tune and compare (default: f1_macro, r2, c_index)",
    )
    add("--models", type=split_commas, metavar="A,B", help="the models to compare (default: all)")
    add("--configfile", type=Path, metavar="FILE", help="other settings, such as config/thorough.yaml")
    add("--cores", type=int, metavar="N", help="the number of cores to use (default: all)")


def _add_reader_arguments(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("reading the files").add_argument
    add("--id", metavar="COLUMN", help="the column of sample identifiers")
    add("--view-file", action="append", default=[], metavar="NAME=FILE", help="a view's own file, joined on --id")
    add("--id-pattern", metavar="REGEX", help="its first group turns a view file's sample name into the identifier")
    missing_help = "further words or numbers for a missing value, separated by commas"
    add("--missing", action="extend", type=split_commas, default=[], metavar="WORDS", help=missing_help)
    add("--sheet", metavar="NAME", help="the workbook's sheet")
    add("--decimal", choices=[".", ","], metavar="SEPARATOR", help="the decimal separator: . or ,")
    add("--encoding", metavar="NAME", help="the encoding of text files, such as cp1250 (default: detected)")

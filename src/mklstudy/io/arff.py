"""Read Weka's ARFF format with liac-arff. SciPy's reader supports neither string attributes nor non-ASCII text."""

import re
from collections.abc import Iterator
from typing import IO

import arff

from mklstudy.errors import InputError
from mklstudy.io.grid import Grid

ARFF_START = re.compile(r"\ufeff?(\s|%[^\n]*\n)*+@relation\s", re.IGNORECASE)
_ATTRIBUTE = re.compile(r"""@attribute\s+(?:'(.*?)'|"(.*?)"|([^\s{]+))\s*(\{?)""", re.IGNORECASE)
_STRING = r"""('(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")"""
_STRING_OR_COMMENT = re.compile(_STRING + "|%.*")
_STRING_OR_SEPARATOR = re.compile(_STRING + r"|\s+,?\s*|,\s+")  # Weka separates values with whitespace too.
_WEIGHT = re.compile(r",?\{,?(\d+\.?\d*|\.\d+),?\}$")


def read_arff(stream: IO[str]) -> tuple[Grid, frozenset[str]]:
    """Return the cells, with the attribute names as the first row, and the names of the nominal attributes."""
    # liac-arff does not support a comment at the end of a line.
    lines = enumerate((_STRING_OR_COMMENT.sub(r"\1", line).strip() for line in stream), start=1)
    names, nominal_names = [], set()
    for line_number, line in lines:
        if attribute := _ATTRIBUTE.match(line):
            names.append(attribute[1] or attribute[2] or attribute[3])
            if attribute[4]:
                nominal_names.add(names[-1])
        elif names and line.lower().startswith("@data"):
            return Grid.from_records(_parse_records(line_number, names, dict(lines))), frozenset(nominal_names)
    raise InputError("The ARFF file has no @data line after its @attribute lines.")


def _parse_records(header_line: int, names: list[str], lines: dict[int, str]) -> Iterator[tuple[int, list[str]]]:
    yield header_line, names
    # All attributes are declared as strings: liac-arff rejects dates, and truncates decimals in an integer attribute.
    header = ["@relation table", *(f"@attribute a{index} string" for index in range(len(names))), "@data"]
    lines = _remove_weights(
        {
            number: _STRING_OR_SEPARATOR.sub(lambda match: match[1] or ",", line)
            for number, line in lines.items()
            if line
        }
    )
    rows = arff.load([*header, *lines.values()], return_type=arff.DENSE_GEN)["data"]
    for line_number in lines:
        if lines[line_number].startswith("{"):
            raise InputError(f"Line {line_number} is in sparse ARFF; save the table as CSV.")
        try:
            yield line_number, ["?" if value is None else value for value in next(rows)]
        except (arff.ArffException, ValueError):
            raise InputError(
                f"Line {line_number} is not an ARFF row of {len(names)} comma-separated values: "
                f"{lines[line_number][:60]!r}. Quote values that contain spaces."
            ) from None


def _remove_weights(lines: dict[int, str]) -> dict[int, str]:
    """Remove the instance weights at the ends of `lines`. Raise InputError unless all rows have the same weight."""
    first_weight = None
    for line_number, line in lines.items():
        match = _WEIGHT.search(line) if line.endswith("}") else None
        weight, lines[line_number] = (float(match[1]), line[: match.start()]) if match else (1.0, line)
        first_weight = weight if first_weight is None else first_weight
        if weight != first_weight:
            raise InputError(
                f"Line {line_number} has the weight {weight:g}, and the first row {first_weight:g}. Unequal instance "
                "weights are not supported, since every row counts once in fits and scores; remove them to accept that."
            )
    return lines

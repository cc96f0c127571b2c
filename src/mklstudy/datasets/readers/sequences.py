"""Reader of annotated DNA sequences in the HOW format, with one sample per ATG."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from mklstudy.datasets.dataset import Dataset
from mklstudy.datasets.readers.parsing import check_paths, open_text

_FLANK_LENGTH = 100
_SYMBOLS = "ACGTN"
_OFFSETS = [*range(-_FLANK_LENGTH, 0), *range(1, _FLANK_LENGTH + 1)]


def read_how(paths: Sequence[Path]) -> Dataset:
    """One-hot encode the 100 bases on each side of every ATG. Class 1 is a true translation start site.

    Column `-3_A` is an A three bases before the ATG, and `+1_G` a G directly after it. `N` stands for
    an unknown base or a position outside the sequence.
    """
    contexts, labels = [], []
    with open_text(check_paths(paths, "sequences")[0]) as text:
        for bases, annotation in parse_how(text):
            padded = "N" * _FLANK_LENGTH + re.sub("[^ACGT]", "N", bases.upper()) + "N" * _FLANK_LENGTH
            for match in re.finditer("ATG", padded):
                start, stop = match.span()
                contexts.append(padded[start - _FLANK_LENGTH : start] + padded[stop : stop + _FLANK_LENGTH])
                labels.append(annotation[start - _FLANK_LENGTH] == "i")
        if not contexts:
            raise ValueError("it contains no ATG")
    one_hot = np.frombuffer("".join(contexts).encode(), np.uint8)[:, None] == np.frombuffer(_SYMBOLS.encode(), np.uint8)
    values = one_hot.astype(np.uint8).reshape(len(contexts), -1)
    columns = [f"{offset:+d}_{symbol}" for offset in _OFFSETS for symbol in _SYMBOLS]
    return Dataset(values, columns, np.array(labels, int), ["other ATG", "true start"])


def parse_how(lines: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Yield the bases of each sequence and its annotation, which has one character per base."""
    # Only the first token of a line is data; the rest is a description or a running total.
    tokens = ((line_number, line.split()[0]) for line_number, line in enumerate(lines, start=1) if line.strip())
    for line_number, token in tokens:
        if not token.isdecimal():
            raise ValueError(f"line {line_number} should start with the length of a sequence")
        yield _read_symbols(tokens, int(token), line_number), _read_symbols(tokens, int(token), line_number)


def _read_symbols(tokens: Iterator[tuple[int, str]], length: int, header_line_number: int) -> str:
    symbols = ""
    while len(symbols) < length and (numbered_token := next(tokens, None)):
        symbols += numbered_token[1]
    if len(symbols) != length:
        raise ValueError(f"the sequence at line {header_line_number} should have {length} bases and annotations")
    return symbols

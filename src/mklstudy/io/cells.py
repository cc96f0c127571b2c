"""Cells as trimmed text with bit flags, the common representation of all file formats, and missing-value tokens."""

import unicodedata
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mklstudy.errors import InputError

INVISIBLE_CHARACTERS = "\ufeff\u200b\u200e\u200f\u2060\x1a"

ALWAYS_MISSING = frozenset(
    {"", "n/a", "n.a.", "n.a", "nan", "nat", "(null)", "<na>", "\\n", "?", "(blank)", "'--", "./.", ".|."}
    | {"#n/a", "#na", "#nv", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
    | {"[not available]", "[not applicable]", "[unknown]", "[not evaluated]", "[discrepancy]", "[pending]"}
)
DASHES = frozenset({"-", "--", "---", "–", "—", ".", "..", "..."})
USUALLY_MISSING = ALWAYS_MISSING | DASHES | {"na", "null", "missing"}
# In a numeric column these tokens can only mean a missing value; in a text column they may be a level.
MISSING_IF_NUMERIC = USUALLY_MISSING.union(
    {"none", "nil", "unknown", "nd", "n.d.", "not available", "not applicable", "not reported"}
)

PLACEHOLDERS = (-99_999, -9999, -999, -99, -9, 99, 999, 9999, 99_999, 999_999)  # Common missing-value codes.

# Cell flags, stored as the bits of one byte.
NONEMPTY = 1
NUMBER = 2  # A simple number: finite, with no thousands separator, currency or percent sign.
POINT, COMMA = 4, 8  # The separator in a simple number.
MAYBE_THOUSANDS = 16  # That separator could also be a thousands separator, as in 1.234.
TYPED = 32  # The file stores the cell as a number, so its separator is a decimal point.
MISSING = 64  # Missing if the column is numeric.
USER_MISSING = 128  # Listed in --missing.


class CellError(InputError):
    """An invalid cell. `description` is the message without the advice on how to fix it."""

    def __init__(self, description: str, advice: str = "") -> None:
        super().__init__(f"{description}; {advice}" if advice else description)
        self.description = description


@dataclass(frozen=True)
class Column:
    """One column of a table.

    Attributes:
        name: The header cell, or "" if there is none.
        text: (n_rows,) the trimmed text of each cell; "" if it is empty.
        flags: (n_rows,) the flags of each cell.
        line_numbers: (n_rows,) the line of each cell in the file.
    """

    name: str
    text: pa.Array
    flags: np.ndarray
    line_numbers: np.ndarray

    def has_flag(self, flag: int) -> np.ndarray:
        """Return the mask of the cells that have any bit of `flag`."""
        return self.flags & flag > 0

    def factorize(self, missing_flag: int) -> tuple[pa.Array, np.ndarray]:
        """Return the unique strings and each cell's index into them. Cells with `missing_flag` count as ""."""
        mask = self.has_flag(missing_flag)
        encoded = (pc.if_else(mask, "", self.text) if mask.any() else self.text).dictionary_encode()
        return encoded.dictionary, encoded.indices.to_numpy()

    def count_values(self, mask: np.ndarray) -> dict[str, int]:
        """Count each string among the cells in `mask`, most frequent first."""
        return dict(Counter(self.text.filter(mask).to_pylist()).most_common())

    def make_error(self, mask: np.ndarray, problem: str, advice: str = "") -> CellError:
        """Return an error that names the line and the value of the first cell in `mask`."""
        index = int(mask.argmax())
        value = self.text[index].as_py()[:60]
        return CellError(f"Column {self.name!r}, line {self.line_numbers[index]}: {value!r} {problem}", advice)


def normalize_whitespace(text: str) -> str:
    """Collapse whitespace, remove invisible characters and compose accents (NFC)."""
    if not (text.isascii() and text.isprintable()):
        text = unicodedata.normalize("NFC", text).translate(str.maketrans("", "", INVISIBLE_CHARACTERS))
    return " ".join(text.split())


def casefold_name(text: str) -> str:
    """Return the key for comparing names regardless of case and whitespace."""
    return normalize_whitespace(text).casefold()


def match_regex(text: pa.Array, pattern: str) -> np.ndarray:
    """Return the mask of the strings in `text` that contain a match of `pattern`."""
    return np.asarray(pc.match_substring_regex(text, pattern))


def is_unique(text: pa.Array) -> bool:
    """Return True if `text` has no duplicates."""
    return len(text.unique()) == len(text)

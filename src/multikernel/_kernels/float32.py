"""Inner products of high-dimensional views in single precision, which halves their time.

Only the centered values are rounded. With center m, x · z = (x − m) · (z − m) + a(x) + a(z), where
a(x) = m · (x − m) + m · m / 2 is stored in double precision.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from multikernel._jit import jit_reassociate

_TILE_SIZE = 1024


@dataclass(frozen=True)
class Float32View:
    """Samples in single precision. The two operands of an inner product must have the same center."""

    values: np.ndarray  # (n_samples, n_features): x − m
    offsets: np.ndarray  # (n_samples,): a(x)

    @classmethod
    def from_view(cls, view: np.ndarray, center: np.ndarray) -> Self:
        """Subtract `center` (n_features,) from `view` (n_samples, n_features), and round the result to float32."""
        values, offsets = np.empty(view.shape, np.float32), np.empty(len(view))
        _center_and_round(values, offsets, np.require(view, np.float64, ["C", "W"]), center)
        return cls(values, offsets + center @ center / 2)

    def __getitem__(self, row_indices: np.ndarray | slice) -> Self:
        return type(self)(self.values[row_indices], self.offsets[row_indices])

    def compute_inner_products(self, out: np.ndarray, other: Self) -> None:
        """Write the inner products to `out` (n_samples, n_other). If `other` is `self`, compute only one triangle."""
        for row_start in range(0, out.shape[0], _TILE_SIZE):
            for column_start in range(0, row_start + 1 if other is self else out.shape[1], _TILE_SIZE):
                rows, columns = slice(row_start, row_start + _TILE_SIZE), slice(column_start, column_start + _TILE_SIZE)
                tile = out[rows, columns]
                np.add(self.offsets[rows, None], other.offsets[columns], out=tile)
                tile += self.values[rows] @ other.values[columns].T
                if other is self and column_start < row_start:
                    out[columns, rows] = tile.T


@jit_reassociate
def _center_and_round(values: np.ndarray, offsets: np.ndarray, view: np.ndarray, center: np.ndarray) -> None:
    """Write x − center to `values` and center · (x − center) to `offsets`, for each row x of `view`."""
    for i in range(len(view)):
        source, target, offset = view[i], values[i], 0.0
        for j in range(len(center)):
            target[j] = deviation = source[j] - center[j]
            offset += deviation * center[j]
        offsets[i] = offset

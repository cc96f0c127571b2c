"""The kernel of a fitted process, and its evaluation between two sets of samples one tile at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from multikernel._gp.distances import Distance, Operand, add_kernels, compute_row_means
from multikernel._gp.progress import ParallelContext
from multikernel._gp.view_transform import ViewValues
from multikernel._serialization.registry import storable

_MAX_REFERENCE_SAMPLES = 1500  # The kernels of a missing view are means over this many training samples.
_TILE_SIZE = 768


@storable("kernel family")
@dataclass(frozen=True)
class KernelFamily:
    """The weighted kernels on one type of distance: on each of several views, and on the mean of those distances.

    A process's kernel is the sum of a list of families.
    """

    distances: list[Distance]
    weights: np.ndarray  # (n_distances, 3)
    joint_weights: np.ndarray  # (3,)


def iter_slices(start: int, stop: int, size: int) -> Iterator[slice]:
    """Yield consecutive slices of at most `size` indices that cover range(start, stop)."""
    return (slice(index, min(index + size, stop)) for index in range(start, stop, size))


def _prepare_operands(
    distance: Distance, rows: ViewValues, columns: ViewValues, training: ViewValues, dtype: str
) -> tuple[Operand, Operand]:
    """Return the operands of the rows and of the columns, with `means` if any of their samples lacks the view."""
    operands = [distance.prepare_operand(view) for view in ([rows] if rows is columns else [rows, columns])]
    if not (rows.present.all() and columns.present.all()):
        reference_indices = np.flatnonzero(training.present)[:_MAX_REFERENCE_SAMPLES]
        reference = distance.prepare_operand(training.take(reference_indices if len(reference_indices) else slice(1)))

        def compute_means(operand: Operand) -> np.ndarray:
            batches = (operand.take(batch) for batch in iter_slices(0, len(operand.norms), _TILE_SIZE))
            return np.hstack([compute_row_means(distance.compute_matrix(batch, reference, dtype)) for batch in batches])

        means = [compute_means(operand) for operand in operands]
        is_known = columns is training and len(reference_indices)
        reference_means = means[-1][:, reference_indices] if is_known else compute_means(reference)
        operands = [item.impute(m, reference_means, reference.norms) for item, m in zip(operands, means, strict=True)]
    return operands[0], operands[-1]


class KernelMatrix:
    """A kernel between two sets of samples, evaluated on demand.

    Parameters
    ----------
    rows, columns, training : sequence of ViewValues
        The views of the matrix's rows, of its columns, and of the training samples.
    shape : tuple of int
        The number of rows and of columns.
    """

    def __init__(
        self,
        kernel: Sequence[KernelFamily],
        rows: Sequence[ViewValues],
        columns: Sequence[ViewValues],
        training: Sequence[ViewValues],
        shape: tuple[int, int],
        dtype: str,
    ) -> None:
        self.kernel, self.shape, self.dtype = kernel, shape, dtype
        views = list(zip(rows, columns, training, strict=True))
        self._operands = [
            [_prepare_operands(distance, *views[distance.view_index], dtype) for distance in family.distances]
            for family in kernel
        ]

    def compute_diagonal(self) -> np.ndarray:
        """Return k(x, x) for the sample of each row."""
        diagonal = np.zeros(self.shape[0])
        for family, operands in zip(self.kernel, self._operands, strict=True):
            weights = family.weights + family.joint_weights / len(operands)
            diagonal += 2 * weights[:, 0] @ [left.norms for left, _ in operands] + weights[:, 1:].sum()
        return diagonal

    def compute_tile(self, rows: slice, columns: slice) -> np.ndarray:
        """Return the kernel between a slice of the rows and a slice of the columns."""
        out = np.zeros((rows.stop - rows.start, columns.stop - columns.start), self.dtype)
        for family, operands in zip(self.kernel, self._operands, strict=True):
            distance_sum, tile_operands = np.zeros_like(out) if family.joint_weights.any() else None, []
            for distance, weights, (all_rows, all_columns) in zip(
                family.distances, family.weights, operands, strict=True
            ):
                left = all_rows.take(rows)
                right = left if all_rows is all_columns and rows == columns else all_columns.take(columns)
                distances = distance.compute_matrix(left, right, self.dtype)
                add_kernels(out, distances, weights, left, right)
                if distance_sum is not None:
                    distance_sum += distances
                    tile_operands.append((left, right))
            if distance_sum is not None:
                distance_sum /= len(operands)
                add_kernels(
                    out, distance_sum, family.joint_weights, *map(average_operands, zip(*tile_operands, strict=True))
                )
        return out

    def compute_block(self, rows: slice, columns: slice, context: ParallelContext, lower: bool = False) -> np.ndarray:
        """Return a block of the matrix. With `lower`, the tiles above the diagonal are left as zeros."""
        out = np.zeros((rows.stop - rows.start, columns.stop - columns.start), self.dtype)

        def fill_tile(tile: tuple[slice, slice]) -> None:
            values = self.compute_tile(*tile)
            top, left = tile[0].start - rows.start, tile[1].start - columns.start
            out[top : top + values.shape[0], left : left + values.shape[1]] = values

        tiles = [
            (tile_rows, tile_columns)
            for tile_rows in iter_slices(rows.start, rows.stop, _TILE_SIZE)
            for tile_columns in iter_slices(columns.start, columns.stop, _TILE_SIZE)
            if not lower or tile_columns.start < tile_rows.stop
        ]
        context.map(fill_tile, tiles, lambda tile: (tile[0].stop - tile[0].start) * (tile[1].stop - tile[1].start))
        return out

    def compute_training_block(self, n_samples: int, context: ParallelContext) -> np.ndarray:
        """Return the lower triangle of the kernel among the first `n_samples`, if the rows are also the columns."""
        out = self.compute_block(slice(0, n_samples), slice(0, n_samples), context, lower=True)
        np.fill_diagonal(out, self.compute_diagonal()[:n_samples])
        return out

    def multiply(self, coef: np.ndarray, context: ParallelContext, start: int = 0) -> np.ndarray:
        """Return matrix[start:, :len(coef)] @ coef, for `coef` of shape (n_columns, n_outputs)."""

        def multiply_rows(rows: slice) -> np.ndarray:
            tiles = iter_slices(0, len(coef), _TILE_SIZE)
            return np.sum([self.compute_tile(rows, columns) @ coef[columns] for columns in tiles], axis=0)

        return np.vstack(context.map(multiply_rows, list(iter_slices(start, self.shape[0], _TILE_SIZE)), lambda _: 0))


def average_operands(operands: Sequence[Operand]) -> Operand:
    """Return the operand of the mean of several distances, which are already imputed."""
    norms = np.mean([operand.norms for operand in operands], axis=0)
    return Operand(None, norms, np.ones(len(norms), bool))

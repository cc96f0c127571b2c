"""Compiled evaluation of kernels from pairwise values, one row at a time.

All linear, polynomial and RBF kernels on the same columns are cheap element-wise functions of one matrix of inner
products. Only such pairwise values are stored, and kernel rows are evaluated on demand.

A term is one kernel, as a record of TERM_DTYPE. `base` is the index of its pairwise function, `weight` is a scale
factor, and the other fields are those of `Formula`.
"""

from typing import Any, NamedTuple

import numpy as np

from multikernel._jit import (
    add_scaled,
    dot,
    exp_negative,
    fill_zeros,
    jit_alloc,
    jit_forceinline,
    jit_noalloc,
    sum_values,
)

IDENTITY, POLYNOMIAL, GAUSSIAN = 0, 1, 2
TERM_DTYPE = np.dtype(
    [("base", "i8"), ("kind", "i8"), ("degree", "i8"), ("gamma", "f8"), ("coef0", "f8"), ("weight", "f8")]
)
NO_FACTORS = np.empty((0, 0))
ALL_ROWS = np.empty(0, np.uint32)
_UNDERFLOW_THRESHOLD = 1e-43  # About exp(−100), below which exp_negative also returns zero.
_NO_TERM: Any = np.int64(-1)  # Not a literal, for which numba would compile a specialization.
_STRIP_SIZE = 32  # Evaluating whole SIMD vectors is faster than a scalar remainder loop.


class Formula(NamedTuple):
    """The element-wise map from pairwise values to kernel values. `kind` is IDENTITY, POLYNOMIAL or GAUSSIAN."""

    kind: int
    degree: int = 1
    gamma: float = 1.0
    coef0: float = 0.0


class KernelBlock(NamedTuple):
    """Unevaluated kernels between two sets of samples.

    Term t at (i, j) is weight · row_factors[t, i] · formula(pairwise_values[base, i, j]) · column_factors[t, j].
    Inner products on a single feature come last among the functions and are omitted from `pairwise_values`. Their
    feature values are appended to the norms as additional rows.
    """

    terms: np.ndarray  # (n_terms,) of TERM_DTYPE
    pairwise_values: np.ndarray  # (n_stored_functions, n_rows, n_columns)
    row_norms: np.ndarray  # (n_functions + n_single_features, n_rows): each sample's pairwise value with itself
    column_norms: np.ndarray  # (n_functions + n_single_features, n_columns)
    row_factors: np.ndarray  # (n_terms, n_rows) for gates and cosine normalization, or NO_FACTORS
    column_factors: np.ndarray  # (n_terms, n_columns), or NO_FACTORS
    squared: bool  # Whether the sum of the terms is squared element-wise.
    row_indices: np.ndarray = ALL_ROWS  # Selects both the rows and the columns of square `pairwise_values`.


EMPTY_BLOCK = KernelBlock(
    np.empty(0, TERM_DTYPE), np.empty((0, 0, 0)), NO_FACTORS, NO_FACTORS, NO_FACTORS, NO_FACTORS, False
)


def make_identity_terms(n_functions: int) -> np.ndarray:
    """Return one term of weight 1 per pairwise function, whose kernel values are the pairwise values."""
    return np.array([(index, *Formula(IDENTITY), 1.0) for index in range(n_functions)], TERM_DTYPE)


def apply_gates(block: KernelBlock, row_gates: np.ndarray, column_gates: np.ndarray) -> KernelBlock:
    """Return `block` with term t at (i, j) multiplied by row_gates[t, i] · column_gates[t, j]."""
    if block.row_factors.size:
        row_gates, column_gates = row_gates * block.row_factors, column_gates * block.column_factors
    row_gates, column_gates = np.ascontiguousarray(row_gates), np.ascontiguousarray(column_gates)
    return block._replace(row_factors=row_gates, column_factors=column_gates)


@jit_forceinline
def _add_polynomial(out: np.ndarray, scale: float, factors: np.ndarray, pairwise: np.ndarray, term: np.record) -> None:
    """Add scale · factors · (gamma · pairwise + coef0) ^ degree to `out`. Empty `factors` count as ones."""
    gamma, coef0, degree, has_factors = term.gamma, term.coef0, term.degree, len(factors) > 0
    if degree <= 3:
        for j in range(len(out)):
            x = gamma * pairwise[j] + coef0
            power = x * (x if degree > 1 else 1.0) * (x if degree > 2 else 1.0)
            out[j] += (scale * factors[j] if has_factors else scale) * power
    else:
        for j in range(len(out)):
            out[j] += (scale * factors[j] if has_factors else scale) * (gamma * pairwise[j] + coef0) ** degree


@jit_forceinline
def _add_gaussian(
    out: np.ndarray,
    scale: float,
    factors: np.ndarray,
    pairwise: np.ndarray,
    gamma: float,
    row_norm: float,
    column_norms: np.ndarray,
    values: np.ndarray,
) -> None:
    """Set `values` to exp(gamma · (2 · pairwise − row_norm − column_norms)); add scale · factors · values to `out`."""
    has_factors = len(factors) > 0
    for j in range(len(out)):
        exponent = gamma * (2.0 * pairwise[j] - (row_norm + column_norms[j]))
        values[j] = value = exp_negative(0.0 if exponent > 0.0 else exponent)
        out[j] += (scale * factors[j] if has_factors else scale) * value


@jit_forceinline
def _add_squares(out: np.ndarray, scale: float, factors: np.ndarray, values: np.ndarray, square_twice: bool) -> None:
    """Square RBF `values` in place, which doubles their gamma, and add scale · factors · values to `out`."""
    has_factors = len(factors) > 0
    for j in range(len(out)):
        square = values[j] * values[j]
        power = square * square if square_twice else square
        values[j] = value = 0.0 if power < _UNDERFLOW_THRESHOLD else power
        out[j] += (scale * factors[j] if has_factors else scale) * value


@jit_forceinline
def _add_term(out: np.ndarray, block: KernelBlock, t: int, i: int, workspace: np.ndarray, cached_term: int) -> int:
    """Add the first len(out) values of row i of term t to `out`, and return the new `cached_term`.

    `workspace`, of shape (2, n_columns), caches the gathered pairwise values and the RBF values of `cached_term`,
    which is a term index or _NO_TERM.
    """
    term, previous, row_indices = block.terms[t], block.terms[cached_term], block.row_indices
    scale, pairwise, factors = term.weight, workspace[0], workspace[0, :0]
    if block.row_factors.size > 0:
        scale, factors = scale * block.row_factors[t, i], block.column_factors[t]
    if scale == 0.0:
        return cached_term
    same_function = cached_term >= 0 and previous.base == term.base
    if term.base >= len(block.pairwise_values):
        if not same_function:
            feature_index = term.base + (len(block.row_norms) - len(block.pairwise_values)) // 2
            row_value, column_values = block.row_norms[feature_index, i], block.column_norms[feature_index]
            for j in range(len(out)):
                pairwise[j] = row_value * column_values[j]
    elif len(row_indices) == 0:
        pairwise = block.pairwise_values[term.base, i]
    elif not same_function:
        source = block.pairwise_values[term.base, row_indices[i]]
        for j in range(len(out)):
            pairwise[j] = source[row_indices[j]]
    # Each squaring doubles the rounding error, so every tenth term is evaluated directly.
    can_square = same_function and previous.kind == GAUSSIAN and cached_term // 10 == t // 10
    if term.kind == GAUSSIAN and can_square and term.gamma in (2 * previous.gamma, 4 * previous.gamma):
        _add_squares(out, scale, factors, workspace[1], term.gamma > 3 * previous.gamma)
    elif term.kind == GAUSSIAN:
        row_norm, column_norms = block.row_norms[term.base, i], block.column_norms[term.base]
        _add_gaussian(out, scale, factors, pairwise, term.gamma, row_norm, column_norms, workspace[1])
    elif term.kind == IDENTITY and len(factors) == 0:
        add_scaled(out, scale, pairwise)
    else:
        _add_polynomial(out, scale, factors, pairwise, term)
    return t


@jit_noalloc
def combine_row(out: np.ndarray, block: KernelBlock, i: int, workspace: np.ndarray) -> None:
    """Write the first len(out) values of row i of the combined kernel to `out`. `workspace` is (2, n_columns)."""
    fill_zeros(out)
    cached_term = _NO_TERM
    for t in range(len(block.terms)):
        cached_term = _add_term(out, block, t, i, workspace, cached_term)
    if block.squared:
        for j in range(len(out)):
            out[j] *= out[j]


@jit_noalloc
def _combine_rows(out: np.ndarray, block: KernelBlock, workspace: np.ndarray) -> None:
    for i in range(len(out)):
        combine_row(out[i, : workspace.shape[1]], block, i, workspace)


def combine_terms(block: KernelBlock, out: np.ndarray | None = None) -> np.ndarray:
    """Return the combined kernel, of shape (n_rows, n_columns). If `out` is given, write to its first columns."""
    n_rows, n_columns = block.row_norms.shape[1], block.column_norms.shape[1]
    out = np.empty((n_rows, n_columns)) if out is None else out
    _combine_rows(out, block, np.empty((2, n_columns)))
    return out


@jit_noalloc
def evaluate_terms_into(out: np.ndarray, block: KernelBlock, start: int, workspace: np.ndarray) -> None:
    """Write each term, from row `start` on, to `out` (n_terms, n_rows, n_columns). `workspace` is (2, n_columns)."""
    for row in range(out.shape[1]):
        cached_term = _NO_TERM
        for t in range(len(block.terms)):
            fill_zeros(out[t, row])
            cached_term = _add_term(out[t, row], block, t, start + row, workspace, cached_term)


def evaluate_terms(block: KernelBlock, start: int, stop: int, n_columns: int) -> np.ndarray:
    """Return each term on rows start:stop and the first `n_columns` columns, as (n_terms, stop − start, n_columns)."""
    out = np.empty((len(block.terms), stop - start, n_columns))
    evaluate_terms_into(out, block, start, np.empty((2, n_columns)))
    return out


@jit_alloc
def compute_diagonals(terms: np.ndarray, norms: np.ndarray) -> np.ndarray:
    """Return weight · k(x, x), of shape (n_terms, n_samples), from `norms` of shape (n_functions, n_samples)."""
    out = np.zeros((len(terms), norms.shape[1]))
    for t in range(len(terms)):
        term = terms[t]
        if term.kind == GAUSSIAN:
            out[t] = term.weight
        else:
            _add_polynomial(out[t], term.weight, out[t, :0], norms[term.base], term)
    return out


@jit_noalloc
def add_tile_matvec(
    out: np.ndarray, tile: KernelBlock, offset: int, vectors: np.ndarray, workspace: np.ndarray
) -> None:
    """Add a lower-triangle tile's contribution to out[t] = Kₜ · vectors[t], for each symmetric term Kₜ.

    Parameters
    ----------
    out : ndarray of shape (n_terms, n_samples)
        Updated in place. Entries at which `vectors` is zero are undefined.
    tile : KernelBlock
        Consecutive rows, against all columns up to the last of those rows.
    offset : int
        The index of the tile's first row.
    vectors : ndarray of shape (n_terms, n_samples)
    workspace : ndarray of shape (3, n_samples)
    """
    for row in range(tile.row_norms.shape[1]):
        i, cached_term = offset + row, _NO_TERM
        values = workspace[2, : min(i + _STRIP_SIZE - i % _STRIP_SIZE, tile.column_norms.shape[1])]
        for t in range(len(tile.terms)):
            if vectors[t, i] != 0.0:
                fill_zeros(values)
                cached_term = _add_term(values, tile, t, row, workspace, cached_term)
                values[i] /= 2
                fill_zeros(values[i + 1 :])
                out[t, i] += dot(values, vectors[t])
                add_scaled(out[t, : len(values)], vectors[t, i], values)


@jit_noalloc
def add_tile_sums(out: np.ndarray, tile: KernelBlock, offset: int, workspace: np.ndarray) -> None:
    """Add a lower-triangle tile's contribution to out[t] = Σᵢⱼ Kₜ(i, j), for each symmetric term Kₜ.

    `tile` and `offset` are as in `add_tile_matvec`. `workspace` is zeros of shape (2 + n_terms, n_samples). Values
    to the left of each strip's diagonal block are counted twice, to account for the upper triangle.
    """
    for start in range(0, tile.row_norms.shape[1], _STRIP_SIZE):
        stop = min(start + _STRIP_SIZE, tile.row_norms.shape[1])
        for row in range(start, stop):
            cached_term = _NO_TERM
            for t in range(len(out)):
                cached_term = _add_term(workspace[2 + t, : offset + stop], tile, t, row, workspace, cached_term)
        for t in range(len(out)):
            column_sums = workspace[2 + t, : offset + stop]
            out[t] += sum_values(column_sums) + sum_values(column_sums[: offset + start])
            fill_zeros(column_sums)

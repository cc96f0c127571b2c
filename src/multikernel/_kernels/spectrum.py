"""The pairwise function of the spectrum kernel: inner products of the counts of fixed-length substrings."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from multikernel._kernels.pairwise import compute_inner_products, compute_squared_norms, densify_if_faster
from multikernel._kernels.table import densify, select_columns
from multikernel._serialization.registry import storable


@dataclass(frozen=True)
class SubstringCounts:
    """The number of occurrences of each substring in each sample."""

    vocabulary: np.ndarray  # (n_substrings,), sorted
    counts: Any  # (n_samples, n_substrings), dense or sparse

    def __getitem__(self, row_indices: np.ndarray | slice) -> "SubstringCounts":
        return SubstringCounts(self.vocabulary, self.counts[row_indices])


@storable("substrings")
@dataclass(frozen=True)
class SubstringProduct:
    """Σₛ count(s in x) · count(s in z), over the substrings s of `length` characters."""

    columns: np.ndarray
    length: int

    is_definite = True

    def prepare_view(self, X: Any) -> SubstringCounts:
        return _count_substrings(densify(select_columns(X, self.columns))[:, 0].tolist(), self.length)

    def compute_norms(self, view: SubstringCounts) -> np.ndarray:
        return compute_squared_norms(view.counts)

    def compute_pairwise(self, out: np.ndarray, left: SubstringCounts, right: SubstringCounts) -> None:
        if left.vocabulary is right.vocabulary:
            compute_inner_products(out, left.counts, right.counts)
            return
        right_indices = np.searchsorted(right.vocabulary, left.vocabulary)
        shared = np.flatnonzero(right_indices < len(right.vocabulary))
        shared = shared[right.vocabulary[right_indices[shared]] == left.vocabulary[shared]]
        compute_inner_products(out, left.counts[:, shared], right.counts[:, right_indices[shared]])


def _count_substrings(strings: list[Any], length: int) -> SubstringCounts:
    """Count the substrings of `length` characters in each of `strings`."""
    for value in strings:
        if not isinstance(value, str):
            raise ValueError(f"Spectrum requires strings, but its column contains {value!r}. Use '' if one is missing.")
    code_points = np.frombuffer("".join(strings).encode("utf-32-le"), dtype="<u4")
    string_lengths = np.array([len(string) for string in strings], dtype=np.intp)
    sample_indices = np.repeat(np.arange(len(strings)), string_lengths)
    starts = np.flatnonzero(np.arange(len(code_points)) + length <= np.cumsum(string_lengths)[sample_indices])
    codes, inverse = np.unique(_encode_substrings(code_points, starts, length), return_inverse=True)
    vocabulary_starts = np.empty(len(codes), dtype=np.intp)
    vocabulary_starts[inverse] = starts
    vocabulary = code_points[vocabulary_starts[:, None] + np.arange(length)].view(f"<U{length}").ravel()
    counts = sparse.csr_array((np.ones(len(starts)), (sample_indices[starts], inverse)), (len(strings), len(codes)))
    return SubstringCounts(vocabulary, densify_if_faster(counts))


def _encode_substrings(code_points: np.ndarray, starts: np.ndarray, length: int) -> np.ndarray:
    """Return an integer code for the substring at each of `starts`. The codes preserve equality and sort order."""
    radix = int(code_points.max(initial=0)) + 1
    codes = np.zeros(len(starts), dtype=np.int64)
    for offset in range(length if len(starts) else 0):
        if (int(codes.max()) + 1) * radix >= 2**63:
            codes = np.unique(codes, return_inverse=True)[1]
        codes = codes * radix + code_points[starts + offset]
    return codes

"""A list of fitted kernels, in which equal kernels share a term and terms share their pairwise functions."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from multikernel._kernels.blocks import ALL_ROWS, NO_FACTORS, TERM_DTYPE, KernelBlock, combine_terms, compute_diagonals
from multikernel._kernels.pairwise import is_single_feature_product
from multikernel._kernels.table import densify
from multikernel._serialization.registry import storable

_STORED_NAMES = {"pairwise_functions": "bases", "term_indices": "which"}
_KIND_NAMES = ("identity", "polynomial", "gaussian")  # The stored name of each value of `Formula.kind`.


@dataclass(frozen=True)
class PreparedSamples:
    """Samples in the representation that a KernelSet evaluates."""

    views: list[Any]  # The result of each pairwise function's `prepare_view`.
    norms: np.ndarray  # (n_functions + n_single_features, n_samples); see KernelBlock.
    precomputed_kernels: np.ndarray | None = None  # If set, the only view contains indices into it.

    def __len__(self) -> int:
        return self.norms.shape[1]

    def take(self, indices: np.ndarray | slice) -> Self:
        """Return the samples at `indices`."""
        norms = np.ascontiguousarray(self.norms[:, indices])
        return replace(self, views=[view[indices] for view in self.views], norms=norms)


@storable("kernel set", _STORED_NAMES)
@dataclass(frozen=True)
class KernelSet:
    """Kernels with resolved parameters and normalization. Each distinct kernel is one term."""

    pairwise_functions: list[Any]
    terms: np.ndarray  # (n_terms,) of TERM_DTYPE; the weight is the normalization factor.
    term_indices: np.ndarray  # (n_kernels,): the term of each kernel.
    cosine: bool = False  # Whether k(x, z) is divided by √(k(x, x) k(z, z)).

    def __len__(self) -> int:
        return len(self.term_indices)

    def to_dict(self) -> dict[str, Any]:
        """Return the fields to serialize, with each term as a tuple that names its kind."""
        terms = [(index, _KIND_NAMES[kind], *parameters) for index, kind, *parameters in self.terms.tolist()]
        return {field.name: getattr(self, field.name) for field in fields(self)} | {"terms": terms}

    @classmethod
    def from_dict(cls, terms: list[tuple[Any, ...]], **other_fields: Any) -> Self:
        """Invert `to_dict`. Each term is (function index, kind name, degree, gamma, coef0, normalization factor)."""
        records = [(index, _KIND_NAMES.index(name), *parameters) for index, name, *parameters in terms]
        return cls(terms=np.array(records, TERM_DTYPE), **other_fields)

    @cached_property
    def columns(self) -> np.ndarray:
        """The sorted indices of the columns of X that the kernels use."""
        return np.unique(np.concatenate([function.columns for function in self.pairwise_functions]))

    @cached_property
    def n_stored_functions(self) -> int:
        """The number of leading pairwise functions whose values are slower to compute than to read from memory."""
        return sum(not is_single_feature_product(function) for function in self.pairwise_functions)

    def prepare_samples(self, X: Any) -> PreparedSamples:
        """Prepare the rows of X for evaluation."""
        views = [function.prepare_view(X) for function in self.pairwise_functions]
        norms = [function.compute_norms(view) for function, view in zip(self.pairwise_functions, views, strict=True)]
        single_features = [densify(view)[:, 0] for view in views[self.n_stored_functions :]]
        return PreparedSamples(views, np.array(norms + single_features))

    def prepare_training_subset(self, X: Any, indices: np.ndarray) -> PreparedSamples:
        """Prepare the training samples at `indices` for storage in a model, without a reference to the rest of X."""
        return self.prepare_samples(X[indices])

    def compute_pairwise(self, left: PreparedSamples, right: PreparedSamples) -> np.ndarray:
        """Return the pairwise values, of shape (n_stored_functions, len(left), len(right))."""
        out = np.empty((self.n_stored_functions, len(left), len(right)))
        for index, function in enumerate(self.pairwise_functions[: self.n_stored_functions]):
            function.compute_pairwise(out[index], left.views[index], right.views[index])
        return out

    def scale_terms(self, weights: np.ndarray) -> np.ndarray:
        """Return the terms of Σₘ weights[m] Kₘ, for `weights` of shape (n_kernels,)."""
        terms = self.terms.copy()
        terms["weight"] *= np.bincount(self.term_indices, weights, minlength=len(terms))
        return terms

    def merge_weights(self, weights: np.ndarray) -> np.ndarray:
        """Sum the weights of equal kernels, from shape (..., n_kernels) to (..., n_terms)."""
        return weights @ np.eye(len(self.terms))[self.term_indices]

    def make_block(
        self,
        terms: np.ndarray,
        pairwise_values: np.ndarray,
        left: PreparedSamples,
        right: PreparedSamples,
        squared: bool = False,
        row_indices: np.ndarray = ALL_ROWS,
    ) -> KernelBlock:
        """Return the unevaluated `terms` between `left` and `right`. For the other parameters, see KernelBlock."""
        factors = self._compute_cosine_factors(terms, left), self._compute_cosine_factors(terms, right)
        return KernelBlock(terms, pairwise_values, left.norms, right.norms, *factors, squared, row_indices)

    def compute_matrix(
        self, weights: np.ndarray, left: PreparedSamples, right: PreparedSamples, squared: bool = False
    ) -> np.ndarray:
        """Return Σₘ weights[m] Kₘ, or its element-wise square, of shape (len(left), len(right))."""
        pairwise_values = self.compute_pairwise(left, right)
        return combine_terms(self.make_block(self.scale_terms(weights), pairwise_values, left, right, squared))

    def _compute_cosine_factors(self, terms: np.ndarray, samples: PreparedSamples) -> np.ndarray:
        """Return 1 / √k(x, x), or 0 where k(x, x) is 0, of shape (n_terms, n_samples)."""
        if not self.cosine:
            return NO_FACTORS
        unweighted_terms = terms.copy()
        unweighted_terms["weight"] = 1.0
        norms = np.sqrt(np.maximum(compute_diagonals(unweighted_terms, samples.norms), 0.0))
        return np.divide(1.0, norms, out=np.zeros_like(norms), where=norms > 0)

    def compute_traces(self, samples: PreparedSamples) -> np.ndarray:
        """Return the trace of each normalized kernel on `samples`, of shape (n_kernels,)."""
        diagonals = compute_diagonals(self.terms, samples.norms)
        return (diagonals > 0 if self.cosine else diagonals).sum(axis=1)[self.term_indices]

    def select_kernels(self, kernel_indices: np.ndarray) -> Self:
        """Return the kernels at `kernel_indices`, with only the terms and pairwise functions that they use."""
        used_terms, term_indices = np.unique(self.term_indices[kernel_indices], return_inverse=True)
        terms = self.terms[used_terms]
        used_functions, terms["base"] = np.unique(terms["base"], return_inverse=True)
        functions = [self.pairwise_functions[index] for index in used_functions]
        return replace(self, pairwise_functions=functions, terms=terms, term_indices=term_indices)


@storable("stacked kernel set", _STORED_NAMES)
class PrecomputedKernelSet(KernelSet):
    """Kernels for X of shape (n_samples, n_train, n_kernels). Each pairwise function is an index into the last axis."""

    def prepare_samples(self, X: np.ndarray) -> PreparedSamples:
        return PreparedSamples([np.arange(len(X))], np.zeros((len(self.pairwise_functions), len(X))), X)

    def prepare_training_subset(self, X: np.ndarray, indices: np.ndarray) -> PreparedSamples:
        return PreparedSamples([indices], np.zeros((len(self.pairwise_functions), len(indices))))

    def compute_pairwise(self, left: PreparedSamples, right: PreparedSamples) -> np.ndarray:
        assert left.precomputed_kernels is not None
        out = np.empty((len(self.pairwise_functions), len(left), len(right)))
        for i, row_index in enumerate(left.views[0]):
            out[:, i] = left.precomputed_kernels[row_index].take(right.views[0], axis=0).T[self.pairwise_functions]
        return out

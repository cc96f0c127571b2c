"""The decision function of a fitted model, which stores only its support vectors."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from multikernel._kernels.blocks import combine_terms, evaluate_terms
from multikernel._kernels.kernel_set import KernelSet, PrecomputedKernelSet, PreparedSamples
from multikernel._kernels.precision import compute_wide_view_centers, to_float32
from multikernel._kernels.table import StoredSamples, densify
from multikernel._serialization.registry import storable
from multikernel._svm.results import SubproblemResults
from multikernel._threads import map_in_threads

# These attributes and `support_vectors` are serialized. All others are derived from them.
_SERIALIZED = ("kernels", "weights", "squared", "labels", "coef", "intercept", "gates", "support_gates", "use_float32")
_BATCH_SIZE = 256
_MAX_BATCH_ENTRIES = 2**21
_MAX_DENSE_SUBPROBLEMS = 200  # With more, the coefficients of several values of C are mostly zero and stored sparse.
_MAX_UNSPLIT_COEFFICIENTS = 2**14  # Up to this size, one block per class costs more than the zeros that it avoids.


class _SupportVectorBlock(NamedTuple):
    """Support vectors, usually of one class, and their coefficients in the outputs that use them."""

    samples: PreparedSamples
    output_indices: np.ndarray
    coef: np.ndarray  # (n_samples, len(output_indices)), with a leading axis of kernels if evaluated per kernel


@storable("expansion", stored_names={"support_vectors": "rows", "use_float32": "single"})
class DecisionFunction:
    """Evaluates several SVMs with shared support vectors together, such as one for each class pair.

    Args:
        X: The training samples, of which only the support vectors are stored.
        path: The results for each value of C. The outputs are ordered by C, and then by subproblem.
        squared: Whether the weighted sum of the kernels is squared element-wise.
        use_float32: Whether the inner products of wide views may be computed in single precision.

    Attributes:
        weights: (n_outputs, n_kernels), for the kernels that any output uses.
        coef: (n_outputs, n_support), dense or sparse.
        intercept: (n_outputs,).
        support, labels: (n_support,), the training indices and class indices of the support vectors.
        support_vectors: X[support], or just `support` if the kernels are precomputed.
        support_gates: For each output, its gate on its support vectors, (n_kernels, its n_support).
    """

    def __init__(
        self, kernels: KernelSet, X: Any, path: Sequence[SubproblemResults], squared: bool, use_float32: bool
    ) -> None:
        subproblems = path[0].subproblems
        self.gates = [results.gates[index] for results in path for index in range(len(results.gates))]
        weights = np.concatenate([np.ones_like(results.weights) if self.gates else results.weights for results in path])
        used_kernels = np.flatnonzero(weights.any(axis=0))
        self.kernels = kernels if len(used_kernels) == len(kernels) else kernels.select_kernels(used_kernels)
        self.weights, self.squared, self.use_float32 = weights[:, used_kernels], squared, use_float32
        self.intercept = np.concatenate([results.intercept for results in path])

        values = np.array([results.coef for results in path])
        entries = np.flatnonzero(values.any(axis=0))
        sample_indices = subproblems.sample_indices[entries]
        is_support = np.bincount(sample_indices, minlength=len(subproblems.labels)) > 0
        self.support, columns = np.flatnonzero(is_support), (np.cumsum(is_support) - 1)[sample_indices]
        rows = np.arange(len(weights)).reshape(len(path), -1).repeat(subproblems.sizes, axis=1).take(entries, axis=1)
        values, shape = values.take(entries, axis=1), (len(weights), len(self.support))
        if len(path) > 1 and len(subproblems) > _MAX_DENSE_SUBPROBLEMS and not self.gates:
            self.coef: Any = sparse.csc_array((values.ravel(), (rows.ravel(), np.tile(columns, len(path)))), shape)
        else:
            self.coef = np.zeros(shape)
            self.coef[rows, columns] = values

        self.labels = subproblems.labels[self.support]
        self.support_vectors = vectors = self.support if self._is_precomputed else X[self.support]
        self.support_gates = [gate(vectors[np.flatnonzero(self.coef[index])]) for index, gate in enumerate(self.gates)]
        self._build_blocks()

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes to serialize."""
        vectors = self.support_vectors
        stored = vectors if self._is_precomputed else StoredSamples.from_samples(vectors, self.kernels.columns)
        return {name: getattr(self, name) for name in _SERIALIZED} | {"support_vectors": stored}

    @classmethod
    def from_dict(cls, use_float32: bool = False, **attributes: Any) -> Self:
        """Rebuild a serialized decision function. It has no `support`, which is needed only during `fit`."""
        function = cls.__new__(cls)
        vars(function).update(attributes, use_float32=use_float32)
        if not function._is_precomputed:
            function.support_vectors = attributes["support_vectors"].restore()
        function._build_blocks()
        return function

    @property
    def _is_precomputed(self) -> bool:
        return isinstance(self.kernels, PrecomputedKernelSet)

    def _build_blocks(self) -> None:
        """Split the support vectors into blocks for fast prediction."""
        kernels, X = self.kernels, self.support_vectors
        has_shared_weights = not self.gates and (self.weights == self.weights[0]).all()
        self.evaluates_per_kernel = bool(self.gates) or not (self.squared or has_shared_weights)
        block_size = min(max(_MAX_BATCH_ENTRIES // (_BATCH_SIZE * len(kernels)), 16), 1024)
        samples = kernels.prepare_training_subset(X, X) if self._is_precomputed else kernels.prepare_samples(X)
        self.centers = compute_wide_view_centers(kernels, samples) if self.use_float32 else {}
        samples = to_float32(samples, self.centers)
        self.blocks = []
        block_labels = self.labels * (not has_shared_weights or math.prod(self.coef.shape) > _MAX_UNSPLIT_COEFFICIENTS)
        for label in np.flatnonzero(np.bincount(block_labels)):
            label_indices = np.flatnonzero(block_labels == label)
            for start in range(0, len(label_indices), block_size):
                self.blocks.append(self._make_block(samples, label_indices[start : start + block_size]))

    def _make_block(self, samples: PreparedSamples, indices: np.ndarray) -> _SupportVectorBlock:
        """Return the block of the support vectors at `indices` of `samples`."""
        coef = densify(self.coef[:, indices])
        output_indices = np.flatnonzero(coef.any(axis=1))
        coef = coef[output_indices].T
        if self.evaluates_per_kernel:
            coef = coef * self.weights[output_indices].T[:, None, :]
        for column, output in enumerate(output_indices if self.gates else ()):
            # A sample that is not a support vector of this output gets another sample's gate, but its coef is zero.
            coef[:, :, column] *= self.support_gates[output][:, np.cumsum(self.coef[output] != 0)[indices] - 1]
        block_samples = samples if len(indices) == len(samples) else samples.take(indices)
        return _SupportVectorBlock(block_samples, output_indices, np.ascontiguousarray(coef))

    def __call__(self, X: Any, n_threads: int = 1) -> np.ndarray:
        """Return the decision values, (n_samples, n_outputs)."""
        batches = (X[start : start + _BATCH_SIZE] for start in range(0, X.shape[0], _BATCH_SIZE))
        decisions = np.hstack(list(map_in_threads(self._evaluate_batch, batches, n_threads))).T
        if not np.isfinite(decisions).all():
            row = np.flatnonzero(~np.isfinite(decisions).all(axis=1))[0]
            raise ValueError(f"The kernels overflow on row {row} of X, whose values are too large.")
        return decisions

    @np.errstate(over="ignore", invalid="ignore")
    def _evaluate_batch(self, X: Any) -> np.ndarray:
        """Return the decision values, (n_outputs, n_samples)."""
        kernels, samples = self.kernels, to_float32(self.kernels.prepare_samples(X), self.centers)
        decisions = np.repeat(self.intercept[:, None], len(samples), axis=1)
        gates = np.stack([gate(X) for gate in self.gates], axis=-1) if self.gates else None
        for vectors, output_indices, coef in self.blocks:
            pairwise_values = kernels.compute_pairwise(samples, vectors)
            if self.evaluates_per_kernel:
                block = kernels.make_block(kernels.terms[kernels.term_indices], pairwise_values, samples, vectors)
                K = evaluate_terms(block, 0, len(samples), len(vectors))
                if gates is None:
                    decisions[output_indices] += np.tensordot(coef, K, ((0, 1), (0, 2)))
                else:
                    decisions[output_indices] += (K @ coef * gates[:, :, output_indices]).sum(axis=0).T
                continue
            weights = self.weights[output_indices]
            # Outputs that all have the same weights share one combined kernel.
            for columns in [slice(None)] if (weights == weights[0]).all() else np.arange(len(weights))[:, None]:
                terms = kernels.scale_terms(weights[columns][0])
                block = kernels.make_block(terms, pairwise_values, samples, vectors, self.squared)
                decisions[output_indices[columns]] += coef[:, columns].T @ combine_terms(block).T
        return decisions

"""The fitted model: base models that share their training samples, and the stack that combines them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from multikernel._gp.kernel_matrix import KernelFamily, KernelMatrix
from multikernel._gp.progress import ParallelContext
from multikernel._gp.stacking import Stack
from multikernel._gp.view_transform import ViewTransform, ViewValues
from multikernel._kernels.table import MixedTable
from multikernel._serialization.registry import storable


@storable("mean function")
@dataclass(frozen=True)
class Process:
    """The posterior mean of one Gaussian process: k(x, training samples) · coef + intercept."""

    kernel: list[KernelFamily]
    coef: np.ndarray  # (n_training_samples, n_outputs)
    intercept: np.ndarray  # (n_outputs,)


@storable("stacked model")
@dataclass(frozen=True)
class StackedModel:
    """Everything that prediction needs.

    Attributes
    ----------
    training_views : list of ViewValues
    base_models : list of list of Process
        A base model's output is the mean of its processes' outputs.
    joint_kernel : list of KernelFamily
        The unsupervised kernel on all views.
    zero_weight_views : list of ViewValues
        The samples with zero weight, which only `compute_kernel_matrix` needs.
    sample_indices : ndarray
        For each sample passed to `fit`, its index into the training samples followed by the zero-weight samples.
    """

    view_transform: ViewTransform
    training_views: list[ViewValues]
    n_training_samples: int
    base_models: list[list[Process]]
    stack: Stack
    joint_kernel: list[KernelFamily]
    zero_weight_views: list[ViewValues]
    sample_indices: np.ndarray

    def predict_base_outputs(self, X: MixedTable, context: ParallelContext) -> np.ndarray:
        """Return the outputs of the base models, with shape (n_base_models, n_samples, n_outputs)."""
        views, training = self.view_transform.transform(X), self.training_views

        def predict_outputs(process: Process) -> np.ndarray:
            shape = len(X), self.n_training_samples
            matrix = KernelMatrix(process.kernel, views, training, training, shape, self.view_transform.dtype)
            return matrix.multiply(process.coef, context) + process.intercept

        return np.array([np.mean([predict_outputs(item) for item in model], axis=0) for model in self.base_models])

    def predict_scores(self, X: MixedTable, context: ParallelContext) -> np.ndarray:
        """Return the output of the stack, with shape (n_samples, n_scores)."""
        return self.stack.combine_outputs(self.predict_base_outputs(X, context))

    def make_joint_matrix(
        self, rows: Sequence[ViewValues], columns: Sequence[ViewValues], shape: tuple[int, int]
    ) -> KernelMatrix:
        """Return the joint kernel between two sets of transformed samples, to be evaluated in float64."""
        return KernelMatrix(self.joint_kernel, rows, columns, self.training_views, shape, "float64")

    def compute_kernel_matrix(self, X: MixedTable, against: MixedTable | None, context: ParallelContext) -> np.ndarray:
        """Return the joint kernel between X and `against`, or between X and the samples passed to `fit`."""
        views = self.view_transform.transform(X)

        def compute_columns(columns: Sequence[ViewValues], n_columns: int) -> np.ndarray:
            matrix = self.make_joint_matrix(views, columns, (len(X), n_columns))
            return matrix.compute_block(slice(0, len(X)), slice(0, n_columns), context)

        if against is not None:
            return compute_columns(self.view_transform.transform(against), len(against))
        out = compute_columns(self.training_views, self.n_training_samples)
        if (n_zero_weight := self.sample_indices.max() + 1 - self.n_training_samples) > 0:
            out = np.hstack([out, compute_columns(self.zero_weight_views, n_zero_weight)])
        return out[:, self.sample_indices]

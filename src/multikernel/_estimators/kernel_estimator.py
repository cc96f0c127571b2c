"""The input handling of the SVM estimators: validation of X, and resolution of each kernel's columns."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from multikernel._kernels.column_selection import ColumnSelector
from multikernel._kernels.table import MixedTable, scatter_columns
from multikernel._preprocessing.selection import resolve_kernels
from multikernel._serialization.state import SerializableMixin
from multikernel._validation import kernel_inputs
from multikernel.kernels import Kernel, kernel_bank


@dataclass(eq=False, repr=False)
class KernelEstimator(SerializableMixin, BaseEstimator):
    """Base class of the estimators whose parameter `kernels` determines how X is validated."""

    kernels: Any = None

    _stored_names: ClassVar[dict[str, str]] = {
        "_numeric_columns": "_read_columns",
        "_n_precomputed_kernels": "_stack_depth",
        "_X_train": "_training_rows",
    }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.three_d_array = self._is_precomputed
        tags.input_tags.sparse = not self._is_precomputed
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "expansion_")

    @property
    def _is_precomputed(self) -> bool:
        return isinstance(self.kernels, str) and self.kernels == "precomputed"

    def _get_default_kernels(self) -> list[Kernel]:
        return kernel_bank()

    def _get_extra_selections(self) -> list[Any]:
        """Return the column selections that are used by something other than a kernel."""
        return []

    def _make_column_selector(self) -> ColumnSelector:
        return ColumnSelector(self.n_features_in_, getattr(self, "feature_names_in_", None), self._object_columns)

    def _validate_X(self, X: Any, *, reset: bool) -> Any:
        """Return X as floats, or as a MixedTable if a kernel takes objects. `reset` starts a new fit."""
        if reset:
            self.__dict__.pop("expansion_", None)  # A failed refit must leave the estimator unfitted.
        if self._is_precomputed:
            X = kernel_inputs.validate_precomputed_kernels(self, X, None if reset else self._n_precomputed_kernels)
            if reset:
                self._n_precomputed_kernels: int = X.shape[-1]
            return X
        if reset:
            kernels = self._get_default_kernels() if self.kernels is None else self.kernels
            expected = "'precomputed' or a list such as [Linear(), RBF()]"
            self.kernels_ = resolve_kernels(kernels, expected, allow_empty=False)
        by_column = kernel_inputs.is_dataframe(X)
        if not by_column and not sparse.issparse(X) and any(kernel.input_type != "numbers" for kernel in self.kernels_):
            X, by_column = kernel_inputs.check_mixed_array(X), True
        if by_column:
            validate_data(self, kernel_inputs.expose_column_names(X), reset=reset, skip_check_array=True)
        else:
            X = kernel_inputs.validate_float_matrix(self, X, reset=reset)
        if reset:
            self._resolve_columns(X)
        return self._extract_columns(X) if by_column else X

    def _resolve_columns(self, X: Any) -> None:
        """Set the columns of each kernel, and partition the used columns into object and numeric columns."""
        self._object_columns = np.empty(0, dtype=int)
        columns_by_kernel: dict[int, np.ndarray] = {}
        # In this order, columns=None excludes the object columns of the kernels of the earlier input types.
        for input_type in ("labels", "anything", "numbers"):
            selector = self._make_column_selector()
            indices = [index for index, kernel in enumerate(self.kernels_) if kernel.input_type == input_type]
            columns_by_kernel |= {index: selector.resolve(self.kernels_[index].columns) for index in indices}
            if indices and input_type != "numbers":
                columns = np.unique(np.concatenate([columns_by_kernel[index] for index in indices]))
                object_columns = columns if input_type == "labels" else kernel_inputs.find_object_columns(X, columns)
                self._object_columns = np.union1d(self._object_columns, object_columns).astype(int)
        self._kernel_columns = [columns_by_kernel[index] for index in range(len(self.kernels_))]
        extra_columns = [selector.resolve(selection) for selection in self._get_extra_selections()]
        use_counts = np.bincount(np.concatenate(self._kernel_columns + extra_columns), minlength=self.n_features_in_)
        use_counts[self._object_columns] = 0
        self._numeric_columns = np.flatnonzero(use_counts)

    def _extract_columns(self, X: Any) -> Any:
        """Return X with the numeric columns as floats, the object columns unchanged, and zeros in unused columns."""
        feature_names = getattr(self, "feature_names_in_", range(X.shape[1]))
        values = kernel_inputs.extract_numeric_columns(X, self._numeric_columns, feature_names)
        values = scatter_columns(values, self._numeric_columns, X.shape[1])
        objects = {column: kernel_inputs.extract_object_column(X, column) for column in self._object_columns.tolist()}
        return MixedTable(values, objects) if objects else values

    @property
    def view_names_(self) -> list[str]:
        """The name of each kernel's view."""
        check_is_fitted(self)
        if self._is_precomputed:
            return [f"kernel {index}" for index in range(self._n_precomputed_kernels)]
        view_indices: dict[bytes, int] = {}
        return [
            kernel.view or f"view {view_indices.setdefault(columns.tobytes(), len(view_indices))}"
            for kernel, columns in zip(self.kernels_, self._kernel_columns, strict=True)
        ]

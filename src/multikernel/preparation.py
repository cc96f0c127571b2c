"""The preprocessing that the automatic estimators apply to each view, as a transformer for any model."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from multikernel._kernels.column_selection import ColumnSelector
from multikernel._preprocessing.encoder import TableEncoder
from multikernel._preprocessing.selection import resolve_optional_columns, resolve_views
from multikernel._preprocessing.transformers import OneHotScaler, ViewTransformer, get_observed_mask
from multikernel._serialization.state import SerializableMixin
from multikernel._validation.tables import validate_table

__all__ = ["ViewScaler"]


@dataclass(eq=False, repr=False)
class ViewScaler(SerializableMixin, TransformerMixin, BaseEstimator):
    """Transform raw views to centered, finite features on a common scale.

    Numeric features are square-root transformed if they are skewed, standardized with statistics that exclude
    extreme outliers, and soft-clipped. Sparse counts, such as word counts, are weighted by inverse document
    frequency and L2-normalized per sample. Categorical features are one-hot encoded. Missing values and missing
    views are imputed with the training mean, which is zero.

    Parameters
    ----------
    views : dict or list of column selections, default=None
        Views may overlap, and columns in no view are dropped. By default all columns form one view.
    categorical : column selection, default=None
        The numeric columns that contain category codes. Columns of strings or of a categorical dtype are
        detected automatically.
    balance : bool, default=False
        Whether to scale the views to equal total variance. The sum of their variances is preserved.

    Attributes
    ----------
    views_ : dict of ndarray
        The indices of each view's output columns, by view name.
    sources_ : ndarray of shape (n_features_out,)
        The index of the input column of each output column.
    """

    views: Mapping[str, Any] | Sequence[Any] | None = None
    _: KW_ONLY
    categorical: Any = None
    balance: bool = False

    _stored_names: ClassVar[dict[str, str]] = {"_transformers": "_views"}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Estimate the scaling of each view from X; `y` is ignored."""
        self._fit_and_encode(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit to X and transform it."""
        return self._scale_views(self._fit_and_encode(X))

    def transform(self, X: Any) -> np.ndarray:
        """Return the scaled views, concatenated by column. The dtype is float32 if that of X is."""
        return self._scale_views(self._encode_input(X))

    def views_present(self, X: Any) -> np.ndarray:
        """Return whether each sample has a non-missing value in each view, with shape (n_samples, n_views).

        A flexible model can distinguish a mean-imputed view from an observed one. To evaluate a view's values
        separately from its missingness, use only the samples that have the view.
        """
        X = self._encode_input(X)
        return np.column_stack([get_observed_mask(X, transformer.columns) for transformer in self._transformers])

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the output names: `column` or `column=category`, with the prefix `view:` if views overlap."""
        names_in = OneToOneFeatureMixin.get_feature_names_out(self, input_features)  # Validates the input names.
        has_overlap = sum(len(transformer.columns) for transformer in self._transformers) > len(self._encoder.columns)
        names_out: list[str] = []
        for view_name, transformer in zip(self.views_, self._transformers, strict=True):
            prefix = f"{view_name}:" if has_overlap else ""
            for scaler in transformer.scalers:
                if isinstance(scaler, OneHotScaler) and (categories := self._encoder.categories[scaler.column]):
                    names_out += [f"{prefix}{names_in[scaler.column]}={category}" for category in categories]
                else:
                    names_out += [f"{prefix}{names_in[column]}" for column in scaler.source_columns]
        return np.array(names_out, dtype=object)

    def _fit_and_encode(self, X: Any) -> Any:
        table = validate_table(self, X, reset=True)
        selector = ColumnSelector(self.n_features_in_, getattr(self, "feature_names_in_", None))
        views = resolve_views(self.views, selector)
        self._encoder = TableEncoder.fit(table, views.values(), resolve_optional_columns(self.categorical, selector))
        X = self._encoder.encode(table)
        self._transformers = [ViewTransformer.fit(X, columns, self._encoder.categories) for columns in views.values()]
        source_columns = [transformer.source_columns for transformer in self._transformers]
        self.sources_ = np.concatenate(source_columns)
        stops = np.cumsum([len(columns) for columns in source_columns])
        self.views_ = dict(zip(views, np.split(np.arange(stops[-1]), stops[:-1]), strict=True))
        return X

    def _encode_input(self, X: Any) -> Any:
        check_is_fitted(self, "views_")
        return self._encoder.encode(validate_table(self, X, reset=False))

    def _scale_views(self, X: Any) -> np.ndarray:
        out = np.empty((X.shape[0], len(self.sources_)), X.dtype)
        factors = self._compute_view_factors()
        for transformer, columns, factor in zip(self._transformers, self.views_.values(), factors, strict=True):
            transformer.transform_into(out[:, columns[0] : columns[-1] + 1], X, factor)
        return out

    def _compute_view_factors(self) -> np.ndarray:
        variances = np.array([transformer.variance for transformer in self._transformers])
        if not self.balance or not variances.any():
            return np.ones(len(variances))
        return np.sqrt(variances[variances > 0].mean() / np.where(variances > 0, variances, np.inf))

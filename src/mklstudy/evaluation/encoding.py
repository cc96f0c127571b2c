"""Encoding of a table's values as numeric features."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from mklstudy.datasets.dataset import Dataset


class TableEncoder(TransformerMixin, BaseEstimator):
    """Standardizes numeric columns and one-hot encodes categorical ones.

    Missing numbers are imputed with the mean, and each column with missing values gets a missingness indicator.
    A level that was not seen in `fit` is encoded as all zeros.

    Args:
        categorical: The indices of the categorical columns.
    """

    def __init__(self, categorical: Sequence[int] = ()) -> None:
        self.categorical = categorical

    @classmethod
    def from_dataset(cls, dataset: Dataset) -> Self:
        """Return an unfitted encoder for the columns of `dataset`."""
        return cls([index for index, name in enumerate(dataset.columns) if name in dataset.categories])

    def __setstate__(self, state: dict[str, Any]) -> None:
        stored_names = {"gappy_": "missing_columns_"}  # As in saved models of format 1.
        super().__setstate__({stored_names.get(name, name): value for name, value in state.items()})

    def fit(self, X: np.ndarray, y: Any = None) -> Self:
        missing = np.isnan(X)
        self.numeric_ = np.setdiff1d(np.arange(X.shape[1]), self.categorical)
        self.missing_columns_ = np.flatnonzero(missing.any(axis=0))
        self.levels_ = {index: np.unique(X[~missing[:, index], index]) for index in self.categorical}
        X_numeric, observed = X[:, self.numeric_].astype(np.float64), ~missing[:, self.numeric_]
        n_observed = np.maximum(observed.sum(axis=0), 1)
        self.mean_ = X_numeric.sum(axis=0, where=observed) / n_observed
        std = np.sqrt(np.square(X_numeric - self.mean_).sum(axis=0, where=observed) / n_observed)
        # A column that is constant in the training set is encoded as zero for new samples too.
        self.scale_ = np.divide(1.0, std, out=np.zeros_like(std), where=std > 1e-13 * np.abs(self.mean_))
        return self

    def transform(self, X: np.ndarray) -> np.ndarray:
        X_numeric = (X[:, self.numeric_] - self.mean_) * self.scale_
        X_numeric[np.isnan(X_numeric)] = 0.0
        indicators = [X[:, [index]] == levels for index, levels in self.levels_.items()]
        return np.ascontiguousarray(np.hstack([X_numeric, *indicators, np.isnan(X[:, self.missing_columns_])]))

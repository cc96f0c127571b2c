"""The SVM estimators with one weight per kernel."""

from copy import deepcopy
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from multikernel import memory
from multikernel._estimators.base import BaseMKL, TrainingData
from multikernel._estimators.task_mixins import SVCMixin, SVRMixin
from multikernel._kernels.kernel_set import PreparedSamples
from multikernel._kernels.table import StoredSamples
from multikernel._svm.base import SolverSettings, WeightingMethod
from multikernel._svm.low_rank import DEFAULT_WEIGHT_ROWS, LowRankMethod
from multikernel._svm.subsampling import SubsampledWeighting
from multikernel._validation.parameters import check_choice, check_integer
from multikernel.weighting.fixed import FixedWeights, Uniform

_MAX_STORED_SAMPLES = 1000  # With more training samples, a pickle contains only the support vectors.
_CHUNK_ENTRIES = 2**23


@dataclass(eq=False, repr=False)
class _BaseWeightedMKL(BaseMKL):
    """Combines the kernels with weights that are the same for all samples."""

    weighting: Any = None
    _: KW_ONLY
    combination: str = "sum"
    weight_rows: int | None = None

    def _validate_X(self, X: Any, *, reset: bool) -> Any:
        if reset:
            self.__dict__.pop("_X_train", None)
        X = super()._validate_X(X, reset=reset)
        if reset and not self._is_precomputed:
            self._X_train = deepcopy(X)  # X may share memory with the caller's array.
        return X

    def _get_state(self) -> dict[str, Any]:
        state = super()._get_state()
        X_train = state.pop("_X_train", None)
        if isinstance(X_train, StoredSamples):
            state["_X_train"] = X_train
        elif X_train is not None and "expansion_" in state and X_train.shape[0] <= _MAX_STORED_SAMPLES:
            state["_X_train"] = StoredSamples.from_samples(X_train, self.expansion_.kernels.columns)
        return state

    def _make_solver_settings(self) -> SolverSettings:
        check_choice("combination", self.combination, ["sum", "square"])
        return replace(super()._make_solver_settings(), squared=self.combination == "square")

    def _make_method(self, data: TrainingData, seed: int) -> WeightingMethod:
        return self._resolve_weighting() if self.weight_rows is None else self._subsample_weighting(self.weight_rows)

    def _subsample_weighting(self, n_samples: int) -> SubsampledWeighting:
        return SubsampledWeighting(self._resolve_weighting(), check_integer("weight_rows", n_samples, 2))

    def _resolve_weighting(self) -> WeightingMethod:
        if self.weighting is None:
            return Uniform()
        if isinstance(self.weighting, WeightingMethod):
            return self.weighting
        if np.ndim(self.weighting) == 0:
            raise ValueError(
                "weighting must be a method from multikernel.weighting, such as LpNorm(p=2), or one number "
                f"per kernel, got {self.weighting!r}."
            )
        return FixedWeights(self.weighting)

    @property
    def trace_shares_(self) -> np.ndarray:
        """Each weighted kernel's fraction of the trace of their sum, with the shape of `weights_`."""
        check_is_fitted(self)
        traces = self.weights_ * self._traces
        totals = traces.sum(axis=-1, keepdims=True)
        return traces / np.where(totals > 0, totals, 1.0)

    def kernel_matrix(self, X: Any, *, against: Any = None, pair: int | None = None) -> np.ndarray:
        """Compute the combined kernel, with the fitted normalization and weights.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The samples of the result's rows.
        against : array-like of shape (n_other_samples, n_features), default=None
            The samples of the result's columns. By default, the training samples.
        pair : int, default=None
            The class pair whose weights to use, as a row index of `weights_`. By default, the mean over the pairs.

        Returns
        -------
        ndarray of shape (n_samples, n_other_samples)
        """
        check_is_fitted(self)
        kernels, pair_weights = self.expansion_.kernels, self.expansion_.weights
        if pair is not None and pair not in range(len(pair_weights)):
            raise ValueError(f"pair must be the index of one of the {len(pair_weights)} class pairs, got {pair!r}.")
        weights = pair_weights.mean(axis=0) if pair is None else pair_weights[pair]
        X, column_samples = self._validate_X(X, reset=False), self._prepare_column_samples(against)
        n_rows, n_columns = X.shape[0], len(column_samples)
        description = f"The kernel matrix of shape ({n_rows:,}, {n_columns:,})"
        memory.check_available(n_rows * n_columns, description, "Pass fewer samples at a time.")
        K = np.empty((n_rows, n_columns))
        step = max(16, _CHUNK_ENTRIES // (n_columns * len(kernels.pairwise_functions)))
        for start in range(0, n_rows, step):
            row_samples = kernels.prepare_samples(X[start : start + step])
            K[start : start + step] = kernels.compute_matrix(
                weights, row_samples, column_samples, self.expansion_.squared
            )
        return K

    def _prepare_column_samples(self, against: Any) -> PreparedSamples:
        kernels = self.expansion_.kernels
        if self._is_precomputed:
            if against is not None:
                raise ValueError("`against` must be None when kernels='precomputed'.")
            return kernels.prepare_training_subset(None, np.arange(self.n_features_in_))
        if against is not None:
            return kernels.prepare_samples(self._validate_X(against, reset=False))
        if not hasattr(self, "_X_train"):
            raise ValueError(
                "This model was pickled with only its support vectors, because it has more than "
                f"{_MAX_STORED_SAMPLES:,} training samples or is from an earlier release. Pass against=X_train."
            )
        X_train = self._X_train
        return kernels.prepare_samples(X_train.restore() if isinstance(X_train, StoredSamples) else X_train)


@dataclass(eq=False, repr=False, kw_only=True)
class MKLClassifier(_BaseWeightedMKL, SVCMixin):
    """A support vector classifier on a weighted combination of kernels.

    Parameters
    ----------
    kernels : list of kernels or functions, or "precomputed", default=None
        By default `kernel_bank()`. With "precomputed", X has shape (n_samples, n_train_samples, n_kernels).
    weighting : method from `multikernel.weighting`, or array-like of shape (n_kernels,), default=None
        The method that learns the kernel weights, or fixed weights. By default `Uniform()`.
    C : float or sequence of float, default=1.0
        The cost of a margin violation. Of a sequence, the first value with the best cross-validation score is used.
    normalize : {"variance", "mean_diagonal", "cosine"} or None, default="variance"
        "variance" scales each kernel to unit variance in its feature space on the training samples,
        "mean_diagonal" to a mean k(x, x) of one, and "cosine" to k(x, x) = 1 for every x. None does not scale.
    combination : {"sum", "square"}, default="sum"
        Σₘ dₘKₘ, or its element-wise square.
    weight_rows : int, default=None
        Learn the weights on a stratified subsample of this size for each class pair. The SVM is still fitted on all
        samples. By default the weights are learned on all samples, unless `rank` is set.
    rank : int, default=None
        Approximate the combined kernel with this many landmark samples, in time and memory linear in n_samples,
        wherever that is faster than the exact fit. By default the model is exact.
    cv : int, cross-validation splitter or iterable of splits, default=5
        The folds that choose C.
    scoring : str or scorer, default=None
        The score that cross-validation maximizes. By default accuracy.
    class_weight : dict or "balanced", default=None
        A multiplier of C for each class.
    tol : float, default=1e-3
        The solver's tolerance on the KKT violation.
    max_iter : int, default=None
        The maximum number of solver iterations, after which a ConvergenceWarning is raised.
    cache_size : float
        The size of each thread's kernel cache in MB. Values that do not fit are recomputed.
    n_jobs : int, default=None
        The number of threads. Results do not depend on it.
    random_state : int, RandomState instance or None, default=None
        Seeds the subsampling, and a weighting method whose `random_state` is None.
    verbose : bool, default=False
        Whether to show progress bars.

    Attributes
    ----------
    weights_ : ndarray of shape (n_kernels,) or (n_class_pairs, n_kernels)
        The kernel weights. The class pairs are in the order (0, 1), (0, 2), ..., (1, 2), ...
    C_ : float
        The value of C that is used.
    low_rank_ : bool
        Whether the kernel of any class pair is approximated.
    cv_scores_ : ndarray of shape (n_Cs, n_splits)
        The validation scores, if C is a sequence. `best_score_` is the best mean over the splits.
    support_ : ndarray of shape (n_support_vectors,)
        The indices of the support vectors among the training samples.
    dual_coef_ : ndarray of shape (n_class_pairs, n_support_vectors)
        The dual coefficients, positive for the second class of a pair.
    objective_ : float or ndarray of shape (n_class_pairs,)
        The dual objective.
    history_ : ndarray, or list of ndarray with several class pairs
        The best fitness per generation for `Genetic`, and the objective per iteration for `LpNorm`.
    """

    rank: int | None = None

    def _make_method(self, data: TrainingData, seed: int) -> WeightingMethod:
        if self.rank is None:
            return super()._make_method(data, seed)
        rank = check_integer("rank", self.rank, 2)
        n_weight_samples = max(rank, DEFAULT_WEIGHT_ROWS) if self.weight_rows is None else self.weight_rows
        n_features = 0 if self._is_precomputed else len(self._numeric_columns)
        return LowRankMethod(self._subsample_weighting(n_weight_samples), rank, n_features)


@dataclass(eq=False, repr=False)
class MKLRegressor(_BaseWeightedMKL, SVRMixin):
    """Support vector regression on a weighted combination of kernels.

    Errors up to `epsilon` are not penalized. With `normalize_y`, the target is divided by its standard deviation
    during the fit, so `C`, `epsilon` and `tol` do not depend on its unit. `scoring` is R² by default. The other
    parameters and the attributes are those of `MKLClassifier`, without `rank` and `class_weight`.
    """

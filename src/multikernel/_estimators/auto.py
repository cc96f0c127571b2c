"""The automatic estimators: Gaussian processes on raw views, with no hyperparameters to tune."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from scipy import special
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.validation import check_is_fitted

from multikernel._gp.intervals import IntervalModel
from multikernel._gp.likelihoods import CategoricalLikelihood, Likelihood
from multikernel._gp.observations import Observations
from multikernel._gp.pipeline import FitResult, Options, fit_stacked_model
from multikernel._gp.progress import ParallelContext
from multikernel._gp.target_transform import TargetTransform
from multikernel._gp.view_transform import COVARIATE_VIEW, ViewLayout, encode_table
from multikernel._kernels.table import MixedTable
from multikernel._preprocessing.selection import resolve_kernels
from multikernel._serialization.state import SerializableMixin
from multikernel._validation.parameters import check_number
from multikernel._validation.tables import validate_table
from multikernel._validation.targets import (
    encode_class_labels,
    validate_groups,
    validate_sample_weight,
    validate_target,
)
from multikernel.kernels import Kernel

_MAX_PILOT_SAMPLES = 500
_PILOT_TOLERANCE = 1.02  # A stronger transformation of the target is preferred up to this ratio of squared errors.


@dataclass(eq=False, repr=False)
class BaseAutoMKL(SerializableMixin, BaseEstimator):
    """Base class of the automatic estimators. Subclasses choose the likelihood and interpret the scores."""

    views: Mapping[str, Any] | Sequence[Any] | None = None
    _: KW_ONLY
    kernels: Sequence[Kernel] | None = None
    categorical: Any = None
    covariates: Any = None
    prepare: bool = True
    per_view: bool = True
    learn_weights: bool = True
    relevance: bool = True
    n_jobs: int | None = None
    random_state: Any = 0
    verbose: bool | str = "auto"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "held_out_")

    def _fit_encoding(self, X: Any) -> tuple[MixedTable, ViewLayout]:
        """Validate and encode the training data, and resolve the columns of the views and kernels."""
        self.__dict__.pop("held_out_", None)  # A failed refit must leave the estimator unfitted.
        table = validate_table(self, X, reset=True)
        expected = "a list such as [Spectrum(3, columns='dna')]"
        kernels = [] if self.kernels is None else resolve_kernels(self.kernels, expected, allow_empty=True)
        feature_names = getattr(self, "feature_names_in_", None)
        layout = ViewLayout.fit(table, feature_names, self.views, kernels, self.categorical, self.covariates)
        return encode_table(table, layout.encoder, layout.object_labels), layout

    def _encode_input(self, X: Any) -> MixedTable:
        """Validate and encode new samples."""
        check_is_fitted(self)
        return self._model.view_transform.encode(validate_table(self, X, reset=False))

    def _make_context(self, verbose: bool | str = False) -> ParallelContext:
        return ParallelContext(effective_n_jobs(self.n_jobs), verbose)

    def _validate_options(self) -> Options:
        for name in ("prepare", "per_view", "learn_weights", "relevance"):
            if not isinstance(getattr(self, name), bool | np.bool_):
                raise ValueError(f"{name} must be True or False, got {getattr(self, name)!r}.")
        if isinstance(self.verbose, str) and self.verbose != "auto":
            raise ValueError(f"verbose must be 'auto', True or False, got {self.verbose!r}.")
        return Options(self.prepare, self.per_view, self.learn_weights, self.relevance)

    def _draw_seed(self) -> int:
        return check_random_state(self.random_state).randint(2**31 - 1)

    def _fit_model(self, X: MixedTable, layout: ViewLayout, observations: Observations) -> FitResult:
        """Fit the stacked model, and set the attributes that all automatic estimators have, except `held_out_`."""
        context = self._make_context(self.verbose)
        result = fit_stacked_model(X, layout, observations, self._validate_options(), self._draw_seed(), context)
        self._model = result.model
        self.view_contributions_ = dict.fromkeys(layout.empty_views, 0.0) | result.contributions
        self.covariate_contribution_ = self.view_contributions_.pop(COVARIATE_VIEW) if layout.has_covariates else 0.0
        self.feature_importances_ = result.importances
        self.kernel_weights_ = result.kernel_weights
        self.noise_variance_ = result.joint.model.noise.variance
        return result

    def _predict_scores(self, X: Any) -> np.ndarray:
        """Return the output of the stack for new samples, with shape (n_samples, n_scores)."""
        X = self._encode_input(X)
        return self._model.predict_scores(X, self._make_context())

    def _get_held_out_scores(self, X: MixedTable, result: FitResult) -> np.ndarray:
        """Return the held-out scores of the samples passed to `fit`, or predictions for those of zero weight."""
        n_unscored = len(result.training_indices) - len(result.held_out_scores)
        scores = np.pad(result.held_out_scores, [(n_unscored, 0), (0, 0)], constant_values=np.nan)
        scores = scores.take(self._model.sample_indices, axis=0, mode="clip")
        zero_weight_indices = np.flatnonzero(self._model.sample_indices >= len(result.training_indices))
        if len(zero_weight_indices):
            scores[zero_weight_indices] = self._model.predict_scores(X[zero_weight_indices], self._make_context())
        return scores

    def kernel_matrix(self, X: Any, *, against: Any = None) -> np.ndarray:
        """Compute the kernel of the joint base model, which has no supervised feature weights and no noise.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The samples of the result's rows.
        against : array-like of shape (n_other_samples, n_features), default=None
            The samples of the result's columns. By default, the training samples.

        Returns
        -------
        ndarray of shape (n_samples, n_other_samples)
        """
        X, against = self._encode_input(X), None if against is None else self._encode_input(against)
        return self._model.compute_kernel_matrix(X, against, self._make_context())


@dataclass(eq=False, repr=False, kw_only=True)
class AutoMKLClassifier(ClassifierMixin, BaseAutoMKL):
    """A classifier for raw data with one or more views, which needs no scaler and no tuning.

    Each view is preprocessed as by `ViewScaler` and gets kernels on three distances. Gaussian processes are fitted to
    each view and to all views, and are stacked on their closed-form held-out outputs. X may contain categorical
    features, missing values and missing views.

    Parameters
    ----------
    views : dict or list of column selections, default=None
        By default one view has all columns, except those that `kernels` take as strings, identifiers or objects.
    kernels : list of kernels, default=None
        Additional kernels, whose columns are not scaled.
    categorical : column selection, default=None
        The numeric columns that contain category codes.
    covariates : column selection, default=None
        The baseline, such as age and sex. These columns are always in the model, and are removed from `views`.
        Screening and the contributions of the views are conditional on them.
    class_weight : dict or "balanced", default=None
        Each class's probability is multiplied by its weight.
    prepare : bool, default=True
        If False, numeric features are only standardized.
    per_view : bool, default=True
        If False, there are only the joint models, with the kernels on the views' mean distances.
    learn_weights : bool, default=True
        If False, no view is dropped, and all kernels and all base models have equal weights.
    relevance : bool, default=True
        If False, features are neither weighted nor selected by their relevance to the target.
    n_jobs : int, default=None
        The number of threads that compute kernels. Results do not depend on it.
    random_state : int, RandomState instance or None, default=0
        Seeds the cross-fitting folds and, above 1000 samples, the subsample on which kernel weights are learned.
    verbose : bool or "auto", default="auto"
        Whether to show progress bars. "auto" shows them for slow fits on a terminal.

    Attributes
    ----------
    view_contributions_ : dict of float
        The fraction of the target's variance that each view explains on held-out samples, beyond the covariates.
    covariate_contribution_ : float
        The fraction that the covariates explain alone.
    feature_importances_ : ndarray of shape (n_features,)
        An approximation of the same fraction for each feature, clipped at zero.
    held_out_ : ndarray of shape (n_samples, n_classes)
        Each training sample's probabilities from a fit without that sample, or without its group. With more than
        8000 samples, about 2000 have them and the others are NaN.
    kernel_weights_ : dict of dict
        The weight of each kernel in the joint model, by selected view. The key None has those on the mean distances.
    noise_variance_ : float
        The noise variance on the scale of `kernel_weights_`, on which the target has unit variance.
    """

    class_weight: Any = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the model. Samples that share a value of `groups` are held out together."""
        X, layout = self._fit_encoding(X)
        self.classes_, y = encode_class_labels(self, X, y)
        sample_weight = validate_sample_weight(X, sample_weight)
        class_totals = np.bincount(y, sample_weight)
        if np.count_nonzero(class_totals) < 2:
            label = self.classes_.tolist()[class_totals.argmax()]
            raise ValueError(f"y contains only one class with positive weight, {label!r}; at least two are required.")
        log_class_weight = self._compute_log_class_weight(y, sample_weight, class_totals)
        likelihood = CategoricalLikelihood.from_labels(y, class_totals / class_totals.sum())
        result = self._fit_model(X, layout, Observations(likelihood, sample_weight, validate_groups(X, groups)))
        held_out_scores, stack = self._get_held_out_scores(X, result), self._model.stack
        self._model = replace(self._model, stack=replace(stack, biases=stack.biases + log_class_weight))
        self.held_out_ = special.softmax(held_out_scores + log_class_weight, axis=1)
        return self

    def _compute_log_class_weight(self, y: np.ndarray, sample_weight: np.ndarray, totals: np.ndarray) -> np.ndarray:
        """Return the log of each class's weight. A class whose total sample weight is zero is never predicted."""
        weights = np.ones(len(totals))
        if self.class_weight is not None:
            with np.errstate(divide="ignore"):
                weights = compute_class_weight(
                    self.class_weight, classes=self.classes_, y=self.classes_[y], sample_weight=sample_weight
                )
        weights = np.where(totals > 0, weights, 0.0)
        if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any()):
            raise ValueError(f"class_weight must be finite, non-negative and not all zero, got {self.class_weight!r}.")
        return np.log(np.maximum(weights, 1e-300))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probabilities of `classes_`, with shape (n_samples, n_classes)."""
        return special.softmax(self._predict_scores(X), axis=1)

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable class of each sample."""
        class_indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[class_indices]


class AutoMKLRegressor(RegressorMixin, BaseAutoMKL):
    """The method of `AutoMKLClassifier` for regression, with prediction intervals.

    The parameters and attributes are the same, except that there is no `class_weight` and that `held_out_`
    contains predictions, with shape (n_samples,).
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the model. Samples that share a value of `groups` are held out together."""
        X, layout = self._fit_encoding(X)
        y = validate_target(self, X, y, np.float64)
        sample_weight = validate_sample_weight(X, sample_weight)
        if np.count_nonzero(sample_weight) < 2:
            raise ValueError("Only 1 sample has a positive weight; at least two are required.")
        groups = validate_groups(X, groups)
        transform = self._select_target_transform(X, layout, y, sample_weight, groups)
        result = self._fit_model(X, layout, _make_observations(transform, y, sample_weight, groups))
        self._target_transform = _fit_smearing(transform, result)
        self._intervals = IntervalModel.fit(result, X, self._make_context())
        self.held_out_ = self._target_transform.predict_mean(self._get_held_out_scores(X, result)[:, 0])
        return self

    def _select_target_transform(
        self, X: MixedTable, layout: ViewLayout, y: np.ndarray, sample_weight: np.ndarray, groups: np.ndarray | None
    ) -> TargetTransform:
        """Return the candidate with which a joint process on a subsample predicts held-out `y` best."""
        options, candidates = self._validate_options(), TargetTransform.fit_candidates(y, sample_weight)
        if len(candidates) == 1 or not options.prepare:
            return candidates[0]
        seed, indices = self._draw_seed(), np.flatnonzero(sample_weight)
        indices = np.sort(np.random.default_rng(seed).permutation(indices)[:_MAX_PILOT_SAMPLES])
        X, options, errors = X[indices], replace(options, per_view=False, relevance=False), []
        for transform in candidates:
            observations = _make_observations(transform, y, sample_weight, groups).take(indices)
            result = fit_stacked_model(X, layout, observations, options, seed, self._make_context())
            y_pred = _fit_smearing(transform, result).predict_mean(result.held_out_scores[:, 0])
            y_true = y[indices[result.training_indices]]
            errors.append(result.observations.effective_weights @ np.square((y_pred - y_true) / candidates[0].std))
        return candidates[np.flatnonzero(np.array(errors) <= _PILOT_TOLERANCE * min(errors))[-1]]

    def predict(self, X: Any) -> np.ndarray:
        """Return the expected target of each sample."""
        scores = self._predict_scores(X)
        return self._target_transform.predict_mean(scores[:, 0])

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Return bounds of shape (n_samples, 2) that contain a new sample's target with probability `coverage`.

        The width follows the held-out errors of similar predictions. It is larger for a sample that is far from the
        training samples or outside their range, or that lacks an important value or view. The bounds always contain
        the prediction.
        """
        X, context = self._encode_input(X), self._make_context()
        if check_number("coverage", coverage, 0, 1, exclude_min=True) == 1:
            raise ValueError(f"coverage must be less than 1, got {coverage!r}.")
        outputs = self._model.predict_base_outputs(X, context)
        y_pred = self._target_transform.predict_mean(self._model.stack.combine_outputs(outputs)[:, 0])
        bounds = self._intervals.predict_bounds(self._model, X, outputs, coverage, context)
        lower, upper = self._target_transform.invert(bounds).T
        return np.column_stack([np.minimum(lower, y_pred), np.maximum(upper, y_pred)])


def _make_observations(
    transform: TargetTransform, y: np.ndarray, sample_weight: np.ndarray, groups: np.ndarray | None
) -> Observations:
    return Observations(Likelihood(transform.transform(y)[:, None]), sample_weight, groups)


def _fit_smearing(transform: TargetTransform, result: FitResult) -> TargetTransform:
    scored = result.scored_observations
    return transform.fit_smearing(result.held_out_scores[:, 0], scored.targets[:, 0], scored.effective_weights)

"""Automatic MKL for right-censored times to an event."""

from typing import Any, Self

import numpy as np
from sklearn.utils import Tags, check_array, check_consistent_length

from multikernel._estimators.auto import BaseAutoMKL
from multikernel._gp.cox import CoxLikelihood
from multikernel._gp.observations import Observations
from multikernel._validation.targets import validate_groups, validate_sample_weight
from multikernel.survival import check_survival_target, compute_concordance

_MIN_EVENTS = 2


class AutoMKLSurvival(BaseAutoMKL):
    """The method of `AutoMKLClassifier` with Cox's partial likelihood, for right-censored times to an event.

    It assumes proportional hazards, and models neither competing risks nor time-varying covariates. The parameters are
    those of `AutoMKLClassifier`, except `class_weight`.

    Attributes
    ----------
    view_contributions_, feature_importances_
        As for `AutoMKLClassifier`, as fractions of the variance of the null model's martingale residuals.
    held_out_ : ndarray of shape (n_samples,)
        Each training sample's approximate risk score from a fit without that sample, or without its group.
    kernel_weights_ : dict of dict
        The weight of each kernel in the joint base model, as a variance of the log hazard ratio.
    unique_times_ : ndarray of shape (n_times,)
        The distinct training times, at which the survival curves can step.
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the model. Samples that share a value of `groups` are held out together.

        `y` is scikit-survival's structured array, or a DataFrame with the columns `event` and `time`.
        """
        X, layout = self._fit_encoding(X)
        events, times = check_survival_target(y)
        check_consistent_length(X, times)
        sample_weight = validate_sample_weight(X, sample_weight)
        if (n_events := np.count_nonzero(events * sample_weight)) < _MIN_EVENTS:
            raise ValueError(f"y has {n_events} event(s) with positive weight; at least {_MIN_EVENTS} are required.")
        likelihood = CoxLikelihood.from_outcomes(times, events, sample_weight)
        result = self._fit_model(X, layout, Observations(likelihood, sample_weight, validate_groups(X, groups)))
        scored = result.scored_observations
        assert isinstance(scored.likelihood, CoxLikelihood)
        # Held-out scores are distributed as those of new samples, so their baseline calibrates the curves.
        self.unique_times_, self._baseline_hazard = scored.likelihood.compute_baseline_hazard(
            result.held_out_scores[:, 0], scored.effective_weights
        )
        self.held_out_ = self._get_held_out_scores(X, result)[:, 0]
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return each sample's risk score, a log hazard ratio. A higher score means an earlier event."""
        return self._predict_scores(X)[:, 0]

    def predict_cumulative_hazard_function(self, X: Any, times: Any = None) -> np.ndarray:
        """Return the cumulative hazard at `times`, by default `unique_times_`, with shape (n_samples, n_times).

        It is a right-continuous step function, which is constant after the last training time.
        """
        risks = self.predict(X)
        times = self.unique_times_ if times is None else np.atleast_1d(times)
        times = check_array(times, ensure_2d=False, dtype=np.float64, input_name="times")
        if times.ndim != 1 or (times < 0).any():
            raise ValueError(f"times must be a vector of non-negative numbers, got {times!r}.")
        baseline = np.append(0.0, self._baseline_hazard)[self.unique_times_.searchsorted(times, "right")]
        return np.outer(np.exp(np.minimum(risks, 100.0)), baseline)

    def predict_survival_function(self, X: Any, times: Any = None) -> np.ndarray:
        """Return the probability of no event up to each of `times`, with shape (n_samples, n_times)."""
        return np.exp(-self.predict_cumulative_hazard_function(X, times))

    def score(self, X: Any, y: Any) -> float:
        """Return Harrell's concordance index."""
        return compute_concordance(*check_survival_target(y), self.predict(X))

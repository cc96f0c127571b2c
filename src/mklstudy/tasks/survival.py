"""Right-censored survival. The target has shape (n_samples, 2): the event indicator and the time; NaN if missing.

A learner's output is a log relative hazard. `Prediction.y_pred` is that risk after calibration, and
`Prediction.probabilities` are the survival probabilities at `Survival.prediction_times`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import ROUND_DOWN, Context
from typing import Any, Self

import numpy as np
import scipy  # Its submodules load on first use, so jobs that calibrate nothing start faster.

from mklstudy.errors import InputError
from mklstudy.tasks.base import Task
from mklstudy.tasks.calibration import Calibrator, Prediction
from mklstudy.tasks.survival_scoring import (
    compute_c_index,
    compute_integrated_brier,
    estimate_cumulative_hazard,
    split_target,
)

_BRIER_QUANTILES = np.linspace(0.05, 0.95, 19)  # Of the event times.
_MIN_FRACTION_AT_RISK = 0.1  # Beyond this, a few samples with large censoring weights dominate the Brier score.
_WEIGHT_PENALTY, _WEIGHT_SPREAD_PENALTY = 1.0, 10.0
_MIN_WEIGHT = 1e-4  # A positive weight preserves the ranking of the outputs, and thus the C-index.
_MAX_RISK = 50.0  # Keeps exp(risk) and its sums finite.
_STORED_DECIMALS = 6


@dataclass(frozen=True)
class CoxCalibrator(Calibrator):
    """A Cox model on the stacked output: S(t) = exp(-baseline_hazard(t) · exp(risk)).

    Attributes:
        times: The times at which survival is predicted.
        baseline_hazard: Breslow's cumulative hazard at each of `times`.
    """

    times: tuple[float, ...] = ()
    baseline_hazard: tuple[float, ...] = ()

    @classmethod
    def fit(
        cls,
        outputs: np.ndarray,
        y: np.ndarray,
        metric: str,
        *,
        is_calibrated: bool = False,
        times: Sequence[float] = (),
    ) -> Self:
        """Maximize the partial likelihood over the weights, centre the risk, and estimate the baseline hazard."""
        weights, bias = (np.ones(1), 0.0) if is_calibrated else _fit_cox(outputs[:, :, 0], y)
        risk = (weights @ outputs[:, :, 0] + bias).clip(-_MAX_RISK, _MAX_RISK)
        hazard = estimate_cumulative_hazard(y, np.array(times), risk)
        return cls(weights, np.array([bias]), np.zeros(1), times=tuple(times), baseline_hazard=tuple(hazard.tolist()))

    def predict(self, outputs: np.ndarray) -> Prediction:
        risk = self.stack_outputs(outputs)[:, 0]
        return Prediction(risk, np.exp(-np.outer(np.exp(risk.clip(max=_MAX_RISK)), self.baseline_hazard)))

    def apply_estimator_uncertainty(self, prediction: Prediction, estimator: Any, X: np.ndarray) -> Prediction:
        return prediction._replace(probabilities=estimator.predict_survival_function(X, self.times))


def _fit_cox(outputs: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, float]:
    """Return positive weights for `outputs`, (n_learners, n_samples), and the bias that centres their sum.

    On the standardized outputs, the weights w minimize Breslow's negative log partial likelihood plus
    (_WEIGHT_PENALTY ‖w‖² + _WEIGHT_SPREAD_PENALTY ‖w - mean(w)‖²) / 2.
    """
    (event, time), means, scales = split_target(y), outputs.mean(axis=1), outputs.std(axis=1)
    scales[scales < 1e-9] = 1
    design, n_learners = (outputs - means[:, None]) / scales[:, None], len(outputs)
    indices = np.unique(time, return_inverse=True)[1]
    n_events = np.bincount(indices, event)

    def compute_loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        risk = (weights @ design).clip(-_MAX_RISK, _MAX_RISK)
        hazards = np.exp(risk)
        at_risk = np.bincount(indices, hazards)[::-1].cumsum()[::-1]
        residuals = event - hazards * np.cumsum(n_events / at_risk)[indices]
        penalty_gradient = _WEIGHT_PENALTY * weights + _WEIGHT_SPREAD_PENALTY * (weights - weights.mean())
        loss = n_events @ np.log(at_risk) - risk[event].sum() + penalty_gradient @ weights / 2
        return loss, penalty_gradient - design @ residuals

    initial, bounds = np.full(n_learners, 0.5 / n_learners), [(_MIN_WEIGHT, None)] * n_learners
    solution = scipy.optimize.minimize(compute_loss_and_gradient, initial, jac=True, method="L-BFGS-B", bounds=bounds)
    weights = solution.x / scales
    return weights, -float(weights @ means)


@dataclass(frozen=True)
class Survival(Task):
    """Prediction of the time to one kind of event.

    Attributes:
        horizon: The time at which survival probabilities are reported.
        times: The ascending times over which the Brier score is integrated. They do not depend on `horizon`.
    """

    horizon: float = np.nan
    times: tuple[float, ...] = ()

    name = "survival"
    calibrator_class = CoxCalibrator
    tuning_metrics = ("c_index", "integrated_brier")
    stacking_metric = "c_index"
    prediction_name = "risk"

    @classmethod
    def from_target(cls, y: np.ndarray, horizon: float | None = None) -> Self:
        """Return the task for the complete target `y`.

        The default `horizon` is the median time, clipped to the quartiles of the event times and rounded down to two
        significant digits.
        """
        event, time = split_target(y)
        # Quantiles that are observed times have the same ties in every unit of time.
        times = np.unique(np.quantile(time[event], _BRIER_QUANTILES, method="lower"))
        last_time = np.quantile(time, 1 - _MIN_FRACTION_AT_RISK, method="lower")
        n_times = max(1, np.count_nonzero((times <= last_time) & (times < time.max())))
        if horizon is None:
            median = np.clip(np.median(time), *np.quantile(time[event], [0.25, 0.75]))
            median = min(median, time[time < time.max()].max(initial=0))
            horizon = float(Context(prec=2, rounding=ROUND_DOWN).create_decimal(f"{median:.12g}"))
        return cls(horizon=float(horizon), times=tuple(times[:n_times].tolist()))

    @property
    def params(self) -> dict[str, Any]:
        return {"horizon": self.horizon, "times": list(self.times)}

    @property
    def prediction_times(self) -> tuple[float, ...]:
        """The time of each column of `Prediction.probabilities`: `times`, then `horizon`."""
        return (*self.times, self.horizon)

    def to_estimator_target(self, y: np.ndarray) -> np.ndarray:
        """Return scikit-survival's structured array."""
        return np.fromiter(zip(*split_target(y), strict=True), [("event", bool), ("time", float)])

    def fit_calibrator(self, outputs: np.ndarray, y: np.ndarray, metric: str, *, is_calibrated: bool) -> Calibrator:
        return CoxCalibrator.fit(outputs, y, metric, is_calibrated=is_calibrated, times=self.prediction_times)

    def can_fit(self, y: np.ndarray) -> bool:
        event, time = split_target(y)
        return bool(event.any() and len(y) > 1 and np.ptp(time))

    def check_groups(self, y: np.ndarray, cv_groups: np.ndarray, n_splits: int) -> None:
        if (n_groups := len(np.unique(cv_groups[split_target(y)[0]]))) < n_splits:
            raise InputError(
                f"There are too few events to split: after merging duplicate and grouped rows they occur in {n_groups} "
                f"independent group(s), and {n_splits} folds require at least {n_splits}."
            )

    def get_strata(self, y: np.ndarray) -> np.ndarray:
        return y[:, 0].astype(int)

    def discretize(self, y: np.ndarray) -> tuple[np.ndarray, list[str]]:
        return self.get_strata(y), ["censored", "event"]

    def is_observed(self, y: np.ndarray) -> np.ndarray:
        return ~np.isnan(y).reshape(len(y), -1).any(axis=1)  # It also accepts the times alone.

    def decode(self, y: np.ndarray) -> list[Any]:
        return y.tolist()

    def get_observed_columns(self, y: np.ndarray) -> dict[str, list[Any]]:
        return {"observed_time": y[:, 1].tolist(), "observed_event": self.get_strata(y).tolist()}

    def compute_score(self, metric: str, y_true: np.ndarray, prediction: Prediction) -> float:
        """Return the signed score. Where `y_true` leaves it undefined, every model gets that of a random guess."""
        if metric == "c_index":
            return float(np.nan_to_num(compute_c_index(y_true, prediction.y_pred), nan=0.5))
        return -float(np.nan_to_num(self._compute_integrated_brier(y_true, prediction.probabilities), nan=0.25))

    def _compute_integrated_brier(self, y_true: np.ndarray, probabilities: Any) -> float:
        return compute_integrated_brier(y_true, probabilities[:, :-1], np.array(self.times))

    def score_outputs(self, y_true: np.ndarray, outputs: np.ndarray) -> float:
        return self.compute_score("c_index", y_true, Prediction(outputs[:, 0]))

    def serialize_prediction(self, prediction: Prediction) -> dict[str, Any]:
        assert prediction.probabilities is not None
        y_score = prediction.probabilities.astype(np.float64).round(_STORED_DECIMALS)
        return {"y_pred": prediction.y_pred, "y_score": y_score, "calibrated": True}

    def deserialize_prediction(self, y_pred: np.ndarray, y_score: Any, half_width: float | None) -> Prediction:
        return Prediction(y_pred, y_score)

    def compute_metrics(self, y_true: np.ndarray, y_pred: np.ndarray, y_score: Any, **_: bool) -> dict[str, Any]:
        scores = {
            "c_index": compute_c_index(y_true, y_pred),
            "integrated_brier": self._compute_integrated_brier(y_true, y_score),
        }
        return {name: None if np.isnan(score) else score for name, score in scores.items()}

    def get_prediction_columns(
        self, y_pred: np.ndarray, probabilities: np.ndarray | None, bounds: np.ndarray | None
    ) -> tuple[list[str], np.ndarray]:
        assert probabilities is not None
        return [f"survival_at_{self.horizon:.12g}"], probabilities[:, -1:].astype(np.float64).round(_STORED_DECIMALS)

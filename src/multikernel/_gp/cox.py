"""Cox's partial likelihood, with Breslow's handling of tied times."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from multikernel._gp.likelihoods import Likelihood

_MIN_EXPECTED_EVENTS = 1e-6  # A sample that is censored before the first event has none, and so no precision.


@dataclass(frozen=True)
class CoxLikelihood(Likelihood):
    """Right-censored times, whose log hazard ratio f is the process's output.

    With Breslow's baseline hazard Λ₀, sample i has μᵢ = Λ₀(tᵢ) exp(fᵢ) expected events. The gradient of the log
    likelihood is δ − μ, and Laplace's approximation has the working targets f + (δ − μ) / μ with precisions μ.
    `targets`, which guide screening and feature weights, are the standardized residuals δ − μ at f = 0.
    """

    times: np.ndarray  # (n_samples,); only their order matters.
    events: np.ndarray  # (n_samples,) of bool: δ
    residual_std: float = 1.0

    allows_float32 = True
    noise_bounds = (1.0, 1.0)
    max_weight_updates = 5
    max_newton_iterations = 30

    @classmethod
    def from_outcomes(cls, times: np.ndarray, events: np.ndarray, weights: np.ndarray) -> Self:
        null_scores = np.zeros((1, len(times)))
        residuals = events - cls(null_scores.T, times, events)._compute_expected_events(null_scores, weights)[0][0]
        std = float(np.sqrt(np.average(np.square(residuals), weights=weights))) or 1.0
        return cls(residuals[:, None] / std, times, events, std)

    def get_strata(self) -> np.ndarray:
        return self.events.astype(int)

    def get_intercept_sensitivity(self) -> float:
        return 1 / self.residual_std

    def linearize(self, outputs: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        expected_events = np.maximum(self._compute_expected_events(outputs.T, weights)[0][0], _MIN_EXPECTED_EVENTS)
        return outputs + (self.events / expected_events - 1)[:, None], weights * expected_events

    def compute_loss(self, scores: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        expected_events, log_probabilities = self._compute_expected_events(scores, weights)
        return -log_probabilities[..., 0, :] @ (weights * self.events), weights * (expected_events - self.events)

    def predict_targets(self, scores: np.ndarray) -> np.ndarray:
        centered = scores.T - scores.mean()
        return centered * max(np.vdot(centered, self.targets), 0.0) / (np.vdot(centered, centered) + 1e-300)

    def compute_baseline_hazard(self, scores: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the distinct times, and Breslow's cumulative hazard at each for a sample whose score is zero."""
        expected_events, _ = self._compute_expected_events(scores[None], weights)
        unique_times, indices = np.unique(self.times, return_index=True)
        return unique_times, np.maximum.accumulate(expected_events[0, indices] * np.exp(-scores[indices]))

    @cached_property
    def _sorted_indices(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The order by time, and for each sample the first and the last sorted index of its time."""
        order = np.argsort(self.times, kind="stable")
        sorted_times = self.times[order]
        return order, sorted_times.searchsorted(self.times, "left"), sorted_times.searchsorted(self.times, "right") - 1

    def _compute_expected_events(self, scores: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return μ, and the log of each sample's hazard over that of its risk set. Both have the shape of `scores`."""
        order, first_indices, last_indices = self._sorted_indices
        shifted = scores - scores.max(axis=-1, keepdims=True)
        hazards = np.exp(shifted)
        risk_set_hazards = (
            np.cumsum((weights * hazards)[..., order[::-1]], axis=-1)[..., ::-1][..., first_indices] + 1e-300
        )
        cumulative_hazards = np.cumsum((weights * self.events / risk_set_hazards)[..., order], axis=-1)
        return cumulative_hazards[..., last_indices] * hazards, shifted - np.log(risk_set_hazards)

"""The transformation of a regression target to the standardized scale on which the processes are fitted."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from multikernel._serialization.registry import storable

_MIN_SKEWNESS = 0.5
_MAX_LOG = 700.0  # exp overflows beyond this.


@storable("target transform")
@dataclass(frozen=True)
class TargetTransform:
    """(y ** power − mean) / std, where a power of zero means the logarithm.

    Attributes
    ----------
    lower_bound : float
        Predictions and bounds are clipped here.
    smearing_factor : float
        The ratio of the target's mean to that of the inverse-transformed predictions.
    """

    mean: float
    std: float
    power: float = 1.0
    lower_bound: float = -np.inf
    smearing_factor: float = 1.0

    @classmethod
    def fit_candidates(cls, y: np.ndarray, weights: np.ndarray) -> list[Self]:
        """Return the standardization and, if `y` is non-negative and right-skewed, its square root and logarithm."""
        identity = cls._fit(y, weights, 1.0)
        observed = y[weights > 0]
        if observed.min() < 0 or np.average(identity.transform(y) ** 3, weights=weights) < _MIN_SKEWNESS:
            return [identity]
        powers = (1.0, 0.5, 0.0) if observed.min() > 0 else (1.0, 0.5)
        return [replace(cls._fit(y, weights, power), lower_bound=0.0) for power in powers]

    @classmethod
    def _fit(cls, y: np.ndarray, weights: np.ndarray, power: float) -> Self:
        values = cls(0.0, 1.0, power).transform(y)
        mean = float(np.average(values, weights=weights))
        return cls(mean, float(np.sqrt(np.average(np.square(values - mean), weights=weights))) or 1.0, power)

    def transform(self, y: np.ndarray) -> np.ndarray:
        if self.power != 1:
            y = np.maximum(y, np.finfo(float).tiny)  # Samples with zero weight may have any target.
            y = y**self.power if self.power else np.log(y)
        return (y - self.mean) / self.std

    def invert(self, values: np.ndarray) -> np.ndarray:
        """Map standardized values, such as the bounds of an interval, to the target's scale."""
        y = self.mean + self.std * values
        if self.power != 1:
            y = np.maximum(y, 0.0) ** (1 / self.power) if self.power else np.exp(np.minimum(y, _MAX_LOG))
        return np.maximum(y, self.lower_bound)

    def predict_mean(self, scores: np.ndarray) -> np.ndarray:
        """Return the expected target for standardized predictions."""
        return self.smearing_factor * self.invert(scores)

    def fit_smearing(self, held_out_scores: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> Self:
        """Return a copy whose `predict_mean` is unbiased on held-out samples with the standardized `targets`."""
        if self.power == 1:
            return self
        factor = (weights @ self.invert(targets)) / max(weights @ self.invert(held_out_scores), np.finfo(float).tiny)
        return replace(self, smearing_factor=float(factor))

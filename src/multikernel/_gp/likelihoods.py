"""The likelihoods of the target, which are all that differs between the automatic estimators."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from scipy import linalg

from multikernel._serialization.registry import storable


@storable("softplus link")
@dataclass(frozen=True)
class SoftplusLink:
    """Converts the outputs of a process on encoded class indicators to centered log probability ratios.

    A least-squares output estimates a probability p but can be negative, so log(softplus(k p)) replaces log(p).
    """

    priors: np.ndarray  # (n_classes,)

    @cached_property
    def class_targets(self) -> np.ndarray:
        """The target of each class, (n_classes, n_classes - 1): its centered indicator in orthonormal contrasts."""
        return (np.eye(len(self.priors)) - self.priors) @ linalg.helmert(len(self.priors)).T / self._std

    @property
    def _std(self) -> float:
        return float(np.sqrt((1 - self.priors @ self.priors) / (len(self.priors) - 1)))

    def apply(self, outputs: np.ndarray) -> np.ndarray:
        """Map outputs of shape (..., n_classes - 1, n_samples) to scores of shape (..., n_classes, n_samples)."""
        n_classes = len(self.priors)
        # With imbalanced classes a small change of probability is a large change of log odds. The gain makes the
        # slope independent of the priors; it is 1 for balanced classes.
        gain = 1 / (n_classes * self._std**2)
        sharpness, priors = 3 * np.sqrt(n_classes / 2), self.priors[:, None]
        logits = sharpness * (priors + (gain * self._std * linalg.helmert(n_classes).T) @ outputs)
        softplus = np.maximum(logits, 0.0) + np.log1p(np.exp(-np.abs(logits)))
        scores = np.log((softplus + 1e-12) / np.logaddexp(0.0, sharpness * priors))
        return scores - scores.mean(axis=-2, keepdims=True)


@dataclass(frozen=True)
class Likelihood:
    """The Gaussian likelihood of a regression target, and the interface of the other likelihoods.

    Array fields have one entry per sample. `weights` has shape (n_samples,), and `scores`, the output of a stack,
    has shape (..., n_scores, n_samples).
    """

    targets: np.ndarray  # (n_samples, n_outputs), centered and with unit variance

    allows_float32: ClassVar[bool] = False
    noise_bounds: ClassVar[tuple[float, float]] = (1e-5, np.inf)
    max_weight_updates: ClassVar[int] = 8  # For the models of one view.
    max_newton_iterations: ClassVar[int] = 1  # One solve is exact for a Gaussian likelihood.
    tunes_all_models: ClassVar[bool] = True  # If False, the linear and sparse base models keep their initial weights.

    def take(self, indices: np.ndarray | slice) -> Self:
        """Return the likelihood of the samples at `indices`."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return replace(
            self, **{name: value[indices] for name, value in values.items() if isinstance(value, np.ndarray)}
        )

    def get_strata(self) -> np.ndarray:
        """Return a non-negative integer for each sample, by which folds and subsamples are stratified."""
        return np.zeros(len(self.targets), int)

    def get_link(self) -> SoftplusLink | None:
        """Return the function from a base model's outputs to scores, or None for the identity."""
        return None

    def get_null_scores(self) -> np.ndarray:
        """Return the scores of a model without features, with shape (n_scores,)."""
        return np.zeros(1)

    def get_intercept_sensitivity(self) -> float:
        """Return the change of a process's intercept per change of the mean of `targets`; zero to ignore it."""
        return 0.0

    def linearize(self, outputs: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the working targets and relative precisions of the Gaussian approximation at `outputs`."""
        return self.targets, weights

    def compute_loss(self, scores: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the negative log likelihood, with shape (...), and its gradient with respect to `scores`."""
        errors = scores - self.targets.T
        mean_squared_error = np.square(errors[..., 0, :]) @ weights / weights.sum() + 1e-12
        return weights.sum() / 2 * np.log(mean_squared_error), errors * weights / mean_squared_error[..., None, None]

    def predict_targets(self, scores: np.ndarray) -> np.ndarray:
        """Return the expected `targets`, up to a constant, for `scores` of shape (n_scores, n_samples)."""
        return scores.T


@dataclass(frozen=True)
class CategoricalLikelihood(Likelihood):
    """Class labels. The processes regress their indicators, and the stack minimizes the log loss."""

    labels: np.ndarray  # (n_samples,) of class indices
    link: SoftplusLink

    allows_float32 = True
    noise_bounds = (0.02, np.inf)
    max_weight_updates = 4
    tunes_all_models = False

    @classmethod
    def from_labels(cls, labels: np.ndarray, priors: np.ndarray) -> Self:
        link = SoftplusLink(priors)
        return cls(link.class_targets[labels], labels, link)

    def get_strata(self) -> np.ndarray:
        return self.labels

    def get_link(self) -> SoftplusLink:
        return self.link

    def get_null_scores(self) -> np.ndarray:
        return np.log(np.maximum(self.link.priors, 1e-300))

    def get_intercept_sensitivity(self) -> float:
        return 1.0

    @cached_property
    def _smoothed_indicators(self) -> np.ndarray:
        """The class indicators, (n_classes, n_samples), with one sample's worth of label smoothing."""
        indicators = np.equal.outer(np.arange(len(self.link.priors)), self.labels)
        return indicators + (self.link.priors[:, None] - indicators) / (len(self.labels) + 1)

    def compute_loss(self, scores: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        shifted = scores - scores.max(axis=-2, keepdims=True)
        gradient = np.exp(shifted)
        totals = gradient.sum(axis=-2)
        loss = (np.log(totals) - np.einsum("...ij,ij->...j", shifted, self._smoothed_indicators)) @ weights
        gradient /= totals[..., None, :]
        gradient -= self._smoothed_indicators
        gradient *= weights
        return loss, gradient

    def predict_targets(self, scores: np.ndarray) -> np.ndarray:
        odds = np.exp(scores - scores.max(axis=0))
        return (odds / odds.sum(axis=0)).T @ self.link.class_targets

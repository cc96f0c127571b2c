"""The covariates' own model, on which the screening and the contributions of the views are conditional."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from multikernel._gp.attribution import compute_explained_fraction, compute_model_covariances, explain_model
from multikernel._gp.base_models import BaseModel, BaseModelFitter, JointFit
from multikernel._gp.observations import Observations
from multikernel._gp.stacking import Stack, fit_stack
from multikernel._gp.views import LearningView, TrainingView


@dataclass(frozen=True)
class CovariateFit:
    """A process on the covariates alone.

    Attributes
    ----------
    models : list of BaseModel
        That process, and the linear one.
    residuals : Observations
        The learning samples, with the held-out residuals of that process as their targets.
    """

    view: LearningView
    joint: JointFit
    models: list[BaseModel]
    residuals: Observations

    @classmethod
    def fit(cls, view: LearningView, fitter: BaseModelFitter) -> Self:
        joint, observations = fitter.fit_joint([view], [view], per_view=True), fitter.observations
        models = [replace(joint.model, kind="view", view_index=view.index), fitter.fit_linear(view, joint)]
        weights, outputs = observations.effective_weights, joint.model.held_out
        working_targets, precisions = observations.likelihood.linearize(outputs, weights)
        residuals = (working_targets - outputs) * (precisions / weights)[:, None]
        likelihood = replace(observations.likelihood, targets=residuals)
        return cls(view, joint, models, replace(observations, likelihood=likelihood))

    def explain_model(
        self,
        base_models: Sequence[BaseModel],
        stack: Stack,
        outputs: np.ndarray,
        joint: JointFit,
        views: Sequence[TrainingView],
        learning: Observations,
        scored: Observations,
        n_features: int,
    ) -> tuple[dict[str, float], np.ndarray]:
        """Return the contributions and importances: the covariates' own, and those of the views beyond them."""
        is_covariate = np.array([model.view_index == self.view.index for model in base_models])
        kinds = [model.kind for model in base_models if model.view_index == self.view.index]
        covariate_stack = fit_stack(
            outputs[is_covariate], kinds, scored.likelihood, scored.effective_weights, learn_weights=True
        )
        covariate_scores = covariate_stack.combine_outputs(outputs[is_covariate])
        covariate_fraction = compute_explained_fraction(covariate_scores, scored)
        _, covariate_importances = explain_model(
            [self.joint.model], np.ones(1), covariate_fraction, self.joint, views, learning, n_features
        )
        contributions, importances = explain_model(
            [model for model in base_models if model.view_index != self.view.index],
            compute_model_covariances(stack, outputs, covariate_scores, scored)[~is_covariate],
            compute_explained_fraction(stack.combine_outputs(outputs), scored) - covariate_fraction,
            joint,
            views,
            self.residuals,
            n_features,
            self.view.index,
        )
        return contributions | {views[0].name: covariate_fraction}, importances + covariate_importances

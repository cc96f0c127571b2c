"""A random survival forest, with narrow views favoured."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from pydantic import PositiveInt

from mklstudy.fields import SortedUniqueList, StrictModel
from mklstudy.models.baselines.survival_support import find_narrow_views
from mklstudy.models.definition import ModelSpec, supports_tasks
from mklstudy.models.predictor import BaseLearner
from mklstudy.models.training import TrainingData, TunedModel, TuningSetup
from mklstudy.models.tuning import Params, SearchSpace, make_grid, tune_model
from mklstudy.tasks.survival_scoring import estimate_cumulative_hazard, split_target
from multikernel.forest import SurvivalForest
from multikernel.survival import make_survival_target

_N_TIME_BINS = 24  # The cost of each candidate split's log-rank statistic grows with the number of distinct times.
_MAX_LEAF_FRACTION = 0.15  # With larger leaves, the trees of a small table hardly split.
_VALIDATION_TREE_DIVISOR, _NESTED_TREE_DIVISOR = 2, 8


class SurvivalForestSettings(StrictModel):
    trees: PositiveInt
    min_samples_leaf: SortedUniqueList[PositiveInt]


def _repeat_narrow_views(data: TrainingData) -> np.ndarray | None:
    """Return feature indices in which each narrow view is about as frequent as the average view; None without one."""
    if not (narrow_views := find_narrow_views(data.views)):
        return None
    n_features, features = data.X.shape[1], [data.get_view_features(view) for view in narrow_views]
    repeats = [np.tile(indices, n_features // len(data.views) // len(indices)) for indices in features if len(indices)]
    return np.concatenate([np.arange(n_features), *repeats])


def _fit_forest(data: TrainingData, params: Params, n_trees: int, n_refit_samples: int) -> BaseLearner:
    """Fit a forest with the depth of one on `n_refit_samples` samples, so that its calibration applies to that one."""
    (event, time), columns = split_target(data.y), _repeat_narrow_views(data)
    edges = np.unique(np.quantile(time[event], np.linspace(0, 1, _N_TIME_BINS + 1)[1:], method="lower"))
    bins = edges.searchsorted(time) + 1.0
    leaf_fraction = min(params["min_samples_leaf"] / n_refit_samples, _MAX_LEAF_FRACTION)
    leaf_size = max(1, round(leaf_fraction * len(time)))
    forest = SurvivalForest(n_trees, min_samples_leaf=leaf_size, n_jobs=data.threads, random_state=data.seed)
    forest.fit(data.X if columns is None else data.X[:, columns], make_survival_target(event, bins))
    # The forest predicts the cumulative hazard summed over the event times. This is that sum without any split.
    reference_hazard = estimate_cumulative_hazard(np.column_stack([event, bins]), np.unique(bins[event])).sum()
    return BaseLearner(forest, columns, reference_hazard=float(reference_hazard))


def make_survival_forest_space(setup: TuningSetup, trees: int, min_samples_leaf: Sequence[int]) -> SearchSpace:
    """Return the search space over leaf sizes. Validation uses fewer than `trees` trees."""
    candidates = make_grid(min_samples_leaf=min_samples_leaf)
    fit_forest = partial(_fit_forest, n_refit_samples=len(setup.data.y))

    def validate(
        data: TrainingData, X_val: np.ndarray, divisor: int = _VALIDATION_TREE_DIVISOR
    ) -> Iterator[np.ndarray]:
        return (fit_forest(data, params, max(1, trees // divisor)).compute_outputs(X_val) for params in candidates)

    validate_nested = partial(validate, divisor=_NESTED_TREE_DIVISOR)
    return SearchSpace(candidates, partial(fit_forest, n_trees=trees), validate, validate_nested)


@supports_tasks("survival")
def fit(setup: TuningSetup, *, trees: int, min_samples_leaf: list[int]) -> TunedModel:
    return tune_model(setup, make_survival_forest_space(setup, trees, min_samples_leaf))


MODELS = {
    "random_survival_forest": ModelSpec(
        "Random survival forest", fit, SurvivalForestSettings, None, "#117733", seconds=0.5, width_power=0.4
    )
}

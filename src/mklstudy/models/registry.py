"""Every model by name, in the report's order."""

from collections.abc import Mapping

from mklstudy.models import custom
from mklstudy.models.baselines import (
    by_view,
    cox,
    elastic_net,
    gradient_boosting,
    knn,
    linear,
    naive_bayes,
    neural_network,
    random_forest,
    survival_forest,
    svm,
    tree,
)
from mklstudy.models.definition import Family, ModelSpec
from mklstudy.models.mkl import alignment, auto, easy, fixed, genetic, localized, lp_norm

_BASELINES = (tree, knn, naive_bayes, random_forest, svm, neural_network, linear, elastic_net, gradient_boosting)
_MODULES = (*_BASELINES, cox, survival_forest, by_view, fixed, auto, genetic, lp_norm, alignment, easy, localized)


class _ModelRegistry(dict[str, ModelSpec]):
    """The built-in models. Any other key resolves to a user-defined model."""

    custom_families: Mapping[str, Family] = {}  # Set by the report's jobs, from the config.

    def __missing__(self, name: str) -> ModelSpec:
        return custom.make_spec(name, self.custom_families.get(name, "unassigned"))


MODELS = _ModelRegistry({name: model for module in _MODULES for name, model in module.MODELS.items()})

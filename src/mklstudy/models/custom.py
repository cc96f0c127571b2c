"""User-defined models from `custom_models`."""

import re
import sys
from collections.abc import Callable, Mapping
from functools import cache
from inspect import Parameter, isclass, signature
from pkgutil import resolve_name
from typing import Any, Literal, Self

import numpy as np
from pydantic import PositiveInt, model_validator
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.preprocessing import FunctionTransformer

from mklstudy.errors import InputError
from mklstudy.fields import NonEmptyList, StrictModel, check_known_names
from mklstudy.models.definition import Family, ModelSpec, preloads_with, supports_tasks
from mklstudy.models.predictor import BaseLearner
from mklstudy.models.training import TrainingData, TunedModel, TuningSetup
from mklstudy.models.tuning import Params, SearchSpace, make_grid, tune_model
from mklstudy.paths import get_working_directories
from mklstudy.tasks.base import NotApplicableError
from mklstudy.tasks.survival_scoring import compute_c_index
from multikernel.preparation import ViewScaler

# The values of the config key `family`.
FAMILIES: dict[str, Family] = {"none": "unassigned", "mkl": "learned", "other": "other", "single_view": "single view"}

_TASK_NAMES = ("classification", "regression", "survival")
_ONLY_VIEW = "all"
_VARIADIC_KINDS = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


class CustomModelSettings(StrictModel):
    """An entry of `custom_models`. Validation imports the estimator.

    Attributes:
        estimator: A class with scikit-learn's `fit` and `predict`, or a function that returns an instance of one.
        grid: The values of each parameter to tune on.
        family: A key of `FAMILIES`: the side of the contrasts on which the model counts.
        preprocess: Whether it receives the scaled features of the other models, or the table's raw columns.
        task: The tasks that it supports; by default they are inferred from the class.
    """

    estimator: str
    grid: dict[str, NonEmptyList[Any]] = {}
    family: Literal["none", "mkl", "other", "single_view"] = "none"
    preprocess: bool = True
    task: NonEmptyList[Literal["classification", "regression", "survival"]] | None = None
    max_rows: PositiveInt | None = None

    @model_validator(mode="after")
    def _check_estimator(self) -> Self:
        if not re.fullmatch(r"[\w.]+(?<!\.py):[\w.]+", self.estimator):
            raise ValueError(f"expected module:Class, such as mine:Model for mine.py, not estimator={self.estimator!r}")
        factory = import_estimator(self.estimator)
        if not callable(factory):
            raise ValueError(f"{self.estimator} must be a class or a function, not a {type(factory).__name__}")
        for method in ("fit", "predict") if isclass(factory) else ():
            if not hasattr(factory, method):
                raise ValueError(f"{self.estimator} has no method `{method}`")
        parameters = signature(factory).parameters
        if "views" in self.grid:
            raise ValueError("`grid` cannot set `views`, which the study passes for each data set")
        named = {name: parameter for name, parameter in parameters.items() if parameter.kind not in _VARIADIC_KINDS}
        if self.grid and not parameters:
            raise ValueError(f"`grid` sets {next(iter(self.grid))!r}, but {self.estimator} has no parameters")
        if len(named) == len(parameters):
            check_known_names(self.grid, named, "parameter")
        for name, parameter in named.items():
            if parameter.default is Parameter.empty and name not in (*self.grid, "views", "random_state"):
                raise ValueError(f"{self.estimator} requires the parameter {name!r}; give its value in `grid`")
        return self

    def get_task_names(self) -> list[str]:
        """Return the tasks that the estimator supports."""
        return [*(self.task or _infer_task_names(import_estimator(self.estimator)))]

    def get_fit_settings(self) -> dict[str, Any]:
        """Return the model's settings in a fit job. They omit `family`, so changing it refits nothing."""
        return self.model_dump(exclude={"family"}, exclude_defaults=True)


def add_working_directories_to_path() -> None:
    """Make the Python files in the working directories importable. They shadow no installed module."""
    sys.path += [path for path in map(str, get_working_directories()) if path not in sys.path]


def import_estimator(estimator: str, **_: Any) -> Any:
    """Return the object that the "module:name" path `estimator` names, or raise InputError with the cause."""
    add_working_directories_to_path()
    module_name = estimator.partition(":")[0]
    previous_flag, sys.dont_write_bytecode = sys.dont_write_bytecode, True  # A dry run changes no file.
    try:
        return resolve_name(estimator)
    except (Exception, SystemExit) as error:  # The module is the user's code, which can fail in any way.
        if isinstance(error, ModuleNotFoundError) and f"{module_name}.".startswith(f"{error.name}."):
            cause = f"{module_name!r} is neither installed nor a Python file in {get_working_directories()[-1]}"
        elif isinstance(error, AttributeError) and (path := getattr(sys.modules.get(module_name), "__file__", None)):
            cause = f"{error} ({path})"
        else:
            cause = f"{type(error).__name__}: {error}"
        raise InputError(f"cannot import {estimator}: {cause}") from error
    finally:
        sys.dont_write_bytecode = previous_flag


@cache
def warm_up_preprocessing() -> None:
    """Compile or load the numba functions of the scaler and the C-index, which a fit's time must not include."""
    values = np.random.default_rng(0).normal(size=(24, 3))
    for X in (values, values.astype(np.float32)):
        ViewScaler().fit_transform(X)
    compute_c_index(np.column_stack([np.ones(24), np.exp(values[:, 0])]), values[:, 1])


def _infer_task_names(factory: Callable[..., Any]) -> list[str]:
    bases = {base.__name__ for base in getattr(factory, "__mro__", ())}
    if "SurvivalAnalysisMixin" in bases or hasattr(factory, "predict_survival_function"):
        return ["survival"]
    names_by_mixin = {"ClassifierMixin": "classification", "RegressorMixin": "regression"}
    return [name for mixin, name in names_by_mixin.items() if mixin in bases] or list(names_by_mixin.values())


@preloads_with(import_estimator)
@supports_tasks(*_TASK_NAMES)
def fit(
    setup: TuningSetup,
    *,
    estimator: str,
    grid: Mapping[str, list[Any]] | None = None,
    preprocess: bool = True,
    task: list[str] | None = None,
) -> TunedModel:
    """Tune a user's estimator. The keyword arguments are those of `CustomModelSettings`."""
    factory, data_task = import_estimator(estimator), setup.data.task
    data_task.require(*task or _infer_task_names(factory))
    accepted = signature(factory).parameters
    other_mixin = data_task.select(classification=RegressorMixin, regression=ClassifierMixin, survival=())

    def fit_candidate(data: TrainingData, params: Params) -> BaseLearner:
        columns, layout = (None, _describe_features(data)) if preprocess else _describe_raw_columns(data)
        provided = {name: value for name, value in (layout | {"random_state": data.seed}).items() if name in accepted}
        model = factory(**provided | params)
        if isinstance(model, other_mixin):
            raise NotApplicableError(f"it does not support {data_task.name}")
        fit_params = {"groups": data.groups} if "groups" in signature(model.fit).parameters else {}
        # The candidates share `data.X`, and the estimator may modify its input.
        X = data.X.copy() if columns is None else data.X[:, columns]
        model.fit(X, data_task.to_estimator_target(data.y), **fit_params)
        if data_task.classes and not hasattr(model, "classes_"):
            raise InputError(f"{estimator} is not a classifier: it has no attribute `classes_` after `fit`.")
        return BaseLearner(model, columns)

    # Integer pixels would overflow in the estimator's arithmetic.
    setup = setup if preprocess else setup.replace_scaler(lambda *_, **__: FunctionTransformer(np.float64))
    return tune_model(setup, SearchSpace(make_grid(**grid or {}), fit_candidate))


def _describe_features(data: TrainingData) -> Params:
    """Return the estimator parameter `views` for the scaled features `data.X`."""
    views = {view: np.asarray(data.get_view_features(view)).tolist() for view in data.views}
    return {"views": views or {_ONLY_VIEW: list(range(data.X.shape[1]))}}


def _describe_raw_columns(data: TrainingData) -> tuple[np.ndarray, Params]:
    """Return the columns that are in a view, and the estimator parameters `views` and `categorical` for them.

    The selection excludes the columns of a pairwise view that belong to held-out samples.
    """
    views = data.views or {_ONLY_VIEW: list(range(data.values.shape[1]))}
    columns = np.unique(np.concatenate(list(views.values()))).astype(np.intp)
    return columns, {
        "views": {view: columns.searchsorted(indices).tolist() for view, indices in views.items()},
        "categorical": np.flatnonzero(np.isin(columns, data.categorical)).tolist() or None,
    }


def make_spec(name: str, family: Family) -> ModelSpec:
    """Return the specification of the user-defined model `name`."""
    return ModelSpec(name, fit, CustomModelSettings, None, "#000000", family, seconds=1.0, width_power=0.5)

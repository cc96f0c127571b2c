"""Checks of the config against the data, before any job runs."""

import warnings
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

from mklstudy.datasets.dataset import Dataset
from mklstudy.datasets.storage import load_dataset
from mklstudy.errors import InputError
from mklstudy.evaluation.splits import subsample_stratified
from mklstudy.models.registry import MODELS
from mklstudy.models.training import TunedModel, TuningSetup
from mklstudy.models.tuning import make_grid
from mklstudy.planning.experiment import Experiment
from mklstudy.planning.plan import Plan
from mklstudy.results import is_complete_file
from mklstudy.studies.comparison.protocol import NestedCV

_TRIAL_SAMPLE_SIZES = (40, 100)
_MIN_SAMPLES_PER_STRATUM = 3


def check_plan(plan: Plan) -> None:
    """Raise InputError if a study does not support a custom table's target, or an estimator rejects its parameters.

    Only fits without a result are checked. For each study and model, the smallest built-in data set represents the
    others.
    """
    checked: set[tuple[str, str]] = set()
    for experiment in sorted(plan.experiments, key=lambda item: item.size.n_samples * item.size.n_features):
        fits = experiment.fits
        if not experiment.custom:
            fits = {name: job for name, job in fits.items() if (experiment.study, name) not in checked}
            checked.update((experiment.study, name) for name in fits)
        pending = {name: job.arguments for name, job in fits.items() if not Path(job.output).exists()}
        trials = {name: arguments for name, arguments in pending.items() if "parameters" in arguments["settings"]}
        checks_task = pending and experiment.custom and experiment.settings.supported_tasks
        if (checks_task or trials) and (dataset := _read_dataset(experiment)):
            try:
                experiment.settings.check_task(dataset.task)
            except ValueError as error:
                key = f"custom_datasets.{experiment.dataset}"
                raise InputError(f"Invalid config at {key}: study {experiment.study!r} {error}.") from None
            for name, arguments in trials.items():
                _check_estimator_parameters(experiment, dataset, name, arguments)


def _read_dataset(experiment: Experiment) -> Dataset | None:
    """Return the data set before any derivation, or None if reading it fails. Its job then reports that error."""
    job = experiment.data_job if experiment.data_job.rule == "prepare" else experiment.data_job.dependencies[0]
    try:
        if is_complete_file(Path(job.output)):
            return load_dataset(job.output)
        files = list(map(Path, job.arguments["files"]))
        return resolve_name(job.arguments["reader"])(files, **job.arguments["reader_options"])
    except Exception:
        return None


def _check_estimator_parameters(experiment: Experiment, dataset: Dataset, name: str, arguments: dict[str, Any]) -> None:
    """Fit each combination of the user's parameters once on a subsample, since estimators validate only in `fit`."""

    def find_error(parameters: dict[str, Any], n_samples: int) -> str | None:
        settings = arguments["settings"] | {"parameters": {key: [value] for key, value in parameters.items()}}
        try:
            _run_trial_fit(dataset, name, arguments["options"], settings, n_samples)
        except Exception as error:
            return " ".join(str(error).split()).rstrip(".") or type(error).__name__
        return None

    small_size, large_size = _TRIAL_SAMPLE_SIZES
    for parameters in make_grid(**arguments["settings"]["parameters"]):
        error = find_error(parameters, small_size)
        # An error that changes with the sample size, or also occurs without `parameters`, is due to the subsample.
        if error and error == find_error(parameters, large_size) and not find_error({}, large_size):
            values = ", ".join(f"{key}={value!r}" for key, value in parameters.items())
            key = f"{experiment.study}.{name}"
            raise InputError(f"Invalid config at {key}: fitting {experiment.dataset} with {values} fails: {error}.")


def _run_trial_fit(
    dataset: Dataset, name: str, options: dict[str, Any], settings: dict[str, Any], n_samples: int
) -> None:
    def fit_first_candidate(setup: TuningSetup, **model_settings: Any) -> TunedModel:
        return MODELS[name].fit(replace(setup, folds=(), holdout=None, missing_view_patterns=None), **model_settings)

    strata, cv_groups = dataset.task.get_strata(dataset.labels), np.arange(len(dataset.labels))
    indices = subsample_stratified(strata, cv_groups, n_samples, _MIN_SAMPLES_PER_STRATUM, seed=0)
    with warnings.catch_warnings(action="ignore"):
        NestedCV(**options).fit_model(dataset, cv_groups, indices, fit_first_candidate, settings)

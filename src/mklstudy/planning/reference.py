"""The fits that `comparison.reference_scores` replaces, and the check that their settings are this run's."""

import json
from collections.abc import Iterator
from typing import Any

from mklstudy.config.schema import Config
from mklstudy.errors import InputError
from mklstudy.files import compute_sha256
from mklstudy.planning.data import resolve_config_path
from mklstudy.planning.job import Job, make_job, slugify
from mklstudy.planning.resources import CostEstimate
from mklstudy.reference.records import SHIPPED_PATH, ReferenceScores

STUDY = "comparison"


class Reference:
    """The reference scores of a config that requests them. Raises InputError if their settings differ from it."""

    def __init__(self, config: Config) -> None:
        source = config.reference_source
        self._config = config
        self._path = (resolve_config_path(source) if isinstance(source, str) else SHIPPED_PATH).absolute()
        self._scores, self._file_hash = ReferenceScores.read(self._path), compute_sha256(self._path)
        self._model_settings = config.get_model_settings(STUDY)
        if models := dict.fromkeys(model for name in config.get_datasets(STUDY) for model in self.list_models(name)):
            _check_equal(STUDY, get_reference_options(config), self._scores.options)
        for model in models:
            _check_equal(f"{STUDY}.{model}", self._model_settings[model], self._scores.model_settings[model])

    def list_models(self, dataset: str) -> list[str]:
        """Return the selected built-in models that have a reference result on `dataset`."""
        results = {} if dataset in self._config.custom_datasets else self._scores.results.get(dataset, {})
        return [model for model in self._model_settings if model in results and model not in self._config.custom_models]

    def make_job(self, dataset: str, data_job: Job) -> Job | None:
        """Return the job that provides the results of `list_models(dataset)`, if there are any."""
        if not (models := self.list_models(dataset)):
            return None
        options = self._config.settings[STUDY].get_protocol_options(custom=False)
        arguments = {"data": data_job.output, "name": dataset, "models": models, "options": options}
        title, path = f"Checking the reference scores of {dataset}", f"reference/{slugify(dataset)}.json"
        estimate = CostEstimate(2, data_job.estimate.mem_mb)
        job = make_job("verify_reference", title, path, arguments, [data_job], estimate, extra_hash=self._file_hash)
        job.arguments["reference"] = str(self._path)  # Not in the key: moving the file reruns nothing.
        return job


def get_reference_options(config: Config) -> dict[str, Any]:
    """Return the settings of the comparison that all scores on built-in data sets depend on."""
    settings = config.settings[STUDY]
    return settings.model_dump(include={"rows"}) | settings.get_protocol_options(custom=False)


def _check_equal(key: str, actual: dict[str, Any], expected: dict[str, Any]) -> None:
    if differences := list(_describe_differences(key, actual, expected)):
        raise InputError(
            f"The reference scores do not apply: {'; '.join(differences)}. "
            f"Use their settings, or set {STUDY}.reference_scores to false to fit the baselines."
        )


def _describe_differences(key: str, actual: dict[str, Any], expected: dict[str, Any]) -> Iterator[str]:
    for name in actual | expected:
        if actual.get(name) != expected.get(name):
            yield f"{key}.{name} is {json.dumps(actual.get(name))}, but they have {json.dumps(expected.get(name))}"

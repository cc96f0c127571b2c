from functools import cache
from pkgutil import resolve_name

import pytest

from mklstudy.config.schema import load_config
from mklstudy.datasets.catalog import get_bundled_paths, read_dataset
from mklstudy.evaluation.records import FitRecord
from mklstudy.models.registry import MODELS
from mklstudy.registry import STUDIES
from mklstudy.report.results import ModelResult


@pytest.fixture(scope="session")
def bundled():
    """Return a cached reader of the bundled data sets."""
    return cache(lambda name: read_dataset(name, get_bundled_paths(name)))


@pytest.fixture(scope="session")
def run_protocol(tmp_path_factory):
    """Return a function that evaluates a model with a study's protocol, and reads back the stored `ModelResult`."""
    path = tmp_path_factory.mktemp("fits") / "fit.json"

    def run(study, dataset, model, threads=1, **overrides):
        config = load_config({study: overrides})
        protocol = resolve_name(f"{STUDIES[study].package}.protocol:run")
        options = config.settings[study].get_protocol_options(False)
        splits = protocol(dataset, MODELS[model].fit, config.get_model_settings(study)[model], threads, **options)
        FitRecord(splits=splits).write(path)
        return ModelResult(model, FitRecord.read(path), dataset.task, STUDIES[study].macro_average)

    return run

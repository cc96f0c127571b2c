"""Validation of the config's top-level keys, and of the settings of each study and model."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from inspect import signature
from pkgutil import resolve_name
from typing import Annotated, Any, Self, cast

import yaml
from pydantic import Field, TypeAdapter, ValidationError, model_validator

from mklstudy.config.custom import CustomDataset
from mklstudy.datasets.catalog import CATALOG, SUITES
from mklstudy.errors import InputError
from mklstudy.fields import ListOf, NameFilter, NonEmptyList, StrictModel, check_known_names
from mklstudy.models.custom import FAMILIES, CustomModelSettings
from mklstudy.models.definition import Family, get_supported_tasks
from mklstudy.models.registry import MODELS
from mklstudy.paths import DEFAULT_CONFIG_PATH
from mklstudy.registry import DERIVED_DATASETS, STUDIES
from mklstudy.studies.comparison.settings import ComparisonSettings
from mklstudy.studies.settings import StudySettings

_RESERVED_PARAMETERS = ("kernels", "views", "categorical", "kwargs")  # Estimator parameters that the study sets.
_PARAMETER_GRID = TypeAdapter(dict[str, NonEmptyList[Any]])


class Config(StrictModel):
    """The validated config.

    Attributes:
        settings: The settings of each study, without those of its models.
        model_settings: For each study, the settings of each of its built-in models.
    """

    studies: NameFilter
    datasets: NameFilter
    models: NameFilter
    data_dirs: ListOf[str]
    offline: bool
    require_all_data: bool
    fork_server: bool
    sources: dict[str, ListOf[str]]
    custom_datasets: dict[str, CustomDataset]
    custom_models: dict[Annotated[str, Field(pattern=r"^[A-Za-z]\w{0,39}$")], CustomModelSettings]
    settings: dict[str, StudySettings]
    model_settings: dict[str, dict[str, dict[str, Any]]]

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        built_in_datasets = [*CATALOG, *DERIVED_DATASETS]
        check_known_names(self.studies, STUDIES, "study")
        check_known_names(self.models, [*MODELS, *self.custom_models], "model")
        for name in self.custom_models.keys() & MODELS.keys():
            raise ValueError(f"custom_models.{name} has the name of a built-in model; rename it")
        check_known_names(self.sources, [name for name in CATALOG if not CATALOG[name].bundled], "download")
        for names in (self.datasets, *(settings.datasets for settings in self.settings.values())):
            check_known_names(names, [*SUITES, *built_in_datasets, *self.custom_datasets], "data set")
        for name, custom in self.custom_datasets.items():
            key = f"custom_datasets.{name}"
            if name in built_in_datasets:
                raise ValueError(f"{key} has the name of a built-in data set; rename it")
            for study, settings in self.settings.items():
                if custom.groups and not settings.supports_groups and name in self._list_candidate_datasets(study):
                    raise ValueError(f"{key}.groups is set, but study {study!r} does not support grouped splits")
        if self.studies == [] or not self.get_active_studies():
            studies = "all" if self.studies is None else self.studies
            raise ValueError(f"none of studies={studies} has both one of `datasets` and one of `models`")
        return self

    @model_validator(mode="after")
    def _check_tasks(self) -> Self:
        studies = self.get_active_studies()
        for study in studies:
            supported = self.settings[study].supported_tasks
            for name in self.get_datasets(study) if supported else ():
                if (task_name := _get_task_name(name)) and task_name not in (supported or ()):
                    raise ValueError(f"{study}.datasets has {name}, but that study does not support {task_name}")
        if "comparison" in studies:
            self._check_custom_models_and_focus()
        return self

    def _check_custom_models_and_focus(self) -> None:
        focus, models = self._comparison.focus, self.get_model_settings("comparison")
        if focus is not None:
            if focus not in models and focus in (*self.model_settings["comparison"], *self.custom_models):
                raise ValueError(f"comparison.focus is {focus!r}, but `models` does not select it")
            check_known_names([focus], models, "model for comparison.focus")
        datasets = self.get_datasets("comparison")
        for name in models:
            task_names = self._get_supported_tasks(name)
            is_custom = name in self.custom_models
            # A class without one of scikit-learn's mixins is only assumed to support both of their tasks.
            is_assumed = is_custom and self.custom_models[name].task is None and len(task_names) > 1
            if (name == focus or is_assumed) and not any(self.may_apply(name, dataset) for dataset in datasets):
                advice = f"; if it supports theirs, set custom_models.{name}.task" if is_custom else ""
                raise ValueError(f"{name} is for {' and '.join(task_names)}, and none of `datasets` is{advice}")

    @property
    def _comparison(self) -> ComparisonSettings:
        return cast(ComparisonSettings, self.settings["comparison"])

    @property
    def reference_source(self) -> bool | str:
        """The value of `comparison.reference_scores`: a path, or whether to use the shipped scores."""
        return self._comparison.reference_scores

    @property
    def custom_families(self) -> dict[str, Family]:
        """The `ModelSpec.family` of each custom model."""
        return {name: FAMILIES[settings.family] for name, settings in self.custom_models.items()}

    def _get_supported_tasks(self, model: str) -> tuple[str, ...]:
        custom = self.custom_models.get(model)
        return tuple(custom.get_task_names()) if custom else get_supported_tasks(MODELS[model].fit)

    def may_apply(self, model: str, dataset: str) -> bool:
        """Return whether `model` supports the task of `dataset`. True for a custom data set, which is not read yet."""
        return _get_task_name(dataset) in (None, *self._get_supported_tasks(model))

    def _list_candidate_datasets(self, study: str) -> list[str]:
        custom = [name for name, dataset in self.custom_datasets.items() if study in dataset.studies]
        return list(dict.fromkeys(_expand_suites(self.settings[study].datasets) + custom))

    def get_active_studies(self) -> list[str]:
        """Return the selected studies that have a data set and a model to run, in the order of the report."""
        names = self.studies or (["comparison"] if self.reference_source else STUDIES)
        selected = (study for study in STUDIES if study in names)
        return [study for study in selected if self.get_datasets(study) and self.get_model_settings(study)]

    def list_configured_datasets(self, study: str) -> list[str]:
        """Return the data sets of `study` that `datasets` selects. There, a custom data set hides a suite's name."""
        names, named = self._list_candidate_datasets(study), set(self.datasets or ())
        selected = named.union(_expand_suites(named - self.custom_datasets.keys()))
        return [name for name in names if self.datasets is None or name in selected]

    def get_datasets(self, study: str) -> list[str]:
        """Return the data sets that `study` runs. One without a download URL runs only if `datasets` names it."""
        unobtainable = {name for name, source in CATALOG.items() if source.homepage} - set(self.datasets or ())
        return [name for name in self.list_configured_datasets(study) if name not in unobtainable]

    def get_model_settings(self, study: str) -> dict[str, dict[str, Any]]:
        """Return the settings of each model that `study` runs."""
        filters = [names for names in (self.models, self.settings[study].models) if names is not None]
        custom = self.custom_models if self.settings[study].accepts_estimator_parameters else {}
        models = self.model_settings[study] | {name: settings.get_fit_settings() for name, settings in custom.items()}
        return {name: settings for name, settings in models.items() if all(name in names for names in filters)}

    def to_file_format(self) -> dict[str, Any]:
        """Return the config of the active studies, structured like config/config.yaml."""
        top_level = self.model_dump(exclude={"settings", "model_settings"}, exclude_unset=True)
        names = self.get_active_studies()
        top_level["studies"] = self.studies or names
        studies = {name: self.settings[name].model_dump() | self.model_settings[name] for name in names}
        for section in (top_level, *studies.values()):
            section |= {key: "all" for key in ("datasets", "models") if section[key] is None}
        return top_level | studies


def _expand_suites(names: Iterable[str]) -> list[str]:
    return [dataset for name in names for dataset in SUITES.get(name, [name])]


def _get_task_name(dataset: str) -> str | None:
    """Return the task of a built-in data set, and None for a custom one."""
    source = CATALOG.get(DERIVED_DATASETS.get(dataset, (dataset,))[0])
    return source.task if source else None


def merge_configs(base: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """Merge mappings recursively and replace all other values, as Snakemake does with config files."""
    nested = {key for key, value in overrides.items() if isinstance(value, dict) and isinstance(base.get(key), dict)}
    return base | overrides | {key: merge_configs(base[key], overrides[key]) for key in nested}


def load_config(user_config: dict[str, Any]) -> Config:
    """Merge `user_config` into the defaults and validate the result. Raises InputError for the first invalid key."""
    defaults = yaml.safe_load(DEFAULT_CONFIG_PATH.read_text(encoding="utf-8"))
    config, settings, model_settings = merge_configs(defaults, user_config), {}, {}
    with _config_error_context():
        check_known_names(config, defaults, "key")
        custom_models = list(_check_mapping(config["custom_models"]))
    for study in STUDIES:
        settings[study], model_settings[study] = _load_study(study, config.pop(study), defaults[study], custom_models)
    with _config_error_context():
        return Config.model_validate(config | {"settings": settings, "model_settings": model_settings})


def _load_study(
    study: str, values: Any, defaults: dict[str, Any], custom_models: list[str]
) -> tuple[StudySettings, dict[str, Any]]:
    """Return the validated settings of `study`, and those of each of its models."""
    schema = resolve_name(f"{STUDIES[study].package}.settings:SETTINGS")
    models = [key for key in defaults if key in MODELS]
    with _config_error_context(study):
        check_known_names(_check_mapping(values), [*defaults, *MODELS], "key")
        settings = schema.model_validate({key: value for key, value in values.items() if key not in MODELS})
        check_known_names([key for key in values if key in MODELS], models, "model")
        check_known_names(settings.models, models + custom_models, "model")
    return settings, {name: _load_model(study, name, values[name], defaults[name], schema) for name in models}


def _load_model(study: str, name: str, values: Any, defaults: dict[str, Any], schema: type[StudySettings]) -> Any:
    """Validate a model's options that the study defines, its own settings, and further parameters of its estimator."""
    model, study_keys = MODELS[name], schema.model_options.model_fields
    optional = [key for key in study_keys if key.startswith("max_") or (key == "per_view" and "kernels" in defaults)]
    accepts_parameters = model.estimator and schema.accepts_estimator_parameters
    parameters = signature(model.estimator).parameters if accepts_parameters else {}
    grid_keys = [key for key in parameters if key not in (*defaults, *optional, *_RESERVED_PARAMETERS)]
    with _config_error_context(study, name):
        check_known_names(_check_mapping(values), [*defaults, *optional, *grid_keys], "setting")
        options = schema.model_options.model_validate({key: values[key] for key in values if key in study_keys})
        model_keys = [key for key in values if key not in (*study_keys, *grid_keys)]
        settings = model.settings.model_validate({key: values[key] for key in model_keys})
        grid = _PARAMETER_GRID.validate_python({key: values[key] for key in values if key in grid_keys})
    validated = options.model_dump(exclude_unset=True) | settings.model_dump(exclude_unset=True)
    return validated | ({"parameters": grid} if grid else {})


def _check_mapping(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"expected a mapping of keys to values, got {value!r}")
    return value


@contextmanager
def _config_error_context(*key_path: str) -> Iterator[None]:
    """Convert a ValueError in the block to a one-line InputError that names the key, starting with `key_path`."""
    try:
        yield
    except ValueError as error:
        location, cause = _describe_validation_error(error) if isinstance(error, ValidationError) else ([], str(error))
        where = f" at {'.'.join(keys)}" if (keys := [*key_path, *location]) else ""
        raise InputError(f"Invalid config{where}: {cause}{'' if cause.endswith(('.', '?')) else '.'}") from None


def _describe_validation_error(error: ValidationError) -> tuple[list[str], str]:
    """Return the key path and the cause of the first error, without pydantic's list indices and type names."""
    detail = error.errors()[0]
    keys = [key for key in detail["loc"] if isinstance(key, str) and "[" not in key and "constrained" not in key]
    if detail["type"] == "value_error":
        return keys, str(detail["ctx"]["error"])
    cause = detail["msg"][0].lower() + detail["msg"][1:]
    return keys, cause if detail["type"] == "missing" else f"{cause}, not {detail['input']!r}"

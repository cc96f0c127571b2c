"""The jobs that fit one study's models to one data set."""

from functools import cache, cached_property
from pathlib import Path
from typing import Any

from mklstudy.code_hash import find_module_dependencies
from mklstudy.config.schema import Config
from mklstudy.datasets.catalog import CATALOG
from mklstudy.models.registry import MODELS
from mklstudy.planning.data import estimate_size
from mklstudy.planning.external_code import hash_external_code
from mklstudy.planning.job import Job, make_job, slugify
from mklstudy.planning.reference import Reference
from mklstudy.planning.resources import CostEstimate, estimate_explanation, estimate_fit
from mklstudy.registry import STUDIES
from mklstudy.steps import WARM_UP_FUNCTION

_MAX_BATCHED_SECONDS, _MAX_BATCH_THREADS = 120, 4
_CUSTOM_WARM_UP_FUNCTION = "mklstudy.models.custom:warm_up_preprocessing"


class Experiment:
    """One study on one data set. If `batched`, its short fits run in one job.

    Attributes:
        reference: The job that provides reference scores in place of some fits, if any.
        fits: The job of each other model that may apply to the data set.
    """

    def __init__(
        self, config: Config, study: str, dataset: str, data_job: Job, batched: bool, reference: Reference | None = None
    ) -> None:
        self.study, self.dataset, self.slug, self.data_job = study, dataset, slugify(dataset), data_job
        self.settings, self.custom = config.settings[study], config.custom_datasets.get(dataset)
        self.size = estimate_size(data_job, dataset)
        self.reference = reference.make_job(dataset, data_job) if reference else None
        self._referenced_models = reference.list_models(dataset) if reference else []
        self.fits = {
            name: self._make_fit_job(name, settings)
            for name, settings in config.get_model_settings(study).items()
            if name not in self._referenced_models and config.may_apply(name, dataset) and self._has_views_for(name)
        }
        self._custom_families = {name: family for name, family in config.custom_families.items() if name in self.fits}
        # A custom data set's size is unknown until it is read, and every node must plan the same batch.
        short_fits = [job for job in self.fits.values() if job.estimate.seconds < _MAX_BATCHED_SECONDS]
        self.batched_fits = short_fits if batched and not self.custom else []

    def _has_views_for(self, model: str) -> bool:
        if MODELS[model].needs_derived_view:
            return self.data_job.rule == "derive"
        selects_view = model in MODELS and MODELS[model].family == "single view"
        return not (selects_view and self.dataset in CATALOG and CATALOG[self.dataset].n_views == 1)

    def _make_fit_job(self, name: str, settings: dict[str, Any]) -> Job:
        functions = {"protocol": f"{STUDIES[self.study].package}.protocol:run", "model": MODELS[name].function_path}
        external_hashes = hash_external_code(settings.get("estimator", ""))
        warm_up = [WARM_UP_FUNCTION] if _uses_numba(*functions.values()) else []
        if name not in MODELS and not any(entry.startswith("multikernel=") for entry in external_hashes):
            warm_up = [_CUSTOM_WARM_UP_FUNCTION]  # It need not wait until the solvers are compiled.
        options = self.settings.get_protocol_options(bool(self.custom))
        if self.custom and self.custom.metric and "metric" in options:
            options["metric"] = self.custom.metric
        arguments = {"data": self.data_job.output, "options": options, "settings": settings, **functions}
        study_cost = self.settings.estimate_cost(self.size.n_samples, bool(self.custom))
        job = make_job(
            "fit",
            f"{name} on {self.dataset} ({self.study})",
            f"fits/{self.study}/{self.slug}/{name}.json",
            arguments | {"warm_up": warm_up},
            [self.data_job],
            estimate_fit(self.size, MODELS[name], settings, *study_cost),
            functions=functions.values(),
            extra_hash=external_hashes,
        )
        if self.reference and not Path(job.output).exists():  # Other data or splits are refused before any fit.
            job.dependencies.append(self.reference)
        return _add_compile_dependency(job) if WARM_UP_FUNCTION in warm_up else job

    @cached_property
    def batch(self) -> Job:
        """The job that runs `batched_fits`."""
        jobs, title = self.batched_fits, f"The short fits on {self.dataset} ({self.study})"
        fits = [{"arguments": job.arguments | {"output": job.output}, "log": job.log} for job in jobs]
        arguments, path = {"data": self.data_job.output, "fits": fits}, f"batches/{self.study}/{self.slug}.json"
        dependencies = list(dict.fromkeys(dependency for job in jobs for dependency in job.dependencies))
        seconds, mem_mb = sum(job.estimate.seconds for job in jobs), max(job.estimate.mem_mb for job in jobs)
        estimate = CostEstimate(seconds, mem_mb, _MAX_BATCH_THREADS)
        return make_job("fit_batch", title, path, arguments, dependencies, estimate)

    @property
    def fit_jobs(self) -> list[Job]:
        """The jobs that together write the result of every fit: the batch, if any, and the fits outside it."""
        unbatched = [job for job in self.fits.values() if job not in self.batched_fits]
        return [self.batch, *unbatched] if self.batched_fits else unbatched

    @property
    def result_jobs(self) -> list[Job]:
        """The jobs whose outputs have the scores of every model."""
        return [*self.fit_jobs, *filter(None, [self.reference])]

    @property
    def result_paths(self) -> dict[str, Any]:
        """The keyword arguments of `DatasetResults`, as an item of the report steps' argument `results`."""
        fits = {name: job.output for name, job in self.fits.items()}
        paths: dict[str, Any] = {"name": self.dataset, "slug": self.slug, "data": self.data_job.output, "fits": fits}
        if self.reference:
            paths["references"] = dict.fromkeys(self._referenced_models, self.reference.output)
        return paths | ({"families": self._custom_families} if self._custom_families else {})

    @cached_property
    def refit(self) -> Job:
        """The job that saves the best model."""
        fits = {name: [MODELS[name].function_path, job.output] for name, job in self.fits.items()}
        arguments, jobs = {"data": self.data_job.output, "fits": fits}, self.fits.values()
        estimate = CostEstimate(max(job.estimate.seconds for job in jobs), max(job.estimate.mem_mb for job in jobs))
        title, path = f"The best model for {self.dataset}", f"models/{self.slug}.zip"
        return make_job("refit", title, path, arguments, [self.data_job, *self.fit_jobs], estimate)

    @cached_property
    def explanation(self) -> Job:
        """The job that computes the importance of the views and columns. It does not depend on `fits`."""
        arguments = {"data": self.data_job.output, **self.settings.model_dump(include={"folds", "seed", "alpha"})}
        title, path = f"The views and columns of {self.dataset}", f"explanations/{self.slug}.json"
        job = make_job("explain", title, path, arguments, [self.data_job], estimate_explanation(self.size))
        return _add_compile_dependency(job)


@cache
def _uses_numba(*functions: str) -> bool:
    """Return whether these "module:function" paths import compiled code, apart from the survival task's metrics.

    Every fit imports all tasks, but only the comparison accepts survival targets, and its scaler is compiled too.
    """
    modules = find_module_dependencies(*functions) - find_module_dependencies("mklstudy.tasks")
    return "multikernel._jit" in find_module_dependencies(*(name for name in modules if name.startswith("multikernel")))


def _add_compile_dependency(job: Job) -> Job:
    """Make `job` depend on rule `compile`, unless it has finished: compiling for another job would then rerun it."""
    if not Path(job.output).exists():
        job.dependencies.append(_make_compile_job())
    return job


@cache
def _make_compile_job() -> Job:
    return make_job("compile", "Compiling the solver", "compiled/solver.json", {}, [], CostEstimate(30))

"""All jobs that a config requests, given the downloads that are ready.

Each output's name contains a hash of the job's settings, code, library versions and input names. An outdated result
is therefore never requested.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property
from typing import Any

from mklstudy.code_hash import hash_code
from mklstudy.config.schema import Config
from mklstudy.files import compute_sha256
from mklstudy.models.registry import MODELS
from mklstudy.paths import DEVIATIONS_PATH, SOURCE_ROOT
from mklstudy.planning.data import get_download_source, make_data_job, make_download_job, make_search_job
from mklstudy.planning.experiment import Experiment
from mklstudy.planning.job import Job, make_job, make_key
from mklstudy.planning.reference import STUDY as REFERENCE_STUDY
from mklstudy.planning.reference import Reference
from mklstudy.planning.resources import CostEstimate
from mklstudy.registry import STUDIES
from mklstudy.steps._statuses import is_download_ready, read_status

REPORT_KEY = "report"


class Plan:
    """The jobs of a config. If `batched`, the short fits of each experiment run in one job.

    Attributes:
        downloads: The job of each data set that is not bundled, by its name.
        pending_sources: The keys of `downloads` whose files are not ready.
        search: The job that tries to fetch those; None if there are no `downloads`.
    """

    def __init__(self, config: Config, batched: bool = False) -> None:
        self.config = config
        self.studies = config.get_active_studies()
        pairs = [(study, dataset) for study in self.studies for dataset in config.get_datasets(study)]
        sources = list(dict.fromkeys(filter(None, (get_download_source(dataset) for _, dataset in pairs))))
        self.downloads = {source: make_download_job(config, source) for source in sources}
        self.pending_sources = {source for source in sources if not is_download_ready(source)}
        self.search = make_search_job(config, sources) if sources else None
        reference = Reference(config) if config.reference_source and REFERENCE_STUDY in self.studies else None
        available = (
            Experiment(config, study, dataset, job, batched, reference if study == REFERENCE_STUDY else None)
            for study, dataset in pairs
            if get_download_source(dataset) not in self.pending_sources
            and (job := make_data_job(config, study, dataset))
        )
        self.experiments = [experiment for experiment in available if experiment.fits or experiment.reference]

    def read_missing_statuses(self) -> dict[str, dict[str, Any]]:
        """Return the status of each download that could not be found."""
        statuses = {source: read_status(source) for source in self.downloads}
        return {source: status for source, status in statuses.items() if status.get("state") == "missing"}

    @cached_property
    def total_fit_seconds(self) -> float:
        """The estimated CPU seconds of all fits."""
        return sum(job.estimate.seconds for experiment in self.experiments for job in experiment.fits.values())

    def iter_experiment_jobs(self) -> Iterator[Job]:
        """Yield the fits, panels and findings, each of which depends on only one data set."""
        for experiment in self.experiments:
            yield from experiment.result_jobs
            yield from (jobs[experiment] for jobs in (self.panels, self.findings) if experiment in jobs)

    @cached_property
    def fetch_jobs(self) -> list[Job]:
        """The search, and each download that it did not record as missing."""
        missing = self.read_missing_statuses()
        downloads = [job for source, job in self.downloads.items() if source not in missing]
        return [self.search, *downloads] if self.search else []

    @cached_property
    def panels(self) -> dict[Experiment, Job]:
        """The job that draws the figures of each experiment that has a panel."""
        experiments = (experiment for experiment in self.experiments if STUDIES[experiment.study].has_panels)
        return {experiment: _make_fragment_job("plot", [experiment]) for experiment in experiments}

    @cached_property
    def sections(self) -> dict[str, Job]:
        """The job that writes the section of each study that has data."""
        by_study: dict[str, list[Experiment]] = {}
        for experiment in self.experiments:
            by_study.setdefault(experiment.study, []).append(experiment)
        return {study: _make_fragment_job("summarise", experiments) for study, experiments in by_study.items()}

    @cached_property
    def findings(self) -> dict[Experiment, Job]:
        """The job that writes the findings on each custom table."""
        return {
            experiment: _make_findings_job(experiment)
            for experiment in self.experiments
            if STUDIES[experiment.study].saves_model and experiment.custom and experiment.custom.target
        }

    def collect_fragments(self, get_path: Callable[[Job], str | None]) -> dict[str, Any]:
        """Return the sections, panels and findings for step `render`, except those for which `get_path` is None."""
        panels = [(experiment.study, path) for experiment, job in self.panels.items() if (path := get_path(job))]
        return {
            "sections": {study: path for study, job in self.sections.items() if (path := get_path(job))},
            "panels": {study: [path for name, path in panels if name == study] for study in self.studies},
            "findings": {table.dataset: path for table, job in self.findings.items() if (path := get_path(job))},
        }

    @cached_property
    def report(self) -> Job:
        """The job that renders the report."""
        dependencies = [*self.findings.values(), *self.fetch_jobs, *self.sections.values()]
        dependencies += [*self.panels.values(), *(experiment.refit for experiment in self.findings)]
        job = Job("render", REPORT_KEY, "The report", "results/report.json", dependencies=dependencies)
        edges = {(parent.rule, child.rule) for child in walk_jobs([job]) for parent in child.dependencies}
        contents = {
            "studies": {study: self.config.get_datasets(study) for study in self.studies},
            "configured": {study: self.config.list_configured_datasets(study) for study in self.studies},
            **self.collect_fragments(lambda fragment_job: fragment_job.output),
            "models": {experiment.dataset: [experiment.slug, experiment.refit.output] for experiment in self.findings},
            "descriptions": {experiment.dataset: experiment.data_job.last_output for experiment in self.experiments},
            "statuses": {source: download.output for source, download in self.downloads.items()},
            "edges": sorted(edge for edge in edges if "compile" not in edge),
        }
        job.arguments.update(config=self.config.to_file_format(), contents=contents)
        hashes = hash_code("mklstudy.steps.render"), _hash_report_sources(), compute_sha256(DEVIATIONS_PATH)
        job.arguments["key"] = make_key(job.arguments, hashes)
        return job

    @cached_property
    def jobs(self) -> dict[str, Job]:
        """Every job by its key, including the fits within batches."""
        fits = [job for experiment in self.experiments for job in experiment.fits.values()]
        return {job.key: job for job in walk_jobs([self.report, *fits, *self.downloads.values()])}


def walk_jobs(jobs: Iterable[Job], visited: set[str] | None = None) -> Iterator[Job]:
    """Yield `jobs` and their transitive dependencies in topological order, each once."""
    visited = set() if visited is None else visited
    for job in jobs:
        if job.key not in visited:
            visited.add(job.key)
            yield from walk_jobs(job.dependencies, visited)
            yield job


def _make_fragment_job(rule: str, experiments: list[Experiment]) -> Job:
    """Return the job of rule `plot` or `summarise`, which turns one study's results into a fragment of the report."""
    first, spec = experiments[0], STUDIES[experiments[0].study]
    if rule == "plot":
        title, path = f"The figures of {first.dataset}", f"panels/{first.study}/{first.slug}.zip"
        function = f"{spec.package}.panel:build_panel"
    else:
        title, path = f"The section of {first.study}", f"sections/{first.study}.zip"
        function = f"{spec.package}.section:build_section"
    arguments = {
        "function": function,
        "macro_average": spec.macro_average,
        "settings": first.settings.model_dump(exclude={"datasets", "models"}),
        "results": [experiment.result_paths for experiment in experiments],
    }
    inputs = [job for experiment in experiments for job in (experiment.data_job, *experiment.result_jobs)]
    n_scores = max(experiment.size.n_samples * experiment.size.n_classes for experiment in experiments)
    estimate = CostEstimate(5 + len(experiments), 1000 + n_scores / 1e3)
    return make_job(
        rule, title, path, arguments, inputs, estimate, functions=[function], extra_hash=_hash_report_sources()
    )


def _make_findings_job(experiment: Experiment) -> Job:
    arguments = {
        "settings": experiment.settings.model_dump(include={"alpha", "margin"}),
        "results": [experiment.result_paths],
        "explanation": experiment.explanation.output,
        "model": experiment.refit.output,
    }
    dependencies = [experiment.data_job, *experiment.fit_jobs, experiment.explanation, experiment.refit]
    estimate = CostEstimate(6 + experiment.size.n_features / 5e4, experiment.explanation.estimate.mem_mb)
    title, path = f"The findings on {experiment.dataset}", f"findings/{experiment.slug}.zip"
    return make_job("conclude", title, path, arguments, dependencies, estimate, extra_hash=_hash_report_sources())


@cache
def _hash_report_sources() -> str:
    """Hash what the report uses besides code: templates, published results, and the models' labels and families."""
    paths = (path for kind in ("html", "css", "js", "csv") for path in (SOURCE_ROOT / "mklstudy").rglob(f"*.{kind}"))
    # The numeric fields are cost estimates, which only the scheduler uses.
    specs = [
        (name, [value for value in vars(spec).values() if isinstance(value, str | bool)])
        for name, spec in MODELS.items()
    ]
    return make_key(sorted(map(compute_sha256, paths)), specs)

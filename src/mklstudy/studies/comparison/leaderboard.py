"""The leaderboard of a dataset group: each model's mean score, mean rank, CPU time and test against one model."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mklstudy.models.registry import MODELS
from mklstudy.report.results import DatasetResults, get_shared_label, list_models
from mklstudy.studies.comparison.contrasts import Contrast, Verdict, compute_model_contrasts, estimate_score
from mklstudy.studies.comparison.dataset_groups import DatasetGroup
from mklstudy.studies.comparison.families import AUTO_MKL
from mklstudy.studies.comparison.ranking import Estimate, compute_ranks, estimate_mean
from mklstudy.tasks.metrics import Metric


@dataclass(frozen=True)
class Entry:
    """One model of a leaderboard.

    Attributes:
        datasets: The datasets on which it has a score. All other attributes are computed on these.
        score: Its mean of the tuning metric.
        rank: Its mean rank among itself and the models that have a score on every dataset; 1 is the best.
        cpu_seconds: Its total CPU time, including tuning.
        is_reference: Whether any of that time is from the reference scores, and thus from another machine.
    """

    model: str
    datasets: list[DatasetResults]
    score: Estimate
    rank: Estimate
    cpu_seconds: float
    is_reference: bool


class Standing(NamedTuple):
    """The result of a leaderboard's subject.

    Attributes:
        position: Its 1-based position by mean rank, or None if it lacks a score on some dataset.
        models_by_verdict: The other models, by the verdict of the subject's contrast with each.
    """

    subject: Entry
    position: int | None
    models_by_verdict: dict[Verdict, list[str]]


def compute_mean_score(datasets: list[DatasetResults], model: str, metric: Metric) -> float:
    """Return the mean of `metric` with equal weight on `datasets`, or NaN if `model` lacks it on any of them."""
    scores = [dataset[model].compute_mean(metric.column) if model in dataset else np.nan for dataset in datasets]
    return float(np.mean(scores))


class Leaderboard:
    """The models of `group`. `focus` is the subject of the paired tests; by default, automatic MKL.

    Means over different datasets are not comparable, so only the models that have a score on every dataset are ranked
    against each other.

    Attributes:
        scores: For each model, its mean score on each of `datasets`; NaN where it has none.
        ranked: The models with a score on every dataset, best mean rank first.
        partial: The other models.
    """

    def __init__(self, group: DatasetGroup, focus: str | None = None) -> None:
        self.group, self.subject = group, focus or AUTO_MKL
        scored = (dataset for dataset in group.datasets if self._has_score(dataset))
        self.datasets = sorted(scored, key=lambda dataset: dataset.name)
        all_scores = {
            model: np.array([compute_mean_score([dataset], model, group.metric) for dataset in self.datasets])
            for model in list_models(self.datasets)
        }
        self.scores = {model: scores for model, scores in all_scores.items() if not np.isnan(scores).all()}
        self._complete_models = [model for model, scores in self.scores.items() if not np.isnan(scores).any()]
        entries = [self._make_entry(model) for model in self.scores]
        entries.sort(key=lambda entry: (round(entry.rank.mean, 9), -group.metric.sign * entry.score.mean))
        self.ranked = [entry for entry in entries if entry.model in self._complete_models]
        self.partial = [entry for entry in entries if entry.model not in self._complete_models]

    def _has_score(self, dataset: DatasetResults) -> bool:
        return any(not np.isnan(result.compute_mean(self.group.metric.column)) for result in dataset.values())

    def _make_entry(self, model: str) -> Entry:
        metric, mask = self.group.metric, ~np.isnan(self.scores[model])
        datasets = [dataset for dataset, has_score in zip(self.datasets, mask, strict=True) if has_score]
        results, models = [dataset[model] for dataset in datasets], list(dict.fromkeys([model, *self._complete_models]))
        score = estimate_mean(self.scores[model], metric.bounds)
        return Entry(
            model,
            datasets,
            score=estimate_score(datasets[0], results[0]) if len(self.datasets) == 1 else score,
            rank=estimate_mean(self.rank_models(models)[mask, 0], (1, len(models))),
            cpu_seconds=float(sum(result["cpu_seconds"].sum() for result in results)),
            is_reference=any(result.is_reference for result in results),
        )

    def rank_models(self, models: list[str]) -> np.ndarray:
        """Return the ranks of `models` among themselves, (n_datasets, n_models). NaN where one of them has no score."""
        return compute_ranks(self.group.metric.sign * np.column_stack([self.scores[model] for model in models]))

    def get_label(self, model: str) -> str:
        """Return the name of `model`, which differs from that of every other model."""
        label = get_shared_label(self.datasets, model)
        is_ambiguous = model not in MODELS and any(spec.label == label for spec in MODELS.values())
        return f"{label} (custom)" if is_ambiguous else label

    @cached_property
    def contrasts(self) -> dict[str, Contrast]:
        """The contrast of the subject with each other model, in the leaderboard's order. Empty if it did not run."""
        group = self.group
        if self.subject not in self.scores:
            return {}
        contrasts = compute_model_contrasts(group.datasets, self.subject, group.alpha, group.margin)
        order = dict.fromkeys([*(entry.model for entry in [*self.ranked, *self.partial]), *contrasts])
        return {
            model: contrasts[model] if group.is_complete else Contrast(Verdict.WITHHELD)
            for model in order
            if model in contrasts and contrasts[model].verdict != Verdict.NOT_RUN
        }

    @cached_property
    def standing(self) -> Standing | None:
        """The subject's result, or None if it has no score in this group."""
        subject = next((entry for entry in [*self.ranked, *self.partial] if entry.model == self.subject), None)
        if subject is None:
            return None
        n_ahead = sum(entry.rank.mean < subject.rank.mean - 1e-9 for entry in self.ranked)
        models_by_verdict: dict[Verdict, list[str]] = {}
        for model, contrast in self.contrasts.items():
            models_by_verdict.setdefault(contrast.verdict, []).append(model)
        return Standing(subject, n_ahead + 1 if self.subject in self._complete_models else None, models_by_verdict)

    @property
    def highest_scoring(self) -> Entry:
        """The ranked model with the best mean score. `ranked` must not be empty."""
        return max(self.ranked, key=lambda entry: self.group.metric.sign * entry.score.mean)

    @property
    def best_value(self) -> Entry:
        """The ranked model with the least CPU time among those within the group's `margin` of the best mean score."""
        best_score, margin = self.highest_scoring.score.mean, self.group.margin
        candidates = (entry for entry in self.ranked if round(abs(entry.score.mean - best_score), 12) <= margin)
        return min(candidates, key=lambda entry: entry.cpu_seconds)

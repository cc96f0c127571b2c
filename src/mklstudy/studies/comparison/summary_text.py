"""The sentences that summarize the contrasts between families."""

from collections import Counter, defaultdict
from itertools import product

import numpy as np

from mklstudy.evaluation.statistics import compute_min_datasets
from mklstudy.report.claims import Claim, ClaimOutcome, mark_untested
from mklstudy.report.results import get_shared_label, list_models
from mklstudy.report.tables import format_number
from mklstudy.studies.comparison.categories import HELD_OUT, SURVIVAL, count_suite_datasets
from mklstudy.studies.comparison.contrast_text import capitalize_first, describe_contrast
from mklstudy.studies.comparison.contrasts import Contrast, Verdict
from mklstudy.studies.comparison.dataset_groups import DatasetGroup
from mklstudy.studies.comparison.families import LEARNED_MKL, NON_MKL, SINGLE_VIEW, ModelFamily
from mklstudy.studies.comparison.leaderboard import compute_mean_score

_TESTED_SCOPE = " where this run could test it"
_WITHHELD_HEADLINE = "The answer is withheld, because a result that it needs is missing."


def write_headline(groups: list[DatasetGroup]) -> str:
    """Return the overall conclusion from the primary contrasts: of the held-out groups if tested, else of all."""
    held_out = [group for group in groups if group.is_held_out]
    if any(group.primary_contrast.verdict == Verdict.WITHHELD for group in held_out):
        return _WITHHELD_HEADLINE
    if tested := [group for group in held_out if group.primary_contrast.has_interval]:
        return " ".join(map(_write_held_out_headline, tested))
    return _write_pooled_headline(groups)


def _write_held_out_headline(group: DatasetGroup) -> str:
    relation = {
        Verdict.BETTER: "better than",
        Verdict.WORSE: "worse than",
        Verdict.EQUIVALENT: f"within {group.formatter.format_margin(group.margin)} of",
        Verdict.UNDECIDED: "not measurably better than",
    }[group.primary_contrast.verdict]
    scope = {HELD_OUT: "held-out multi-view data", SURVIVAL: "held-out survival data"}[group.category]
    is_narrow = group.primary_contrast.verdict == Verdict.BETTER and group.primary_contrast.low < group.margin
    caveat = f", but perhaps by less than {group.formatter.format_margin(group.margin)}" if is_narrow else ""
    return f"On {scope}, MKL is {relation} {group.get_family_label(NON_MKL)}{caveat}."


def _write_pooled_headline(groups: list[DatasetGroup]) -> str:
    verdicts = {group.primary_contrast.verdict for group in groups}
    tested_verdicts = {group.primary_contrast.verdict for group in groups if group.primary_contrast.has_interval}
    wins = [group for group in groups if group.primary_contrast.verdict == Verdict.BETTER]
    if Verdict.WITHHELD in verdicts or not groups:
        return _WITHHELD_HEADLINE
    if not tested_verdicts:
        return "This run cannot say whether MKL is better."
    if Verdict.WORSE in tested_verdicts and len(tested_verdicts) > 1:
        if wins:
            return "MKL is better on some of these data, and worse on others."
        return "MKL is worse on some of these data, and measurably better on none."
    if Verdict.UNDECIDED in tested_verdicts and not wins:
        return f"MKL is not measurably better{'' if tested_verdicts == verdicts else _TESTED_SCOPE}."
    if not wins:
        scope = " on these data" if tested_verdicts == verdicts else _TESTED_SCOPE
        return f"MKL is {'worse' if tested_verdicts == {Verdict.WORSE} else 'no better'}{scope}."
    if all(group.has_optimistic_bias for group in wins):
        return "MKL is measurably better on data that it was developed on; this run has no held-out test of that."
    return "MKL is better on these data." if len(wins) == len(groups) else "MKL is better on some of these data."


def summarize_group(group: DatasetGroup, *, is_brief: bool = False) -> str:
    """Describe the contrast with the non-MKL models and, unless `is_brief`, the best single view and any loss."""
    contrast, single_view = group.primary_contrast, group.contrasts.get(SINGLE_VIEW, Contrast(Verdict.NOT_RUN))
    prefix = f"On {group.label}"
    if contrast.verdict == Verdict.WITHHELD:
        return f"{prefix}, the verdict is withheld."
    if contrast.verdict == Verdict.NOT_RUN:
        return (
            f"{prefix}, a verdict needs a learned MKL method and a model that is not MKL, scored in two folds or more."
        )
    sentences = [f"{prefix}, learned MKL {describe_contrast(group, contrast, group.get_family_label(NON_MKL))}."]
    verdicts: set[Verdict] = {contrast.verdict}
    for baseline, other in group.contrasts.items():
        if other.verdict == Verdict.WORSE and baseline not in (NON_MKL, SINGLE_VIEW) and not is_brief:
            sentences.append(
                f"It {describe_contrast(group, other, group.get_family_label(baseline), name_metric=False)}."
            )
    if single_view.has_estimate and not is_brief:
        clause = describe_contrast(group, single_view, group.get_family_label(SINGLE_VIEW), name_metric=False)
        needs_caveat = single_view.verdict == Verdict.BETTER != contrast.verdict
        caveat = ", which shows that combining views helps, not that MKL does it best" if needs_caveat else ""
        sentences.append(f"It {clause}{caveat}.")
        verdicts.add(single_view.verdict)
    if group.has_optimistic_bias and Verdict.BETTER in verdicts:
        sentences.append("Automatic MKL was developed on these data, so that lead is optimistically biased.")
    return " ".join(sentences)


def describe_coverage(group: DatasetGroup) -> str:
    """Say how many datasets of its category a built-in group has, or return "" if it has all."""
    n_expected = count_suite_datasets(group.category)
    if len(group.datasets) >= n_expected:
        return ""
    return f"This run has {len(group.datasets)} of the benchmark's {n_expected} {group.category.plural}."


def describe_too_few_datasets(group: DatasetGroup) -> str:
    """Explain what can be concluded if there are too few datasets for the signed-rank test; otherwise return ""."""
    contrast = next((contrast for contrast in group.contrasts.values() if contrast.verdict == Verdict.TOO_FEW), None)
    if contrast is None:
        return ""
    return (
        f"Wilcoxon's test, with Holm's correction, needs at least {compute_min_datasets(contrast.level)} data sets "
        f"here. With {len(contrast.dataset_differences)}, even a win on every one would not be significant. So these "
        "results cannot show that learned MKL is better, worse or equal on such data in general. They do show which "
        "way each difference points and how large it is, and each data set still has a test of its own."
    )


def describe_significant_datasets(group: DatasetGroup) -> str:
    """Name the datasets with a significant within-dataset contrast. Empty for a group of one dataset."""
    datasets_by_verdict = defaultdict(list)
    for name, contrasts in group.contrasts_by_dataset.items():
        for baseline, contrast in contrasts.items():
            if contrast.has_interval:
                datasets_by_verdict[baseline, contrast.verdict].append(name)
    if group.has_one_dataset or not datasets_by_verdict:
        return ""
    clauses = [
        f"{verdict} than {group.get_family_label(baseline)} on {', '.join(datasets_by_verdict[baseline, verdict])}"
        for baseline, verdict in product(group.contrasts, (Verdict.BETTER, Verdict.WORSE))
        if (baseline, verdict) in datasets_by_verdict
    ]
    if not clauses:
        return "No data set that could be tested by itself shows a difference."
    wins = {name for baseline in group.contrasts for name in datasets_by_verdict.get((baseline, Verdict.BETTER), [])}
    caveats = ["These tests are not corrected for the number of data sets."]
    caveats += ["Automatic MKL was developed on these data."] if wins and group.has_optimistic_bias else []
    caveats += [f"Caveat on {name}: {text}" for name, text in group.caveats.items() if name in wins]
    return f"Taking each data set by itself, learned MKL is {'; '.join(clauses)}. {' '.join(caveats)}"


def describe_representatives(group: DatasetGroup, family: ModelFamily) -> str:
    """List the models that represented `family`, each with its number of outer folds."""
    datasets = [dataset for dataset in group.datasets if family.list_members(dataset)]
    fold_counts = Counter(model for dataset in datasets for model in family.select_representatives(dataset))
    return "; ".join(f"{get_shared_label(datasets, model)} ({count})" for model, count in fold_counts.most_common())


def describe_selection_loss(group: DatasetGroup) -> str:
    """Explain why a family's mean score is worse than that of one of its members, or return "" if none is."""
    metric, clauses = group.metric, []
    for family in (NON_MKL, LEARNED_MKL):
        datasets = [dataset for dataset in group.datasets if family.list_members(dataset)]
        means = {
            model: compute_mean_score(datasets, model, metric) for model in family.list_members(list_models(datasets))
        }
        if not (signed_means := {model: metric.sign * mean for model, mean in means.items() if not np.isnan(mean)}):
            continue
        best, family_mean = (
            max(signed_means, key=signed_means.__getitem__),
            family.compute_mean(datasets, metric.column),
        )
        if signed_means[best] > metric.sign * family_mean and round(means[best], 3) != round(family_mean, 3):
            family_score, best_score = (format_number(mean, ".3f") for mean in (family_mean, means[best]))
            member = f"its member {get_shared_label(datasets, best)} ({best_score})"
            clauses.append(f"{group.get_family_label(family)} ({family_score}) scores worse than {member}")
    if not clauses:
        return ""
    return (
        f"{'. '.join(map(capitalize_first, clauses))}. A family's model is chosen in each fold from the training rows "
        "alone, as a user would have to choose it, and that choice is sometimes wrong. Which member is best on the "
        "test rows is known only afterwards. The leaderboard compares the models one by one."
    )


def evaluate_thesis_claim(group: DatasetGroup) -> Claim:
    """Evaluate the main conclusion of the thesis on a group of built-in datasets."""
    statement, contrast = f"{group.title}: MKL is no better than the other classifiers.", group.primary_contrast
    if contrast.verdict == Verdict.TOO_FEW:
        n_required, n_datasets = compute_min_datasets(contrast.level), len(contrast.dataset_differences)
        return Claim("Thesis", statement, *mark_untested(f"{n_required} data sets, and this run has {n_datasets}"))
    if contrast.verdict == Verdict.TOO_FEW_FOLDS:
        return Claim("Thesis", statement, *mark_untested("more folds"))
    if not contrast.has_interval:
        return Claim("Thesis", statement, *mark_untested("the results of learned MKL and of the other classifiers"))
    outcomes = {Verdict.BETTER: ClaimOutcome.FAILED, Verdict.UNDECIDED: ClaimOutcome.NOT_SHOWN}
    outcome = outcomes.get(contrast.verdict, ClaimOutcome.HELD)
    return Claim("Thesis", statement, outcome, summarize_group(group, is_brief=True))

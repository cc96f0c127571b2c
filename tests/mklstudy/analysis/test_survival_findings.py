"""The findings on a time to an event, against independent estimators and on simulated data."""

import csv
import io
import re

import numpy as np
import pytest
from markupsafe import Markup
from scipy import stats

from mklstudy.analysis import performance as performance_module
from mklstudy.analysis.column_report import ColumnReport
from mklstudy.analysis.explanation import explain_dataset
from mklstudy.analysis.intervals import Jackknife
from mklstudy.analysis.view_report import ViewReport, ViewVerdict
from mklstudy.datasets.dataset import Dataset
from mklstudy.report.fragment import Fragment
from mklstudy.tasks.findings import survival_performance
from mklstudy.tasks.findings.performance import make_performance
from mklstudy.tasks.findings.predictions import make_predictions
from mklstudy.tasks.survival import Survival
from mklstudy.tasks.survival_plots import make_risk_groups
from multikernel.survival import make_survival_target

SCHEMA = {"event": "status", "event_levels": {"Alive": 0, "Dead": 1}}


def simulate_outcomes(risk, rng):
    """Return exponential times with the log hazard `risk`, censored at random and rounded so that some are tied."""
    times, censoring_times = rng.exponential(np.exp(-risk)), rng.exponential(1.5, len(risk))
    return np.column_stack([times <= censoring_times, np.minimum(times, censoring_times).round(2)])


def score_cohort(y, risk, task=None):
    """Return the `Performance` of the exponential survival curves that have the log hazard `risk`."""
    task, indices = task or Survival.from_target(y, 0.5), np.arange(len(y))
    predictions = make_predictions(task, indices, y, risk, np.exp(-np.outer(np.exp(risk), task.prediction_times)))
    return make_performance("years", [predictions], Jackknife(indices, cross_validated=False), SCHEMA)


@pytest.fixture
def cohort():
    rng = np.random.default_rng(0)
    risk = rng.normal(size=600)
    return simulate_outcomes(risk, rng), risk


@pytest.fixture
def build_report(monkeypatch):
    """Return a function from a `Performance` to its fragment and text. Figures are stored without being exported."""
    for module in (performance_module, survival_performance):
        monkeypatch.setattr(module, "export_figure", lambda figure: {"svg": b"", "figure": figure})

    def build(performance):
        fragment = Fragment()
        html = Markup().join([performance.add_figure(fragment, ""), *performance.add_tables(fragment, "")])
        sentences = [
            performance.format_headline("Here"),
            *performance.describe_target(),
            *performance.describe_errors(),
        ]
        text = " ".join([*sentences, performance.describe_samples(None, None), html.striptags()])
        assert not re.search(r"\b(nan|None|inf)\b", text)
        return fragment, text

    return build


def test_calibration_slope_matches_scikit_survival(cohort):
    linear_model, (y, risk) = pytest.importorskip("sksurv.linear_model"), cohort
    expected = linear_model.CoxPHSurvivalAnalysis().fit(risk[:, None], make_survival_target(*y.T)).coef_[0]
    assert score_cohort(y, risk).scores["calibration_slope"].value == pytest.approx(expected, abs=1e-4)


@pytest.mark.filterwarnings("ignore:The confidence interval is undefined")
def test_risk_groups_match_scipy_and_count_samples_at_risk(cohort, build_report):
    (y, risk), (fragment, text) = cohort, build_report(score_cohort(*cohort))
    assert "predicted with a C-index of 0.7" in text and "The event is 'Dead' in the column 'status'" in text
    rows = list(csv.DictReader(io.StringIO(fragment.files["tables/risk_groups.csv"].decode())))
    curve_ax, count_ax = fragment.files["figures/risk_groups.figure"].axes
    curves = [line for line in curve_ax.lines if line.get_label().endswith("risk")]
    for index, group in enumerate(y[np.argsort(risk)].reshape(3, -1, 2)):
        expected = stats.ecdf(stats.CensoredData.right_censored(group[:, 1], group[:, 0] == 0)).sf
        assert float(rows[index]["Observed"]) == pytest.approx(1 - expected.evaluate(0.5))
        greenwood = 1 - expected.confidence_interval().high.evaluate(0.5)
        assert float(rows[index]["Observed low"]) == pytest.approx(greenwood, abs=0.025)
        assert curves[index].get_ydata()[1:] == pytest.approx(expected.evaluate(curves[index].get_xdata()[1:]))
        counts = [int(label.get_text()) for label in count_ax.texts if label.get_position()[1] == index]
        assert counts == [np.sum(group[:, 1] >= tick) for tick in curve_ax.get_xticks()]


@pytest.mark.parametrize(
    ("slope", "offset", "expected"),
    [(1, 0, "not shown to differ"), (2, 0, "too extreme"), (1, 0.7, "were too high overall")],
)
def test_calibration_sentence_names_the_defect(cohort, slope, offset, expected):
    y, risk = cohort
    assert expected in " ".join(score_cohort(y, slope * risk + offset).describe_errors())


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("no events", "could not be tested"),
        ("short follow-up", "No sample was followed up to time 0.5"),
        ("constant risk", "not shown to be predicted better than chance"),
        ("three samples", "too few independent events"),
    ],
)
def test_degenerate_cohort_is_reported_without_undefined_numbers(cohort, build_report, case, expected):
    task, y, risk = Survival.from_target(cohort[0], 0.5), cohort[0][:60], cohort[1][:60]
    y, risk = {
        "no events": (y * [0, 1], risk),
        "short follow-up": (np.where(y[:, 1:] < 0.3, y, [0, 0.3]), risk),
        "constant risk": (y, np.zeros(60)),
        "three samples": (np.array([[1, 0.2], [0, 0.7], [1, 0.4]]), np.array([1.0, -1.0, 0.0])),
    }[case]
    assert expected in build_report(score_cohort(y, risk, task))[1]


def test_risk_groups_keep_ties_together_and_are_halves_with_few_events(cohort):
    y, risk = cohort
    assert [mask.sum() for mask in make_risk_groups(y[:20], risk[:20]).values()] == [10, 10]
    groups = make_risk_groups(y, (np.arange(600) < 50).astype(float))
    assert {name: mask.sum() for name, mask in groups.items()} == {"Low risk": 550, "High risk": 50}


@pytest.mark.slow
@pytest.mark.parametrize("strength", [0.0, 1.0])
def test_explanation_finds_views_and_directions_only_with_signal(strength):
    rng = np.random.default_rng(0)
    X, columns = rng.normal(size=(160, 30)), [f"x{index}" for index in range(30)]
    y = simulate_outcomes(strength * (X[:, 0] - X[:, 1]), rng)
    X[:30, 3:] = np.nan
    views = {"signal": [0, 1, 2], "noise": list(range(3, 30))}
    dataset = Dataset(X, columns, y, [], views=views, task_params=Survival.from_target(y).params)
    explanation = explain_dataset(dataset, folds=3, seed=0, alpha=0.05)
    report, fragment = ViewReport(dataset, explanation, 0.01), Fragment()
    assert {view.name: report.classify_view(view) for view in report.views} == {
        "signal": ViewVerdict.COMPLEMENTARY if strength else ViewVerdict.UNINFORMATIVE,
        "noise": ViewVerdict.UNINFORMATIVE,
    }
    assert explanation.missingness.score.low < 0.5 and "gives a C-index of" in report.describe_missingness()
    ColumnReport(dataset, explanation.columns).add_table(fragment, "")
    rows = csv.DictReader(io.StringIO(fragment.files["tables/columns.csv"].decode()))
    expected = {"x0": "higher value, higher risk", "x1": "higher value, lower risk"} if strength else {}
    assert {row["column"]: row["direction"] for row in rows if row["stable"] == "yes"} == expected

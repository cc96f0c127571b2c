"""The decision curve, against a direct count."""

import io
import re

import numpy as np
import pandas as pd
import pytest

from mklstudy.report.fragment import Fragment
from mklstudy.tasks import get_task
from mklstudy.tasks.findings import decision_curve
from mklstudy.tasks.findings.predictions import make_predictions


def count_net_benefit(y_true, is_treated, threshold):
    gains = [1 if event else -threshold / (1 - threshold) for event in y_true[is_treated]]
    return sum(gains) / len(y_true)


def test_decision_curve_matches_direct_count_averaged_over_repeats(monkeypatch):
    monkeypatch.setattr(decision_curve, "export_figure", lambda figure: {"svg": b"", "figure": figure})
    rng, task, fragment = np.random.default_rng(0), get_task(["no", "yes"]), Fragment()
    y_true = (rng.random(80) < 0.3).astype(int)
    # Rounding makes probabilities equal to thresholds.
    probabilities = [(0.3 * y_true + 0.7 * rng.random(80)).round(1) for _ in range(2)]
    repeats = [make_predictions(task, np.arange(80), y_true, y_prob > 0.5, y_prob) for y_prob in probabilities]
    html = decision_curve.add_decision_curve(fragment, "", repeats)
    table = pd.read_csv(io.BytesIO(fragment.files["tables/decision_curve.csv"]))
    assert len(table) == 99
    for threshold, model, treat_all, treat_none in table.to_numpy():
        expected = [count_net_benefit(y_true, y_prob >= threshold, threshold) for y_prob in probabilities]
        assert model == pytest.approx(np.mean(expected))
        assert treat_all == pytest.approx(count_net_benefit(y_true, np.ones(80, bool), threshold)) and treat_none == 0
    start, stop = (int(percentage) for percentage in re.search(r"from (\d+)% to (\d+)%", html).groups())
    is_useful = table["Model"] > table[["Treat all", "Treat none"]].max(axis=1) + 1e-9
    assert is_useful[start - 1 : stop].all() and not is_useful.get(start - 2) and not is_useful.get(stop)
    lines = fragment.files["figures/decision_curve.figure"].axes[0].lines
    assert [line.get_label() for line in lines] == list(table)[1:]
    np.testing.assert_allclose([line.get_ydata() for line in lines], table.iloc[:, 1:].T)

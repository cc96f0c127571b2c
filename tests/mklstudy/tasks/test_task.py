import subprocess
import sys

import numpy as np
import pytest

from mklstudy.tasks import get_task
from mklstudy.tasks.base import NotApplicableError
from mklstudy.tasks.metrics import METRICS, list_tuning_metrics

TARGETS = {("a", "b"): np.arange(60) % 2, ("a", "b", "c"): np.arange(60) % 3, (): np.linspace(0, 1, 60)}


@pytest.mark.parametrize("classes", TARGETS)
def test_tuning_scores_match_registry_columns_and_signs(classes):
    task, y = get_task(classes), TARGETS[classes]
    assert task.tuning_metrics == list_tuning_metrics(task.name)
    outputs = np.random.default_rng(0).normal(size=(1, len(y), task.n_outputs))
    prediction = task.calibrator_class.fit(outputs, y, task.tuning_metrics[0]).predict(outputs)
    stored = task.serialize_prediction(prediction)
    columns = task.compute_metrics(y, stored["y_pred"], stored.get("y_score"), calibrated=True, macro=True)
    for metric in map(METRICS.get, task.tuning_metrics):
        assert task.compute_score(metric.name, y, prediction) == pytest.approx(metric.sign * columns[metric.column])


def test_select_raises_for_missing_option():
    with pytest.raises(NotApplicableError, match="classification only"):
        get_task([]).select(classification=1)


def test_metric_registry_does_not_import_numpy():
    code = "import sys, mklstudy.tasks.metrics; assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)

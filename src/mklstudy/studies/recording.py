"""Timing a model on one split, and building its `SplitRecord`."""

import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn import config_context

from mklstudy.evaluation.records import SplitRecord
from mklstudy.models.training import TunedModel

_MAX_WARNINGS = 5


class SizeLimitExceededError(Exception):
    """The data set exceeds a size limit of the model. The message names the limit."""


@contextmanager
def record_timing() -> Iterator[dict[str, Any]]:
    """Yield a dict that receives the block's `cpu_seconds`, `wall_seconds` and `warnings` on exit."""
    timing: dict[str, Any] = {}
    with warnings.catch_warnings(record=True) as caught, config_context(skip_parameter_validation=True):
        warnings.simplefilter("always")
        warnings.simplefilter("ignore", DeprecationWarning)
        cpu_start, wall_start = time.process_time(), time.perf_counter()
        yield timing
        timing.update(cpu_seconds=time.process_time() - cpu_start, wall_seconds=time.perf_counter() - wall_start)
    timing["warnings"] = list(dict.fromkeys(str(warning.message) for warning in caught))[:_MAX_WARNINGS]


def make_split_record(name: str, tuned: TunedModel, timing: dict[str, Any], **fields: Any) -> SplitRecord:
    """Build the record of split `name`. `fields` supply the remaining fields, and override those of `tuned`."""
    learners, search_result = tuned.predictor.base_learners, tuned.search_result
    model_fields: dict[str, Any] = {
        "n_features": getattr(learners[0].estimator, "n_features_in_", None) if len(learners) == 1 else None,
        "best_params": search_result.best_params,
        "inner_score": search_result.best_score,
        "n_tuning_fits": search_result.n_fits,
    }
    return SplitRecord(name=name, **model_fields | tuned.details | timing | fields)


def predict_raw(tuned: TunedModel, X: np.ndarray) -> dict[str, Any]:
    """Return the `y_pred` and `y_score` of a `SplitRecord` from an uncalibrated classifier."""
    model = tuned.estimator
    y_score = model.decision_function(X) if hasattr(model, "decision_function") else model.predict_proba(X)
    if y_score.ndim == 1:
        return {"y_pred": (y_score > 0).astype(int), "y_score": y_score}
    return {"y_pred": y_score.argmax(axis=1), "y_score": y_score[:, 1] if y_score.shape[1] == 2 else y_score}

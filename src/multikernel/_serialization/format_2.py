"""Migration of the automatic estimators from format 2 to format 3.

Format 2 stored a blend of up to three processes. Each becomes a base model, and the blend and its calibration become
the stack. The migration works on serialized dicts, so it does not depend on today's classes.
"""

from typing import Any

import numpy as np
from scipy import linalg

from multikernel._serialization.registry import KIND

_State = dict[str, Any]

# By metric: the index of its scale, and the indices of its linear, wide and narrow kernels among the five stored ones.
_FAMILIES: dict[str, tuple[int, list[int | None]]] = {"sqeuclidean": (0, [0, 1, 2]), "cityblock": (1, [None, 3, 4])}


def migrate_format_2(state: _State) -> _State:
    """Return an estimator's state in format 3. Only the automatic estimators differ."""
    attributes = dict(state["attributes"])
    old = attributes.get("_model")
    if not isinstance(old, dict) or old.get(KIND) != "automatic model":
        return state
    n_processes = len(old["processes"])
    weights = np.array([1.0] if n_processes == 1 else [0.5] + [0.5 / (n_processes - 1)] * (n_processes - 1))
    if "_slope" in attributes:
        biases = attributes.pop("_biases")
        mixing = attributes.pop("_slope") * linalg.helmert(len(biases))
    else:
        mixing, biases = np.eye(1), np.zeros(1)
        mean, std = attributes.pop("_centre"), attributes.pop("_spread")
        attributes["_target_transform"] = {KIND: "target transform", "mean": mean, "std": std}
        attributes["_intervals"] = _convert_intervals(old, attributes.pop("_scores"), attributes.pop("_score_weights"))
    attributes["_model"] = {
        KIND: "stacked model",
        "view_transform": old["reader"],
        "training_views": old["training"],
        "n_training_samples": len(old["noise"]["weights"]),
        "base_models": [
            [
                {
                    KIND: "mean function",
                    "kernel": _convert_kernel(item),
                    "coef": item["coef"],
                    "intercept": item["intercept"],
                }
            ]
            for item in old["processes"]
        ],
        "stack": {KIND: "stack", "link": None, "weights": weights, "mixing": mixing, "biases": biases},
        "joint_kernel": _convert_kernel(old["processes"][0]),
        "zero_weight_views": old["unweighted"],
        "sample_indices": old["places"],
    }
    return state | {"attributes": attributes}


def _convert_kernel(process: _State) -> list[_State]:
    """Return the kernel families of a process. A stored linear kernel is x · z, which is half of today's."""
    views, joint_weights = process["kernel"]["views"], process["kernel"]["joined"]
    families = []
    for metric, (scale_index, kernel_indices) in _FAMILIES.items():
        distances, weights = [], []
        for index, (view, feature_map) in enumerate(zip(views, process["metrics"], strict=True)):
            if view["scales"] is not None and scale_index < len(view["scales"]):
                scale = float(view["scales"][scale_index])
                term_weights = [term[-1] for term in view["kernels"]["terms"]]
                term_weights[0] = term_weights[0] / (2 * scale) if scale else 0.0
                distances.append(_make_distance(index, metric, feature_map, scale))
                weights.append(_select_weights(term_weights, kernel_indices))
        families.append((distances, weights, _select_weights(joint_weights, kernel_indices)))
    distances = [
        _make_distance(i, view["kernels"], None, 1.0) for i, view in enumerate(views) if view["scales"] is None
    ]
    families.append((distances, [[0.5, 0.0, 0.0]] * len(distances), [0.0] * 3))
    return [
        {KIND: "kernel family", "distances": distances, "weights": np.array(weights), "joint_weights": np.array(joint)}
        for distances, weights, joint in families
        if distances
    ]


def _select_weights(weights: Any, indices: list[int | None]) -> list[float]:
    return [float(weights[index]) if index is not None and index < len(weights) else 0.0 for index in indices]


def _make_distance(view_index: int, metric: Any, feature_map: _State | None, scale: float) -> _State:
    return {
        KIND: "view distance",
        "view_index": view_index,
        "metric": metric,
        "feature_map": feature_map,
        "scale": scale,
    }


def _convert_intervals(model: _State, scores: np.ndarray, weights: np.ndarray) -> _State:
    """Return intervals that are centered on the first process, and whose width depends only on its variance."""
    noise, n_learning = model["noise"], model["learning_rows"]
    no_features = {name: np.empty(0) for name in ("importances", "lower", "upper", "inverse_variances")}
    return {
        KIND: "interval model",
        "center_weights": np.eye(len(model["processes"]))[0],
        "process_variance": {
            KIND: "process variance",
            "noise": {
                KIND: "noise variances",
                "variance": noise["variance"],
                "group_variance": noise["group_variance"],
            },
            "weights": noise["weights"][:n_learning],
            "groups": None if noise["groups"] is None else noise["groups"][:n_learning],
        },
        "max_incomplete_variance": np.inf,
        "feature_ranges": {KIND: "feature ranges", "columns": np.empty(0, int), **no_features},
        "knots": np.zeros(1),
        "variance_factors": np.ones(1),
        "errors": scores,
        "input_errors": np.zeros_like(scores),
        "gaussian_weight": 0.0,
        "weights": weights,
    }

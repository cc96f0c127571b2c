"""Migration from format 1, which pickled the library's private objects directly, to format 2.

The old objects are loaded as `LegacyObject` and converted to dicts, so this module does not depend on the current
classes. The attribute names of the old objects and the keys of the dicts are fixed by the two formats.
"""

from collections.abc import Container
from typing import Any

import numpy as np
from scipy import sparse

from multikernel._serialization.registry import KIND

_TERM_KINDS = ("identity", "polynomial", "gaussian")


class LegacyObject:
    """A container for the attributes of a private object of format 1."""


# The private classes of format 1, which are loaded as LegacyObject.
REMOVED_CLASSES = {
    ("multikernel.bases", "Function"),
    ("multikernel.bases", "InnerProduct"),
    ("multikernel.expansion", "Expansion"),
    ("multikernel.expansion", "_Bundle"),
    ("multikernel.gating", "FeatureSpace"),
    ("multikernel.gating", "FittedGate"),
    ("multikernel.gating", "Standardised"),
    ("multikernel.kernelset", "KernelSet"),
    ("multikernel.kernelset", "Points"),
    ("multikernel.kernelset", "PrecomputedSet"),
}
# The public classes that format 1 stored under another module, and their current module.
MOVED_CLASSES = {
    ("multikernel.localized", "LocalizedMKLClassifier"): "multikernel",
    ("multikernel.localized", "LocalizedMKLOneClass"): "multikernel",
    ("multikernel.localized", "LocalizedMKLRegressor"): "multikernel",
    ("multikernel.mkl", "MKLClassifier"): "multikernel",
    ("multikernel.mkl", "MKLRegressor"): "multikernel",
    ("multikernel.weighting.alignment", "Alignment"): "multikernel.weighting",
    ("multikernel.weighting.easymkl", "EasyMKL"): "multikernel.weighting",
    ("multikernel.weighting.fixed", "BestSingle"): "multikernel.weighting",
    ("multikernel.weighting.fixed", "Uniform"): "multikernel.weighting",
    ("multikernel.weighting.genetic", "Genetic"): "multikernel.weighting",
    ("multikernel.weighting.lpnorm", "LpNorm"): "multikernel.weighting",
}


def migrate_format_1(state: dict[str, Any], parameter_names: Container[str]) -> dict[str, Any]:
    """Convert an estimator's state from format 1 to format 2."""
    parameters = {name: value for name, value in state.items() if name in parameter_names}
    attributes = {name: value for name, value in state.items() if name not in parameter_names}
    if "normalize_y" in parameter_names:
        parameters["normalize_y"] = False
    if "expansion_" in attributes:
        attributes["expansion_"] = _migrate_decision_function(attributes["expansion_"], attributes["n_features_in_"])
        attributes["_object_columns"] = np.empty(0, dtype=int)
        attributes["low_rank_"] = parameters.get("rank") is not None
    return {"parameters": parameters, "attributes": attributes}


def _migrate_decision_function(old: Any, n_features: int) -> dict[str, Any]:
    """Merge the blocks of support vectors, and factor the kernel weights or gate values out of their coefficients."""
    sizes = [block.coef.shape[-2] for block in old.bundles]
    old_coef = np.zeros((len(old.kernels.which) if old.by_kernel else 1, sum(sizes), len(old.intercept)))
    for block, stop, size in zip(old.bundles, np.cumsum(sizes), sizes, strict=True):
        old_coef[:, stop - size : stop, block.outputs] = block.coef
    coef, support_gates = old_coef.sum(axis=0).T, []
    if old.gates:
        coef = np.where(old_coef.any(axis=0), 1.0, 0.0).T
        support_gates = [old_coef[:, output_coef != 0, output] for output, output_coef in enumerate(coef)]
    elif old.by_kernel:
        coef = coef / old.weights.sum(axis=1, keepdims=True)
    sample_blocks = [block.points for block in old.bundles]
    if _is_precomputed(old.kernels):  # The support vectors are then indices of training samples.
        support: Any = np.concatenate([np.empty(0, dtype=int), *(samples.views[0] for samples in sample_blocks)])
    else:
        support = _migrate_samples(old.kernels, sample_blocks, n_features)
    return {
        KIND: "expansion",
        "kernels": _migrate_kernel_set(old.kernels),
        "weights": old.weights,
        "squared": old.squared,
        "rows": support,
        "labels": np.repeat(np.arange(len(sizes)), sizes),
        "coef": coef,
        "intercept": old.intercept,
        "gates": [_migrate_gate(gate, n_features) for gate in old.gates],
        "support_gates": support_gates,
    }


def _is_precomputed(kernels: Any) -> bool:
    return not isinstance(kernels.bases[0], LegacyObject)


def _migrate_kernel_set(old: Any) -> dict[str, Any]:
    is_precomputed = _is_precomputed(old)
    return {
        KIND: "stacked kernel set" if is_precomputed else "kernel set",
        "bases": old.bases if is_precomputed else [_migrate_pairwise_function(function) for function in old.bases],
        "terms": [(index, _TERM_KINDS[kind], *parameters) for index, kind, *parameters in old.terms.tolist()],
        "which": old.which,
        "cosine": old.cosine,
    }


def _migrate_pairwise_function(old: Any) -> dict[str, Any]:
    if hasattr(old, "function"):
        return {KIND: "function", "columns": old.columns, "function": old.function}
    return {KIND: "inner product", "columns": old.columns, "shift": old.shift, "always_dense": old.shift is not None}


def _migrate_samples(kernels: Any, sample_blocks: list[Any], n_features: int) -> dict[str, Any]:
    """Reconstruct the samples from the shifted copy of its columns that each pairwise function stored."""
    all_columns = np.concatenate([function.columns for function in kernels.bases])
    columns, unique_indices = np.unique(all_columns, return_index=True)
    shifts = [getattr(function, "shift", None) for function in kernels.bases]
    blocks = [
        [view if shift is None else view + shift for view, shift in zip(samples.views, shifts, strict=True)]
        for samples in sample_blocks
    ]
    if any(sparse.issparse(view) for views in blocks for view in views):
        values = sparse.block_array([[sparse.csr_array(view) for view in views] for views in blocks], format="csr")
        values = values[:, unique_indices]
    else:
        values = np.block(blocks).take(unique_indices, axis=1) if blocks else np.empty((0, len(columns)))
    return {KIND: "kept rows", "width": n_features, "columns": columns, "numbers": values, "objects": {}}


def _migrate_gate(old: Any, n_features: int) -> dict[str, Any]:
    old_map = old.encode
    if hasattr(old_map, "landmarks"):
        feature_map = {
            KIND: "feature space",
            "kernel": _migrate_kernel_set(old_map.kernel),
            "landmarks": _migrate_samples(old_map.kernel, [old_map.landmarks], n_features),
            "whitening": old_map.whitening,
            "mean": old_map.mean,
        }
    else:
        feature_map = {KIND: "standardised", "columns": old_map.columns, "mean": old_map.mean, "scale": old_map.scale}
    return {KIND: "fitted gate", "gating": old.gating, "encode": feature_map, "parameters": old.parameters}

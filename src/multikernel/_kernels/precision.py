"""Selection of the views to round to single precision, and an estimate of the resulting error."""

from dataclasses import replace

import numpy as np

from multikernel._kernels.blocks import GAUSSIAN
from multikernel._kernels.float32 import Float32View
from multikernel._kernels.kernel_set import KernelSet, PreparedSamples
from multikernel._kernels.pairwise import InnerProduct
from multikernel._kernels.table import densify

_MIN_FEATURES = 256  # With fewer features, the inner products do not dominate the time.
_RELATIVE_ERROR = 1e-7  # The error of a float32 inner product, relative to ‖x‖ ‖z‖.
_MIN_SQUARED_NORM, _MAX_SQUARED_NORM = 1e-20, 1e20  # Outside this range, float32 underflows or overflows.

ViewCenters = dict[int, np.ndarray]


def compute_wide_view_centers(kernels: KernelSet, samples: PreparedSamples) -> ViewCenters:
    """Return the mean of each dense inner-product view with at least _MIN_FEATURES features, by function index."""
    return {
        index: np.full(len(view), 1 / len(view)) @ view
        for index, (function, view) in enumerate(zip(kernels.pairwise_functions, samples.views, strict=False))
        if isinstance(function, InnerProduct) and isinstance(view, np.ndarray)
        if len(view) and view.shape[1] >= _MIN_FEATURES
    }


def to_float32(samples: PreparedSamples, centers: ViewCenters) -> PreparedSamples:
    """Return `samples` with each view that has an entry in `centers` converted to single precision."""
    rounded = {index: Float32View.from_view(densify(samples.views[index]), centers[index]) for index in centers}
    return replace(samples, views=[rounded.get(index, view) for index, view in enumerate(samples.views)])


def estimate_rounding_errors(kernels: KernelSet, samples: PreparedSamples, centers: ViewCenters) -> np.ndarray:
    """Estimate the error that `to_float32` causes in one value of each kernel; the result has shape (n_kernels,).

    The errors of different values are nearly independent, so the error of a decision value is about ‖β‖₂ times the
    weighted sum of these estimates, where β is the vector of dual coefficients.
    """
    errors = np.zeros(len(kernels.terms))
    for index, center in centers.items():
        norms = samples.norms[index]
        centered_norms = np.maximum(norms - 2 * (samples.views[index] @ center) + center @ center, 0.0)
        if kernels.cosine or not _MIN_SQUARED_NORM < centered_norms.max() < _MAX_SQUARED_NORM:
            return np.full(len(kernels), np.finfo(np.float32).max)
        mask = kernels.terms["base"] == index
        terms = kernels.terms[mask]
        max_argument = terms["gamma"] * norms.max() + np.abs(terms["coef0"])
        slopes = np.where(terms["kind"] == GAUSSIAN, 2.0, terms["degree"] * max_argument ** (terms["degree"] - 1))
        product_error = _RELATIVE_ERROR * np.sqrt(centered_norms.mean() * centered_norms.max())
        errors[mask] = product_error * terms["weight"] * terms["gamma"] * slopes
    return errors[kernels.term_indices]

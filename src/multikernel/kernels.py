"""Kernels on selected columns of X, and kernel banks.

Every kernel takes `columns`: None for all columns, or indices, names, slices, glob patterns, compiled regular
expressions or a boolean mask. `view` is the key under which its weight is summed in `view_weights_`; by default,
kernels on the same columns form one view.
"""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from typing import Any, ClassVar, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils import check_array

from multikernel._kernels.blocks import GAUSSIAN, IDENTITY, POLYNOMIAL, Formula
from multikernel._kernels.distances import PairwiseDistance, resolve_metric
from multikernel._kernels.lookup import MatrixLookup
from multikernel._kernels.pairwise import PairwiseFunction, TanimotoRatio, UserFunction
from multikernel._kernels.spectrum import SubstringProduct
from multikernel._kernels.table import densify
from multikernel._kernels.view_statistics import ViewStatistics
from multikernel._validation.parameters import check_integer, check_number

InputType = Literal["numbers", "labels", "anything"]
ResolvedKernel = tuple[PairwiseFunction, Formula]


class Kernel(BaseEstimator):
    """Base class of all kernels. A user-defined subclass implements `__call__(A, B)`, like the function of `Custom`."""

    columns: Any = None
    view: str | None = None
    repair: str | None = None
    _input_type: ClassVar[InputType] = "numbers"

    def __init__(self, *, columns: Any = None, view: str | None = None) -> None:
        self.columns = columns
        self.view = view

    @property
    def input_type(self) -> InputType:
        """The required content of the columns. Labels are strings or identifiers, and are never cast to float."""
        return "anything" if callable(self) else self._input_type

    def resolve_parameters(self, view: ViewStatistics) -> ResolvedKernel:
        """Validate the parameters and compute their data-dependent defaults from the training samples in `view`.

        Return a pairwise function, and the formula that maps its values to kernel values.
        """
        if callable(self):
            function: Any = copy(self)
            return view.get_function(id(self), lambda: UserFunction(view.columns, function)), Formula(IDENTITY)
        return self._resolve_parameters(view)

    def _resolve_parameters(self, view: ViewStatistics) -> ResolvedKernel:
        raise ValueError(
            f"{type(self).__name__} does not implement a kernel function. Define __call__(self, A, B), "
            "which returns the kernel matrix of shape (len(A), len(B))."
        )


class Linear(Kernel):
    """k(x, z) = x · z. With normalize="variance", the columns are centered first."""

    def _resolve_parameters(self, view: ViewStatistics) -> ResolvedKernel:
        return view.get_inner_product(view.center), Formula(IDENTITY)


class Polynomial(Kernel):
    """k(x, z) = (gamma · x · z + coef0) ^ degree; by default gamma is 1 / the mean of ‖x‖².

    With normalize="variance" and the default gamma, the columns are centered first.
    """

    def __init__(
        self,
        degree: int = 2,
        *,
        gamma: float | None = None,
        coef0: float = 1.0,
        columns: Any = None,
        view: str | None = None,
    ) -> None:
        super().__init__(columns=columns, view=view)
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0

    def _resolve_parameters(self, view: ViewStatistics) -> ResolvedKernel:
        center = view.center and self.gamma is None
        degree = check_integer("degree", self.degree)
        gamma = _resolve_gamma(self.gamma, lambda: view.moments.variance if center else view.moments.mean_square)
        formula = Formula(POLYNOMIAL, degree, gamma, check_number("coef0", self.coef0, -np.inf))
        return view.get_inner_product(center), Formula(IDENTITY) if formula == Formula(POLYNOMIAL) else formula


class _ExponentialKernel(Kernel):
    """A kernel that decays exponentially with a distance."""

    def __init__(
        self, gamma: float | None = None, *, width: float = 1.0, columns: Any = None, view: str | None = None
    ) -> None:
        super().__init__(columns=columns, view=view)
        self.gamma = gamma
        self.width = width

    def _resolve_distance(self, view: ViewStatistics, distance: PairwiseFunction) -> ResolvedKernel:
        gamma = _resolve_gamma(self.gamma, lambda: view.compute_mean_distance(distance))
        return distance, Formula(GAUSSIAN, gamma=gamma / check_number("width", self.width, 0, exclude_min=True))

    def _resolve_metric(self, view: ViewStatistics, metric: Any) -> ResolvedKernel:
        key = ("distance", metric if isinstance(metric, str) else id(metric))
        distance = view.get_function(key, lambda: PairwiseDistance(view.columns, *resolve_metric(metric, view)))
        return self._resolve_distance(view, distance)


class RBF(_ExponentialKernel):
    """k(x, z) = exp(−gamma ‖x − z‖² / width²); by default gamma is 1 / the sum of the columns' variances."""

    def _resolve_parameters(self, view: ViewStatistics) -> ResolvedKernel:
        gamma = _resolve_gamma(self.gamma, lambda: view.moments.variance)
        gamma /= check_number("width", self.width, 0, exclude_min=True) ** 2
        return view.get_inner_product(view.center or view.moments.has_large_mean), Formula(GAUSSIAN, gamma=gamma)


class Laplacian(_ExponentialKernel):
    """k(x, z) = exp(−gamma ‖x − z‖₁ / width); by default gamma is 1 / the mean distance between training samples."""

    def _resolve_parameters(self, view: ViewStatistics) -> ResolvedKernel:
        return self._resolve_metric(view, "cityblock")


class ChiSquare(_ExponentialKernel):
    """k(x, z) = exp(−gamma Σₖ (xₖ − zₖ)² / (xₖ + zₖ) / width), for counts and histograms.

    By default gamma is 1 / the mean of that sum over pairs of training samples.
    """

    def _resolve_parameters(self, view: ViewStatistics) -> ResolvedKernel:
        return self._resolve_metric(view, "chisquare")


class Distance(_ExponentialKernel):
    """k(x, z) = exp(−gamma · d(x, z) / width); by default gamma is 1 / the mean distance between training samples.

    Parameters
    ----------
    metric : str or callable
        A metric of SciPy's `cdist`, such as "braycurtis" or "jaccard", or a function of two samples.
    repair : {"clip", "flip", None}
        For an indefinite kernel, "clip" sets the negative eigenvalues to zero and "flip" changes their sign.
    """

    def __init__(
        self,
        metric: str | Callable[[Any, Any], float] = "euclidean",
        *,
        gamma: float | None = None,
        width: float = 1.0,
        repair: str | None = None,
        columns: Any = None,
        view: str | None = None,
    ) -> None:
        super().__init__(gamma, width=width, columns=columns, view=view)
        self.metric = metric
        self.repair = repair

    @property
    def input_type(self) -> InputType:
        return "anything" if callable(self.metric) else super().input_type

    def _resolve_parameters(self, view: ViewStatistics) -> ResolvedKernel:
        return self._resolve_metric(view, self.metric)


class Tanimoto(Kernel):
    """k(x, z) = x · z / (‖x‖² + ‖z‖² − x · z), which is the Jaccard index for binary fingerprints."""

    def _resolve_parameters(self, view: ViewStatistics) -> ResolvedKernel:
        return view.get_function("tanimoto", lambda: TanimotoRatio(view.columns)), Formula(IDENTITY)


class Spectrum(Kernel):
    """k(x, z) = Σₛ count(s in x) · count(s in z), over all substrings s of k characters, on one column of strings."""

    _input_type = "labels"

    def __init__(self, k: int = 3, *, columns: Any = None, view: str | None = None) -> None:
        super().__init__(columns=columns, view=view)
        self.k = k

    def _resolve_parameters(self, view: ViewStatistics) -> ResolvedKernel:
        k = check_integer("k", self.k)
        _check_single_column(view, "Spectrum", "strings")
        if all(isinstance(text, str) and len(text) < k for text in densify(view.values).flat):
            raise ValueError(f"Spectrum(k={k}) has no substrings to count: every string is shorter than k.")
        return view.get_function(("spectrum", k), lambda: SubstringProduct(view.columns, k)), Formula(IDENTITY)


class Custom(Kernel):
    """A user-defined kernel: `function(A, B)` returns the kernel matrix of shape (len(A), len(B)).

    A and B are two-dimensional, with dtype float if the columns are numeric and object otherwise. For `repair`,
    see `Distance`.
    """

    _input_type = "anything"

    def __init__(
        self,
        function: Callable[[Any, Any], Any],
        *,
        repair: str | None = None,
        columns: Any = None,
        view: str | None = None,
    ) -> None:
        super().__init__(columns=columns, view=view)
        self.function = function
        self.repair = repair

    def _resolve_parameters(self, view: ViewStatistics) -> ResolvedKernel:
        function = view.get_function(id(self.function), lambda: UserFunction(view.columns, self.function))
        return function, Formula(IDENTITY)


class Precomputed(_ExponentialKernel):
    """A precomputed similarity or distance matrix, indexed by one column of sample identifiers.

    Parameters
    ----------
    matrix : DataFrame or array of shape (n_ids, n_ids)
        Must include the training samples and all samples to predict.
    ids : sequence of length n_ids, optional
        The identifier of each row of `matrix`. Defaults to a DataFrame's index, or to an array's row indices.
    distance : bool
        Whether `matrix` contains distances. If so, the kernel is that of `Distance`, with `gamma` and `width`.
    repair : {"clip", "flip", None}
        See `Distance`.
    """

    _input_type = "labels"

    def __init__(
        self,
        matrix: Any,
        *,
        ids: Any = None,
        distance: bool = False,
        gamma: float | None = None,
        width: float = 1.0,
        repair: str | None = None,
        columns: Any = None,
        view: str | None = None,
    ) -> None:
        super().__init__(gamma, width=width, columns=columns, view=view)
        self.matrix = matrix
        self.ids = ids
        self.distance = distance
        self.repair = repair

    def __sklearn_clone__(self) -> Self:
        """Return a shallow copy. The matrix can be shared because fitting does not modify it."""
        return copy(self)

    def _resolve_parameters(self, view: ViewStatistics) -> ResolvedKernel:
        _check_single_column(view, "Precomputed", "identifiers")
        key = (id(self.matrix), id(self.ids), bool(self.distance))
        lookup = view.get_function(key, lambda: MatrixLookup(view.columns, self.matrix, self.ids, bool(self.distance)))
        return self._resolve_distance(view, lookup) if self.distance else (lookup, Formula(IDENTITY))


def _resolve_gamma(gamma: float | None, compute_scale: Callable[[], float]) -> float:
    """Validate `gamma`. The default is 1 / `compute_scale()`, or 1 if that scale is zero."""
    return check_number("gamma", 1 / (compute_scale() or 1.0) if gamma is None else gamma, 0, exclude_min=True)


def _check_single_column(view: ViewStatistics, kernel_name: str, content: str) -> None:
    if len(view.columns) != 1:
        raise ValueError(f"{kernel_name} requires one column of {content}, but `columns` selects {len(view.columns)}.")


def kernel_bank(
    views: Mapping[str, Any] | Sequence[Any] | None = None, kernels: Sequence[Kernel] | None = None
) -> list[Kernel]:
    """Return a copy of each kernel for each view.

    Parameters
    ----------
    views : dict or list, optional
        Column selections, keyed by view name if a dict. By default, all columns form one view.
    kernels : list of Kernel, optional
        Defaults to a linear kernel, a quadratic kernel, and RBF kernels of widths 0.5, 1 and 2.
    """
    if kernels is None:
        kernels = [Linear(), Polynomial(2), RBF(width=0.5), RBF(), RBF(width=2.0)]
    selections = [None] if views is None else views
    named_views = selections.items() if isinstance(selections, Mapping) else [(None, view) for view in selections]
    return [clone(kernel).set_params(columns=columns, view=name) for name, columns in named_views for kernel in kernels]


def views_by_type(X: Any) -> dict[str, list[Any]]:
    """Group the columns of X into "binary", "integer" and "continuous" views, for `kernel_bank`."""
    values = check_array(X, accept_sparse="csc", dtype=np.float64, input_name="X")
    names = list(getattr(X, "columns", []))
    views: dict[str, list[Any]] = {"binary": [], "integer": [], "continuous": []}
    for index in range(values.shape[1]):
        levels = np.unique(densify(values[:, [index]]))
        column_type = "binary" if len(levels) <= 2 else "continuous" if np.any(levels % 1) else "integer"
        views[column_type].append(names[index] if names and isinstance(names[index], str) else index)
    return {column_type: columns for column_type, columns in views.items() if columns}

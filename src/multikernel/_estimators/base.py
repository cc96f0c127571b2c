"""The base classes of the SVM estimators: fitting the kernels, training, and choosing C by cross-validation."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from joblib import effective_n_jobs
from sklearn.utils.validation import check_is_fitted

from multikernel._estimators.kernel_estimator import KernelEstimator
from multikernel._kernels.fitting import NORMALIZATIONS, fit_kernels, fit_precomputed_kernels
from multikernel._kernels.grams import DEFAULT_CACHE_SIZE, FLOATS_PER_MEGABYTE, Grams
from multikernel._kernels.kernel_set import KernelSet, PreparedSamples
from multikernel._kernels.table import select_columns
from multikernel._svm.base import SolverSettings, WeightingMethod, draw_seed
from multikernel._svm.scoring import DecisionScorer
from multikernel._svm.splits import Split, make_folds
from multikernel._svm.subproblems import Subproblems
from multikernel._svm.training import SubproblemSolver
from multikernel._validation.parameters import check_choice, check_integer, check_number
from multikernel.duplicates import find_near_duplicates


class TrainingData(NamedTuple):
    """The validated arguments of `fit`."""

    X: Any
    y: np.ndarray  # Indices into `classes`, or regression targets.
    sample_weight: np.ndarray
    groups: np.ndarray | None = None
    classes: np.ndarray | None = None


@dataclass(eq=False, repr=False, kw_only=True)
class BaseMKL(KernelEstimator):
    """Base class of the SVM estimators, each of which inherits its task and its way of combining kernels."""

    normalize: str | None = "variance"
    tol: float = 1e-3
    max_iter: int | None = None
    cache_size: float = DEFAULT_CACHE_SIZE
    n_jobs: int | None = None
    random_state: Any = None
    verbose: bool = False

    def _make_method(self, data: TrainingData, seed: int) -> WeightingMethod:
        """Return the method that learns the kernel weights or the gate."""
        raise NotImplementedError

    def _make_subproblems(self, data: TrainingData, extra_row_mask: np.ndarray | None = None) -> Subproblems:
        """Build the SVM subproblems: one per class pair, or a single one.

        A single subproblem includes the rows in `extra_row_mask` with zero weight, to get their decision values.
        """
        raise NotImplementedError

    def _make_solver_settings(self) -> SolverSettings:
        return SolverSettings(
            tol=check_number("tol", self.tol, 0, exclude_min=True),
            max_iter=None if self.max_iter is None else check_integer("max_iter", self.max_iter),
            n_threads=effective_n_jobs(self.n_jobs),
            seed=draw_seed(self.random_state),
            verbose=bool(self.verbose),
        )

    def _fit_kernels(self, data: TrainingData) -> tuple[KernelSet, PreparedSamples]:
        check_choice("normalize", self.normalize, NORMALIZATIONS)
        if self._is_precomputed:
            return fit_precomputed_kernels(data.X, data.sample_weight, self.normalize)
        return fit_kernels(self.kernels_, self._kernel_columns, data.X, data.sample_weight, self.normalize)

    def _make_solver(self, data: TrainingData, max_C: float | None) -> tuple[SubproblemSolver, list[WeightingMethod]]:
        """Return the solver of the subproblems, and the candidate methods that cross-validation chooses from."""
        settings, subproblems = self._make_solver_settings(), self._make_subproblems(data)
        cache_capacity = int(check_number("cache_size", self.cache_size, 0.001) * FLOATS_PER_MEGABYTE)
        kernels, samples = self._fit_kernels(data)
        self._traces = kernels.compute_traces(samples)
        method = self._make_method(data, settings.seed).simplify_for_size(subproblems.sizes.max())
        solver = SubproblemSolver(data.X, Grams(kernels, samples, cache_capacity), subproblems, settings, method, max_C)
        return solver, list(method.get_candidates(len(kernels)))

    def _fit_final_model(self, solver: SubproblemSolver, method: WeightingMethod, C: float) -> None:
        """Solve the subproblems on all training samples, and set the fitted attributes."""
        (results,) = solver.solve_path(method, [C])
        expansion = solver.make_decision_function([results])
        self.support_, self.dual_coef_, self.intercept_ = expansion.support, expansion.coef, expansion.intercept
        self.weights_, self.objective_ = squeeze_subproblems(results.weights), squeeze_subproblems(results.objective)
        histories = [np.array(history) for history in results.histories]
        self.history_ = histories[0] if len(solver.subproblems) == 1 else histories
        self.n_iter_ = max(1, max(map(len, histories)) - 1, int(results.n_iter.max()))
        self.low_rank_ = results.low_rank
        self.expansion_ = expansion

    def _compute_decision_values(self, X: Any) -> np.ndarray:
        """Return the decision values, with shape (n_samples, n_subproblems)."""
        check_is_fitted(self)
        return self.expansion_(self._validate_X(X, reset=False), effective_n_jobs(self.n_jobs))

    @property
    def view_weights_(self) -> dict[str, Any]:
        """The sum of `weights_` over each view's kernels; with several class pairs, an array of one sum per pair."""
        check_is_fitted(self)
        names = np.array(self.view_names_)
        return {name: self.weights_[..., names == name].sum(axis=-1) for name in dict.fromkeys(self.view_names_)}


@dataclass(eq=False, repr=False, kw_only=True)
class BaseSupervisedMKL(BaseMKL):
    """Base class of the SVM estimators with a parameter C, chosen by cross-validation if it is a sequence."""

    C: Any = 1.0
    cv: Any = 5
    scoring: Any = None

    def _validate_training_data(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> TrainingData:
        raise NotImplementedError

    def _validate_Cs(self) -> np.ndarray:
        values = np.ravel(np.array(self.C, dtype=object))
        if len(values) == 0:
            raise ValueError(f"C must be a number or a non-empty sequence of numbers, got {self.C!r}.")
        return np.array([check_number("C", value, 0, exclude_min=True) for value in values])

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the model. Internal folds and validation sets never split the samples that share a value of `groups`."""
        data = self._validate_training_data(X, y, sample_weight, groups)
        Cs, is_C_sequence = self._validate_Cs(), np.ndim(self.C) > 0
        solver, candidates = self._make_solver(data, None if is_C_sequence else Cs[0])
        methods = [solver.search_weights(candidate) for candidate in candidates]
        for name in ("cv_scores_", "best_score_"):
            self.__dict__.pop(name, None)
        method_index = C_index = 0
        if is_C_sequence or len(candidates) > 1:
            scores = self._cross_validate(data, solver, methods if candidates[0].searches_once else None, Cs)
            mean_scores = scores.mean(axis=-1)
            if np.isnan(mean_scores).all():
                raise ValueError(f"Cross-validation cannot choose C: scoring={self.scoring!r} is NaN on a fold.")
            method_index, C_index = divmod(int(np.nanargmax(mean_scores)), len(Cs))
            self.cv_scores_ = scores[0] if len(candidates) == 1 else scores
            self.best_score_ = float(mean_scores[method_index, C_index])
        self.C_ = float(Cs[C_index])
        self._fit_final_model(solver, methods[method_index], self.C_)
        return self

    def validation_path(
        self, X: Any, y: Any, X_valid: Any, sample_weight: Any = None, groups: Any = None
    ) -> np.ndarray:
        """Fit on (X, y) for each candidate method and each value of `C`, and return the outputs on `X_valid`.

        The fits share their kernel values and warm-start from each other's solutions. `X_valid` does not influence
        them, and the estimator itself is not modified.

        Returns
        -------
        ndarray of shape (n_candidates, n_Cs, n_valid_samples) or (n_candidates, n_Cs, n_valid_samples, n_classes)
            The output of `decision_function`, or of `predict` for a regressor. The axis of classes exists if y has
            more than two. `BestSingle` has one candidate per kernel; every other method has one candidate.
        """
        model = copy(self)
        data = model._validate_training_data(X, y, sample_weight, groups)
        X_valid = model._validate_X(X_valid, reset=False)
        sorted_Cs, C_indices = np.unique(self._validate_Cs(), return_inverse=True)
        solver, candidates = model._make_solver(data, sorted_Cs[-1])
        paths = (solver.solve_path(candidate, sorted_Cs.tolist()) for candidate in candidates)
        return np.array([solver.predict_path(path, X_valid)[C_indices] for path in paths])

    def _resolve_groups(self, data: TrainingData) -> np.ndarray | None:
        """Return `data.groups`. Without them, folds that are given by their number keep near-duplicates together."""
        n_splits = 5 if self.cv is None else self.cv
        if data.groups is not None or not isinstance(n_splits, Integral):
            return data.groups
        if self._is_precomputed or len(self._object_columns):
            return None
        classes = None if data.classes is None else data.y
        labels = find_near_duplicates(select_columns(data.X, self._numeric_columns), classes=classes)
        return labels if int(n_splits) <= labels.max() + 1 < len(labels) else None

    def _cross_validate(
        self, data: TrainingData, solver: SubproblemSolver, fixed_methods: list[WeightingMethod] | None, Cs: np.ndarray
    ) -> np.ndarray:
        """Return the validation scores, with shape (n_candidates, n_Cs, n_splits).

        Each fold refits the kernels, the class weights and the kernel weights, except that `fixed_methods`, if
        given, supply kernel weights that were searched once on all samples. `solver` is that of all samples.
        """
        scorer = DecisionScorer(self.scoring or ("r2" if data.classes is None else "accuracy"), data.classes)
        sorted_Cs, C_indices = np.unique(Cs, return_inverse=True)
        has_weight, is_uniform = data.sample_weight > 0, np.all(data.sample_weight == data.sample_weight[0])

        def score_split(split: Split, settings: SolverSettings) -> np.ndarray:
            train_indices, test_indices = split[0], split[1][has_weight[split[1]]]
            train_counts = np.bincount(train_indices, minlength=len(has_weight))
            fold = data._replace(sample_weight=data.sample_weight * train_counts)
            subproblems = self._make_subproblems(fold, extra_row_mask=has_weight)
            grams = solver.make_grams(*self._fit_kernels(fold))
            if fixed_methods and len(subproblems) != len(solver.subproblems):
                raise ValueError("A class has too few samples with positive weight: one training fold has none.")
            method = self._make_method(fold, settings.seed).simplify_for_size(subproblems.sizes.max())
            fold_solver = SubproblemSolver(fold.X, grams, subproblems, settings, method, sorted_Cs[-1])
            y_true, test_weight = data.y[test_indices], None if is_uniform else data.sample_weight[test_indices]
            scores = []
            for candidate in fixed_methods or method.get_candidates(len(grams.kernels)):
                path = fold_solver.solve_path(candidate, sorted_Cs.tolist())
                scores.append(
                    scorer(y_true, fold_solver.predict_path_on_training_rows(path, test_indices), test_weight)
                )
            return np.array(scores)

        splits = make_folds(self.cv, data.y, self._resolve_groups(data), data.classes)
        if len(solver.subproblems) == 1:
            return np.stack(list(solver.map(score_split, splits, "cross-validation")), axis=-1)[:, C_indices]
        return np.stack([score_split(split, solver.settings) for split in splits], axis=-1)[:, C_indices]


def squeeze_subproblems(values: Sequence[Any] | np.ndarray) -> Any:
    """Return the only value if there is one subproblem, and otherwise an array with one value per class pair."""
    return values[0] if len(values) == 1 else np.array(values)

"""The genetic search of Carvalho (2019), Algorithm 2."""

import time
from collections.abc import Callable
from copy import deepcopy
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from tqdm import tqdm

from multikernel._kernels.grams import Grams
from multikernel._svm.base import SolverSettings, SVMTask, WeightingMethod, WeightSearchResult, draw_seed
from multikernel._svm.scoring import DecisionScorer
from multikernel._svm.solver.dual import DualSolution
from multikernel._svm.splits import Split, draw_holdout, make_folds
from multikernel._threads import map_in_threads
from multikernel._validation.parameters import check_integer, check_number
from multikernel.weighting.fixed import FixedWeights

HOLDOUT_FRACTION = 0.2
_BASE_MUTATION_RATE, _MUTATION_RATE_INCREMENT = 0.01, 0.05
_MIN_PARALLEL_SAMPLES = 1500  # With fewer samples, the overhead of threads exceeds the time that they save.


class Genetic(WeightingMethod, BaseEstimator):
    """Weights in [0, 1], evolved to maximize the mean score on holdout splits that are redrawn in each generation.

    Args:
        population: The number of individuals.
        generations: The number of generations.
        holdouts: A number of stratified 80/20 splits, or a splitter.
        scoring: The fitness; by default the F1 score of the second class, or R² for regression. With more than
            two classes, the scorer receives each pair of classes as the labels 0 and 1.
        C: The C of the SVMs that measure fitness.
        per_fold: Whether to repeat the search in each fold that selects the estimator's C. This costs one search
            per fold, and keeps the estimator's `cv_scores_` from being optimistically biased.
        max_seconds: No generation starts after this time limit. The result then depends on the machine.
        random_state: The seed; by default it is derived from the estimator's.
    """

    def __init__(
        self,
        population: int = 18,
        generations: int = 100,
        holdouts: Any = 5,
        *,
        scoring: Any = None,
        C: float = 1.0,
        per_fold: bool = True,
        max_seconds: float | None = None,
        random_state: Any = None,
    ) -> None:
        self.population = population
        self.generations = generations
        self.holdouts = holdouts
        self.scoring = scoring
        self.C = C
        self.per_fold = per_fold
        self.max_seconds = max_seconds
        self.random_state = random_state

    @property
    def searches_once(self) -> bool:
        return not self.per_fold

    def search_weights(self, grams: Grams, task: SVMTask, settings: SolverSettings) -> WeightingMethod:
        return FixedWeights(*self.compute_weights(grams, task, settings))

    def compute_weights(self, grams: Grams, task: SVMTask, settings: SolverSettings) -> WeightSearchResult:
        indices = np.flatnonzero(task.sample_weight)
        grams, task = grams.take(indices).evaluate_kernels(), task.take(indices)
        C = check_number("C", self.C, 0, exclude_min=True)
        if task.kind == "classification":
            y, classes = task.strata, np.arange(2)
            use_class_labels = self.scoring is not None and task.classes is not None
            scorer = DecisionScorer(self.scoring or "f1", task.classes if use_class_labels else classes)
        else:
            y, classes, scorer = task.y, None, DecisionScorer(self.scoring or "r2", None)
        # The copy leaves a RandomState instance unchanged, so that every search gets the same seed.
        seed = settings.seed if self.random_state is None else draw_seed(deepcopy(self.random_state))
        rng = np.random.default_rng(seed)

        def compute_fitness(individuals: np.ndarray) -> np.ndarray:
            splits = self._draw_holdouts(task, y, classes, rng)
            unique = {individual.tobytes(): individual for individual in individuals}
            decisions = _solve_holdouts(np.array(list(unique.values())), splits, grams, task, C, settings)
            scores = np.mean([scorer(y[test], decisions[:, k, test]) for k, (_, test) in enumerate(splits)], 0)
            if np.isnan(scores).any():
                raise ValueError(f"Genetic's fitness is NaN: too few test samples for scoring={scorer.scoring!r}.")
            score_by_individual = dict(zip(unique, scores, strict=True))
            return np.array([score_by_individual[individual.tobytes()] for individual in individuals])

        return self.evolve_weights(compute_fitness, len(grams.kernels), rng, settings.verbose)

    def evolve_weights(
        self, compute_fitness: Callable[..., np.ndarray], n_kernels: int, rng: np.random.Generator, verbose: bool
    ) -> WeightSearchResult:
        """Return the best individual, and the best fitness in each generation.

        `compute_fitness` scores individuals, (n_individuals, n_kernels), all on the same newly drawn holdouts.
        """
        max_seconds = np.inf if self.max_seconds is None else check_number("max_seconds", self.max_seconds, 0)
        deadline = time.monotonic() + max_seconds
        population = rng.random((check_integer("population", self.population, 2), n_kernels))
        best, history, mutation_rate = population[0], [], _BASE_MUTATION_RATE
        generations = range(check_integer("generations", self.generations))
        for _ in tqdm(generations, "generations", leave=False) if verbose else generations:
            # The current best comes first, so that only a strictly better individual replaces it.
            candidates = np.vstack([best, population])
            fitness = compute_fitness(candidates)
            best = candidates[fitness.argmax()]
            history.append(float(fitness.max()))
            if time.monotonic() > deadline:
                break
            population = breed_population(population, fitness[1:], mutation_rate, rng)
            has_stalled = len(history) >= 3 and history[-1] == history[-2] == history[-3]
            mutation_rate = mutation_rate + _MUTATION_RATE_INCREMENT if has_stalled else _BASE_MUTATION_RATE
        return WeightSearchResult(best, history)

    def _draw_holdouts(self, task: SVMTask, y: np.ndarray, classes: Any, rng: np.random.Generator) -> list[Split]:
        if not isinstance(self.holdouts, Integral):
            return make_folds(self.holdouts, y, task.groups, classes)
        n_splits, strata = check_integer("holdouts", self.holdouts), task.strata
        splits = [draw_holdout(strata, task.groups, HOLDOUT_FRACTION, rng) for _ in range(n_splits)]
        if len(splits[0][1]) == 0:
            raise ValueError("Genetic cannot draw a holdout split: each class has only one sample or group.")
        return splits


def breed_population(
    population: np.ndarray, fitness: np.ndarray, mutation_rate: float, rng: np.random.Generator
) -> np.ndarray:
    """Return the next generation, by roulette-wheel selection and one-point crossover.

    Args:
        population: (n_individuals, n_genes).
        fitness: (n_individuals,).
        mutation_rate: The probability that one random gene of a child is redrawn.
    """
    n_individuals, n_genes = population.shape
    fitness = fitness - min(fitness.min(), 0.0)
    parents = rng.choice(n_individuals, (2, n_individuals), p=fitness / fitness.sum() if fitness.any() else None)
    crossover_points = rng.integers(1, max(n_genes, 2), (n_individuals, 1))
    children = np.where(np.arange(n_genes) < crossover_points, population[parents[0]], population[parents[1]])
    mutants = np.flatnonzero(rng.random(n_individuals) < mutation_rate)
    children[mutants, rng.integers(n_genes, size=len(mutants))] = rng.random(len(mutants))
    return children


def _solve_holdouts(
    weights: np.ndarray, splits: list[Split], grams: Grams, task: SVMTask, C: float, settings: SolverSettings
) -> np.ndarray:
    """Fit an SVM for each row of `weights` and each split; return the decisions, (len(weights), n_splits, n_samples).

    All other rows are warm-started from the first, so the result does not depend on the number of threads.
    """
    problems = [task.restrict_weights(train).make_dual_problem(C) for train, _ in splits]
    bounds = np.array([(problem.lower, problem.upper) for problem in problems])
    build_matrix = grams.make_matrix_builder(weights, settings.squared)

    def solve_individual(index: int, coefs_init: np.ndarray | None) -> DualSolution:
        return settings.solve_for_bounds(build_matrix(index), problems[0], bounds, coefs_init)

    first = solve_individual(0, None)
    n_threads = settings.n_threads if len(grams) >= _MIN_PARALLEL_SAMPLES else 1
    others = map_in_threads(lambda index: solve_individual(index, first.coef), range(1, len(weights)), n_threads)
    return np.array([solution.decision for solution in (first, *others)])

import cvxpy as cp
import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import f1_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GroupShuffleSplit, StratifiedShuffleSplit
from sklearn.svm import SVC

from multikernel import MKLClassifier, MKLRegressor
from multikernel._svm.splits import draw_holdout
from multikernel.kernels import RBF, Linear, kernel_bank
from multikernel.weighting import Alignment, EasyMKL, Genetic, LpNorm, genetic


def make_kernels(seed, n_samples=50):
    """Return four precomputed kernels, (n_samples, n_samples, 4), and labels of ±1."""
    X, y = make_classification(
        n_samples, 6, n_informative=3, n_redundant=0, weights=[0.4], shuffle=False, random_state=seed
    )
    kernels = [X[:, :2] @ X[:, :2].T / 2, rbf_kernel(X[:, :3]), rbf_kernel(X), X[:, 3:] @ X[:, 3:].T / 3]
    return np.stack(kernels, axis=-1), 2.0 * y - 1


def fit_precomputed(kernels, y, weighting, **params):
    return MKLClassifier("precomputed", weighting, normalize=None, tol=1e-6, **params).fit(kernels, y)


def factorize_kernel(K):
    """Return R with RᵀR = K."""
    eigenvalues, eigenvectors = np.linalg.eigh(K)
    return (eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))).T


def center_and_flatten(kernels):
    """Return the centered kernels, (n_kernels, n_samples²)."""
    centering = np.eye(len(kernels)) - 1 / len(kernels)
    return np.array([(centering @ K @ centering).ravel() for K in np.moveaxis(kernels, -1, 0)])


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("p", [1, 1.5, 2])
def test_lpnorm_objective_matches_cvxpy(p, seed):
    kernels, y = make_kernels(seed)
    alpha, q = cp.Variable(len(y)), cp.Variable(4)
    constraints = [alpha >= 0, alpha <= 1, y @ alpha == 0]
    constraints += [cp.sum_squares(factorize_kernel(kernels[..., m]) @ cp.multiply(alpha, y)) <= q[m] for m in range(4)]
    dual_norm = cp.max(q) if p == 1 else cp.pnorm(q, p / (p - 1))
    expected = cp.Problem(cp.Maximize(cp.sum(alpha) - dual_norm / 2), constraints).solve(solver=cp.CLARABEL)
    model = fit_precomputed(kernels, y, LpNorm(p, tol=1e-5))
    assert model.objective_ == pytest.approx(expected, rel=2e-5)
    assert np.linalg.norm(model.weights_, p) == pytest.approx(1)
    assert fit_precomputed(kernels, y, LpNorm(p)).objective_ == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_l1_norm_prunes_uninformative_kernels(seed):
    X = np.random.default_rng(seed).normal(size=(200, 6))
    kernels = [Linear(columns=column) for column in range(6)]
    model = MKLClassifier(kernels, LpNorm(1), C=0.1).fit(X, X[:, 0] + X[:, 1] > 0)
    assert np.all(model.weights_[:2] > 0.3)
    assert np.count_nonzero(model.weights_[2:]) <= 1
    assert len(model.expansion_.kernels.pairwise_functions) == np.count_nonzero(model.weights_)


def test_lpnorm_warns_at_max_iter():
    with pytest.warns(ConvergenceWarning, match="duality gap"):
        fit_precomputed(*make_kernels(0), LpNorm(1.1, tol=1e-9, max_iter=1))


@pytest.mark.parametrize("weighting", [LpNorm(1), LpNorm(2), Alignment(), Genetic(8, 15, random_state=0)])
def test_regression_weights_are_largest_for_informative_view(weighting):
    X = np.random.default_rng(0).normal(size=(150, 4))
    model = MKLRegressor([RBF(columns=0), RBF(columns=[1, 2, 3])], weighting).fit(X, np.sin(2 * X[:, 0]))
    assert model.weights_[0] > 2 * model.weights_[1]


@pytest.mark.parametrize("seed", range(4))
def test_alignment_matches_cvxpy(seed):
    kernels, y = make_kernels(seed, n_samples=300)
    centered, v = center_and_flatten(kernels), cp.Variable(4, nonneg=True)
    objective = cp.quad_form(v, centered @ centered.T / 1e4) - 2 * v @ (centered @ np.outer(y, y).ravel() / 1e4)
    cp.Problem(cp.Minimize(objective)).solve(solver=cp.CLARABEL)
    np.testing.assert_allclose(fit_precomputed(kernels, y, Alignment()).weights_, v.value / v.value.sum(), atol=1e-4)


def test_alignment_is_optimal_with_unaligned_and_duplicate_kernels():
    kernels, y = make_kernels(0, n_samples=100)
    y_centered, noise = y - y.mean(), np.random.default_rng(0).normal(size=(100, 3))
    orthogonal_noise = noise - np.outer(y_centered, y_centered @ noise) / (y_centered @ y_centered)
    K_unaligned = orthogonal_noise @ orthogonal_noise.T
    kernels = np.dstack([kernels, K_unaligned, np.ones((100, 100)), kernels[..., 0], kernels[..., 1] + K_unaligned])
    centered = center_and_flatten(kernels)
    target, v = np.outer(y_centered, y_centered).ravel(), cp.Variable(8, nonneg=True)
    objective = cp.quad_form(v, cp.psd_wrap(centered @ centered.T / 1e4)) - 2 * v @ (centered @ target / 1e4)
    cp.Problem(cp.Minimize(objective)).solve(solver=cp.CLARABEL)
    actual, expected = fit_precomputed(kernels, y, Alignment()).weights_ @ centered, v.value @ centered
    np.testing.assert_allclose(actual / np.linalg.norm(actual), expected / np.linalg.norm(expected), atol=1e-5)


@pytest.mark.parametrize("lam", [0.01, 0.1, 0.9, 1.0])
def test_easymkl_matches_cvxpy(lam):
    kernels, y = make_kernels(0)
    gamma = cp.Variable(len(y), nonneg=True)
    margin = cp.sum_squares(factorize_kernel(kernels.sum(axis=-1)) @ cp.multiply(gamma, y))
    constraints = [cp.sum(gamma[y > 0]) == 1, cp.sum(gamma[y < 0]) == 1]
    objective = 1e3 * ((1 - lam) * margin + lam * cp.sum_squares(gamma))
    cp.Problem(cp.Minimize(objective), constraints).solve(solver=cp.CLARABEL)
    expected = np.einsum("i,ijm,j->m", gamma.value * y, kernels, gamma.value * y)
    np.testing.assert_allclose(fit_precomputed(kernels, y, EasyMKL(lam)).weights_, expected / expected.sum(), atol=1e-4)


@pytest.mark.parametrize("n_samples", [120, 450])
@pytest.mark.parametrize("combination", ["sum", "square"])
def test_genetic_fitness_matches_libsvm_holdout_f1(n_samples, combination):
    kernels, y = make_kernels(0, n_samples)
    holdouts = StratifiedShuffleSplit(5, test_size=0.2, random_state=0)
    model = fit_precomputed(kernels, y, Genetic(6, 4, holdouts, random_state=0), combination=combination)
    K = (kernels @ model.weights_) ** (1 + (combination == "square"))
    scores = []
    for train, test in holdouts.split(K, y):
        reference = SVC(kernel="precomputed").fit(K[np.ix_(train, train)], y[train])
        scores.append(f1_score(y[test], reference.predict(K[np.ix_(test, train)])))
    assert model.history_[-1] == pytest.approx(np.mean(scores))
    assert len(model.history_) == 4
    assert np.all(np.diff(model.history_) >= 0)


def test_genetic_is_independent_of_n_jobs(monkeypatch):
    monkeypatch.setattr(genetic, "_MIN_PARALLEL_SAMPLES", 0)
    X, y = make_classification(450, random_state=0)
    serial, parallel = (
        MKLClassifier(weighting=Genetic(8, 4, random_state=1), n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 4)
    )
    np.testing.assert_array_equal(serial.history_, parallel.history_)
    np.testing.assert_array_equal(serial.decision_function(X), parallel.decision_function(X))


def test_evolve_weights_rescores_best_and_replaces_it_only_if_improved(monkeypatch):
    generations, mutation_rates, breed_population = [], [], genetic.breed_population

    def record_mutation_rate(population, fitness, mutation_rate, rng):
        mutation_rates.append(mutation_rate)
        return breed_population(population, fitness, mutation_rate, rng)

    def compute_fitness(individuals):
        generations.append(individuals)
        fitness = np.full(len(individuals), 0.5)
        fitness[2] += 0.1 * (len(generations) == 6)
        return fitness

    monkeypatch.setattr(genetic, "breed_population", record_mutation_rate)
    best, history = Genetic(4, 8).evolve_weights(compute_fitness, 3, np.random.default_rng(0), False)
    assert all(np.array_equal(individuals[0], generations[0][1]) for individuals in generations[:6])
    np.testing.assert_array_equal(best, generations[5][2])
    assert history == [0.5] * 5 + [0.6, 0.5, 0.5]
    assert mutation_rates == pytest.approx([0.01, 0.01, 0.01, 0.06, 0.11, 0.16, 0.01, 0.01])


def test_breed_population_applies_selection_crossover_and_mutation():
    population = np.repeat(np.arange(3000) % 3, 5).reshape(3000, 5) + 2.0
    fitness = np.tile([0.0, 0.25, 0.75], 1000)
    children = genetic.breed_population(population, fitness, 0.0, np.random.default_rng(0))
    assert np.count_nonzero(np.diff(children), axis=1).max() == 1
    assert np.mean(children == 4) == pytest.approx(0.75, abs=0.03)
    assert not np.any(children == 2)
    is_mutated = genetic.breed_population(population, fitness, 0.2, np.random.default_rng(0)) < 1
    assert is_mutated.sum(axis=1).max() == 1
    assert is_mutated.sum() / 3000 == pytest.approx(0.2, abs=0.03)


def test_genetic_stops_at_max_seconds():
    assert len(fit_precomputed(*make_kernels(0), Genetic(max_seconds=0)).history_) == 1


def test_draw_holdout_is_stratified_and_keeps_groups_intact():
    rng, strata, groups = np.random.default_rng(0), np.repeat([0, 1], [70, 30]), np.arange(100) // 5
    assert np.bincount(strata[draw_holdout(strata, None, 0.2, rng)[1]]).tolist() == [14, 6]
    train, test = draw_holdout(strata, groups, 0.2, rng)
    assert len(test) == 20
    assert not set(groups[train]) & set(groups[test])


def test_genetic_passes_groups_to_holdout_splitter():
    X, y = make_classification(60, random_state=0)
    model = MKLClassifier(kernel_bank(), Genetic(4, 2, GroupShuffleSplit(2, random_state=0)))
    assert len(model.fit(X, y, groups=np.arange(60) // 3).history_) == 2


@pytest.mark.parametrize("weights", [None, [0.1, 0.0, 2.0, 0.5]])
def test_square_combination_matches_svc_on_squared_sum(weights):
    kernels, y = make_kernels(0)
    K = (kernels @ (weights or [0.25] * 4)) ** 2
    expected = SVC(kernel="precomputed", tol=1e-6).fit(K, y).decision_function(K)
    model = fit_precomputed(kernels, y, weights, combination="square")
    np.testing.assert_allclose(model.decision_function(kernels), expected, atol=1e-4)

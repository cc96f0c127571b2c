import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC, SVR, OneClassSVM

from multikernel._kernels.matrix import KernelMatrix
from multikernel._svm.base import SVMTask
from multikernel._svm.solver.dual import solve_dual

TASK_KINDS = ["classification", "regression", "one_class"]
KERNEL_CASES = ["rbf", "duplicates", "rank_deficient", "large_scale", "small_scale", "mixed_scales", "zero"]


def make_kernel(case, n_samples, rng):
    X = rng.normal(size=(n_samples, 4))
    if case == "duplicates":
        X = X[rng.integers(n_samples // 3 + 1, size=n_samples)]
    if case in ("rbf", "duplicates"):
        return X, rbf_kernel(X, gamma=0.3)
    if case == "mixed_scales":
        X *= 10 ** rng.uniform(-2, 2, size=(n_samples, 1))
    scale = {"large_scale": 1e6, "small_scale": 1e-8, "zero": 0.0}.get(case, 1.0)
    return X, scale * X @ X.T


def make_task(kind, X, rng):
    signal = X[:, 0] / X[:, 0].std() + rng.normal(size=len(X)) if X[:, 0].std() > 1e-9 else rng.normal(size=len(X))
    targets = {"classification": np.where(signal > np.median(signal), 1.0, -1.0), "regression": signal}
    return SVMTask(kind, targets.get(kind, np.zeros(len(X))), np.ones(len(X)), epsilon=0.1, nu=0.3)


def solve_dense(K, problem, coef_init=None, **kwargs):
    return solve_dual(KernelMatrix.from_array(K), problem, coef_init, **kwargs)


def compute_kkt_violation(K, problem, coef):
    gradient = K @ coef - problem.target
    up = gradient + np.where(coef >= 0, problem.epsilon, -problem.epsilon)
    down = gradient + np.where(coef > 0, problem.epsilon, -problem.epsilon)
    return down[coef > problem.lower].max(initial=-np.inf) - up[coef < problem.upper].min(initial=np.inf)


def solve_with_cvxpy(K, problem):
    coef = cp.Variable(len(K))
    eigenvalues, eigenvectors = np.linalg.eigh(K)
    factor = eigenvectors * np.sqrt(np.where(eigenvalues > 1e-12 * eigenvalues[-1], eigenvalues, 0))
    objective = problem.target @ coef - problem.epsilon * cp.norm1(coef) - cp.sum_squares(factor.T @ coef) / 2
    constraints = [coef >= problem.lower, coef <= problem.upper, cp.sum(coef) == problem.total]
    return cp.Problem(cp.Maximize(objective), constraints).solve(solver=cp.CLARABEL)


@settings(max_examples=300, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 10**6),
    n_samples=st.integers(4, 150),
    kind=st.sampled_from(TASK_KINDS),
    case=st.sampled_from(KERNEL_CASES),
    C=st.sampled_from([1e-5, 0.01, 1.0, 100.0]),
    warm_start=st.booleans(),
)
def test_solve_dual_is_feasible_and_meets_kkt_tolerance(seed, n_samples, kind, case, C, warm_start):
    rng = np.random.default_rng(seed)
    X, K = make_kernel(case, n_samples, rng)
    problem = make_task(kind, X, rng).make_dual_problem(C)
    solution = solve_dense(K, problem, C * rng.normal(size=n_samples) if warm_start else None)
    assert np.all((problem.lower <= solution.coef) & (solution.coef <= problem.upper))
    assert solution.coef.sum() == pytest.approx(problem.total, abs=1e-9 * C * n_samples)
    assert solution.violation <= 1e-3
    assert compute_kkt_violation(K, problem, solution.coef) <= 1.05e-3
    np.testing.assert_allclose(solution.decision, K @ solution.coef + solution.intercept, atol=1e-4)


@pytest.mark.parametrize("C", [0.01, 10.0])
@pytest.mark.parametrize("case", KERNEL_CASES)
@pytest.mark.parametrize("kind", TASK_KINDS)
def test_solve_dual_objective_matches_cvxpy(kind, case, C):
    rng = np.random.default_rng(1)
    X, K = make_kernel(case, 60, rng)
    problem = make_task(kind, X, rng).make_dual_problem(C)
    solution = solve_dense(K, problem, tol=1e-6 if case == "large_scale" else 1e-8)
    assert solution.objective == pytest.approx(solve_with_cvxpy(K, problem), rel=1e-5, abs=1e-5)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("C", [1e-4, 1.0, 30.0])
@pytest.mark.parametrize("case", ["rbf", "duplicates", "rank_deficient"])
@pytest.mark.parametrize("kind", ["classification", "regression"])
def test_solve_dual_decisions_match_libsvm(kind, case, C, seed):
    rng = np.random.default_rng(seed)
    X, K = make_kernel(case, 120, rng)
    task = make_task(kind, X, rng)
    reference = (SVC if kind == "classification" else SVR)(kernel="precomputed", C=C, tol=1e-7).fit(K, task.y)
    expected = reference.decision_function(K) if kind == "classification" else reference.predict(K)
    np.testing.assert_allclose(solve_dense(K, task.make_dual_problem(C), tol=1e-7).decision, expected, atol=2e-3)


def test_solve_dual_one_class_matches_libsvm():
    rng = np.random.default_rng(0)
    X, K = make_kernel("rbf", 150, rng)
    expected = OneClassSVM(kernel="precomputed", nu=0.3, tol=1e-7).fit(K).decision_function(K)
    solution = solve_dense(K, make_task("one_class", X, rng).make_dual_problem(1.0), tol=1e-7)
    np.testing.assert_allclose(solution.decision, expected, atol=1e-4)


def test_intercept_without_free_variables_matches_libsvm():
    rng = np.random.default_rng(0)
    X, K = make_kernel("rbf", 40, rng)
    task = make_task("classification", X, rng)
    solution = solve_dense(K, task.make_dual_problem(1e-3), tol=1e-9)
    assert np.all(np.abs(solution.coef) == 1e-3)
    assert solution.intercept == pytest.approx(SVC(kernel="precomputed", C=1e-3).fit(K, task.y).intercept_[0], abs=1e-8)


def test_zero_weight_samples_get_out_of_sample_decisions():
    rng = np.random.default_rng(0)
    X, K = make_kernel("rbf", 90, rng)
    task, train_indices = make_task("classification", X, rng), np.arange(60)
    reference = SVC(kernel="precomputed", tol=1e-7).fit(K[:60, :60], task.y[:60])
    solution = solve_dense(K, task.restrict_weights(train_indices).make_dual_problem(1.0), tol=1e-7)
    np.testing.assert_allclose(solution.decision[60:], reference.decision_function(K[60:, :60]), atol=1e-4)


def test_warm_start_reduces_iterations():
    rng = np.random.default_rng(0)
    X, K = make_kernel("rbf", 400, rng)
    problem = make_task("classification", X, rng).make_dual_problem(10.0)
    cold_solution = solve_dense(K, problem)
    assert solve_dense(K, problem, cold_solution.coef).n_iter == 0
    assert solve_dense(1.01 * K, problem, cold_solution.coef).n_iter < cold_solution.n_iter / 2


def test_solve_dual_warns_at_max_iter():
    rng = np.random.default_rng(0)
    X, K = make_kernel("rbf", 100, rng)
    with pytest.warns(ConvergenceWarning, match="after 5 iterations"):
        solution = solve_dense(K, make_task("classification", X, rng).make_dual_problem(10.0), max_iter=5)
    assert solution.violation > 1e-3


def test_solve_dual_warns_and_terminates_if_kernel_exceeds_float64_precision():
    rng = np.random.default_rng(0)
    X, K = make_kernel("rank_deficient", 60, rng)
    with pytest.warns(ConvergenceWarning):
        solve_dense(1e18 * K, make_task("classification", X, rng).make_dual_problem(100.0))


@pytest.mark.parametrize("C", [0.1, 100.0])
@pytest.mark.parametrize("case", KERNEL_CASES)
@pytest.mark.parametrize("kind", TASK_KINDS)
def test_shrinking_meets_kkt_tolerance_on_all_samples(kind, case, C):
    rng = np.random.default_rng(2)
    X, K = make_kernel(case, 701, rng)
    problem = make_task(kind, X, rng).restrict_weights(np.arange(50, 701)).make_dual_problem(C)
    solution = solve_dense(K, problem)
    assert np.all((problem.lower <= solution.coef) & (solution.coef <= problem.upper))
    assert solution.coef.sum() == pytest.approx(problem.total, abs=1e-6 * C)
    assert compute_kkt_violation(K, problem, solution.coef) <= 1.1e-3
    np.testing.assert_allclose(solution.decision, K @ solution.coef + solution.intercept, atol=2e-4)


@pytest.mark.parametrize("max_iter", [40, 400, 900])
def test_shrinking_respects_max_iter(max_iter):
    rng = np.random.default_rng(0)
    X, K = make_kernel("rbf", 1000, rng)
    problem = make_task("classification", X, rng).make_dual_problem(100.0)
    with pytest.warns(ConvergenceWarning, match=f"after {max_iter} iterations"):
        solution = solve_dense(K, problem, max_iter=max_iter)
    assert solution.violation == pytest.approx(compute_kkt_violation(K, problem, solution.coef))

"""The alternating optimization of localized MKL (Gönen and Alpaydın 2008), for all kinds of task."""

import warnings
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from multikernel._kernels.grams import Grams
from multikernel._svm.base import SolutionPath, SolverSettings, SubproblemResult, SVMTask, WeightingMethod
from multikernel._svm.solver.dual import DualSolution
from multikernel._svm.solver.smo import DualProblem
from multikernel.gating import FeatureMap, FittedGate, Gate, GateConvergenceWarning, GateInput

INIT_RANGE = 0.01  # The initial gate parameters are uniform in ±INIT_RANGE.
_MIN_STEP_SIZE, _MAX_STEP_SIZE = 1e-3, 2.0**20


class GateState(NamedTuple):
    """Gate parameters and the SVM that they result in."""

    parameters: np.ndarray  # (n_kernels, n_inputs + 1)
    activations: np.ndarray  # (n_kernels, n_samples)
    gates: np.ndarray  # (n_kernels, n_samples)
    solution: DualSolution
    objective: float  # J plus the penalty


@dataclass(frozen=True)
class GatedObjective:
    """J(η), the optimum of the dual problem on K(i, j) = Σₘ ηₘ(xᵢ) Kₘ(i, j) ηₘ(xⱼ), plus the gate's penalty."""

    grams: Grams
    problem: DualProblem
    gating: Gate
    inputs: GateInput
    settings: SolverSettings
    buffer: np.ndarray | None = None  # Reused for the rows of the gated kernel matrix.

    def __call__(
        self, parameters: np.ndarray, activations: np.ndarray | None = None, coef_init: np.ndarray | None = None
    ) -> GateState:
        """Solve the SVM for `parameters`, warm-started from `coef_init`. `activations` are computed if not passed."""
        activations = self.inputs.compute_activations(parameters) if activations is None else activations
        gates = self.gating.apply_link(activations)
        solution = self.settings.solve(self.grams.build_gated_matrix(gates, self.buffer), self.problem, coef_init)
        penalty = self.gating.penalty and self.gating.penalty / 2 * np.square(parameters[:, :-1]).sum()
        return GateState(parameters, activations, gates, solution, solution.objective + penalty)

    def compute_gradient(self, state: GateState) -> np.ndarray:
        """Return the gradient with respect to the parameters. At the dual optimum, β can be treated as constant."""
        coef = state.solution.coef
        gate_gradient = -coef * self.grams.matvec(state.gates * coef)
        gradient = self.inputs.backpropagate(self.gating.backpropagate(state.gates, gate_gradient))
        gradient[:, :-1] += self.gating.penalty * state.parameters[:, :-1]
        return gradient


def optimize_gate(
    objective: GatedObjective, parameters: np.ndarray, tol: float, max_steps: int
) -> tuple[GateState, list[float]]:
    """Alternate SVM solves and gradient steps until the relative decrease of the objective is at most `tol`.

    Returns:
        The final state, and the objective at the start and after each step.
    """
    state = objective(parameters)
    history = [state.objective]
    for _ in range(max_steps):
        gradient = objective.compute_gradient(state)
        norm = np.linalg.norm(gradient)
        if not norm > 0 or (next_state := _search_line(objective, state, -gradient / norm)) is None:
            return state, history
        state = next_state
        history.append(state.objective)
        if history[-2] - history[-1] <= tol * abs(history[-2]):
            return state, history
    warnings.warn(f"The gate was still improving after max_steps={max_steps}.", GateConvergenceWarning, stacklevel=2)
    return state, history


def _search_line(objective: GatedObjective, state: GateState, direction: np.ndarray) -> GateState | None:
    """Return a state with a lower objective along `direction`, or None if none is found.

    The step size starts at 1. It is doubled while the objective decreases, or else halved until it does.
    """
    activation_change = objective.inputs.compute_activations(direction)
    best, step_size = state, 1.0
    while _MIN_STEP_SIZE <= step_size <= _MAX_STEP_SIZE:
        activations = state.activations + step_size * activation_change
        candidate = objective(state.parameters + step_size * direction, activations, best.solution.coef)
        if candidate.objective < best.objective:
            if step_size < 1:
                return candidate
            best, step_size = candidate, 2 * step_size
        elif best is state:
            step_size /= 2
        else:
            break
    return None if best is state else best


@dataclass(frozen=True)
class LocalizedMethod(WeightingMethod):
    """Learns a gate from `n_restarts` random initializations, and keeps the one with the lowest objective."""

    gating: Gate
    feature_map: FeatureMap
    inputs: GateInput
    n_restarts: int
    tol: float
    max_steps: int

    def adapt_to_subproblem(self, index: int, sample_indices: np.ndarray) -> WeightingMethod:
        return replace(self, inputs=replace(self.inputs, values=self.inputs.values[sample_indices]))

    def solve_path(self, grams: Grams, task: SVMTask, Cs: list[float], settings: SolverSettings) -> SolutionPath:
        shape = (self.n_restarts, len(grams.kernels), len(self.inputs.shift) + 1)
        initial_parameters = np.random.default_rng(settings.seed).uniform(-INIT_RANGE, INIT_RANGE, shape)
        buffer = grams.allocate_buffer()
        for C in Cs:
            objective = GatedObjective(grams, task.make_dual_problem(C), self.gating, self.inputs, settings, buffer)
            runs = (optimize_gate(objective, parameters, self.tol, self.max_steps) for parameters in initial_parameters)
            state, history = min(runs, key=lambda run: run[0].objective)
            gate = FittedGate(self.gating, self.feature_map, state.parameters)
            yield SubproblemResult(np.average(state.gates, 1, task.sample_weight), state.solution, history, gate)

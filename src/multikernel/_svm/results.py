"""The results of all subproblems of a model, for one value of C."""

from typing import Any

import numpy as np

from multikernel._svm.base import SubproblemResult
from multikernel._svm.subproblems import Subproblems


class SubproblemResults:
    """Collects the result of each subproblem. `coef`, `decision` and `intercept` are in the target's original units.

    Attributes:
        weights: (n_subproblems, n_kernels).
        coef, decision: (n_entries,), in the order of `subproblems.sample_indices`.
        intercept, objective, n_iter: (n_subproblems,).
        histories: The history of the weight search of each subproblem.
        gates: The fitted gate by subproblem index; empty unless the model is localized.
        low_rank: Whether any subproblem was solved with the low-rank approximation.
    """

    def __init__(self, subproblems: Subproblems, n_kernels: int) -> None:
        self.subproblems, n_subproblems, n_entries = subproblems, len(subproblems), len(subproblems.sample_indices)
        self.weights = np.empty((n_subproblems, n_kernels))
        self.coef, self.decision = np.empty(n_entries), np.empty(n_entries)
        self.intercept, self.objective, self.n_iter = np.empty((3, n_subproblems))
        self.histories: list[list[float]] = [[]] * n_subproblems
        self.gates: dict[int, Any] = {}
        self.low_rank = False

    def store_result(self, index: int | np.ndarray, result: SubproblemResult) -> None:
        """Store the result of subproblem `index`, or the batched result of an array of indices."""
        solution, scale = result.solution, self.subproblems.target_scale
        entries: slice | np.ndarray
        if isinstance(index, int):
            entries, coef, decision = self.subproblems.get_entries(index), solution.coef, solution.decision
            self.histories[index], self.low_rank = result.history, self.low_rank or result.low_rank
            if result.gate is not None:
                self.gates[index] = result.gate
        else:
            padded_entries, mask = self.subproblems.get_padded_entries(index)
            entries, coef, decision = padded_entries[mask], solution.coef[mask], solution.decision[mask]
            for subproblem_index, history in zip(index.tolist(), result.history, strict=False):  # It may be empty.
                self.histories[subproblem_index] = history
        self.coef[entries], self.decision[entries] = scale * coef, scale * decision
        self.weights[index], self.intercept[index] = result.weights, scale * solution.intercept
        self.objective[index], self.n_iter[index] = solution.objective, solution.n_iter

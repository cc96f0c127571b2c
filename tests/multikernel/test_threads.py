import queue
import signal
import threading
import time

import numpy as np
import pytest

from multikernel import MKLClassifier
from multikernel._svm.solver import dual

X = np.random.default_rng(0).normal(size=(1200, 5))


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="The test sends a signal to one thread.")
@pytest.mark.parametrize(("n_classes", "n_jobs"), [(2, 1), (3, 2)])
def test_keyboard_interrupt_propagates_and_cancels_solvers(n_classes, n_jobs, monkeypatch):
    solve, first_call_lock, iteration_counts = dual.solve_sequentially, threading.Lock(), queue.Queue()

    def interrupt_and_solve(*arguments):
        if first_call_lock.acquire(blocking=False):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        cancel_flag, deadline = arguments[-1], time.monotonic() + 30
        while not cancel_flag[0] and time.monotonic() < deadline:
            time.sleep(0.001)
        decisions, results = solve(*arguments)
        iteration_counts.put(results[0, -1])
        return decisions, results

    monkeypatch.setattr(dual, "solve_sequentially", interrupt_and_solve)
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores the signal.
    try:
        with pytest.raises(KeyboardInterrupt):
            MKLClassifier(C=1e4, n_jobs=n_jobs).fit(X, np.arange(len(X)) % n_classes)
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    assert iteration_counts.get(timeout=300) <= 64  # Convergence takes thousands of iterations.


def test_solver_result_is_identical_in_worker_thread(monkeypatch):
    model = MKLClassifier(C=10)
    threaded = model.fit(X, X[:, 0] * X[:, 1] > 0).dual_coef_
    monkeypatch.setattr(dual, "LONG_SOLVE_COST", np.inf)
    np.testing.assert_array_equal(model.fit(X, X[:, 0] * X[:, 1] > 0).dual_coef_, threaded)

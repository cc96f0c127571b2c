"""Estimates of threads and memory."""

from hypothesis import given
from hypothesis import strategies as st

from mklstudy.models.registry import MODELS
from mklstudy.planning.resources import CostEstimate, DatasetSize, estimate_fit


@given(st.floats(1, 1e5), st.floats(500, 2e4), st.integers(1, 15), st.integers(1, 64), st.floats(1e3, 1e5))
def test_choose_threads_respects_core_and_memory_limits(seconds, mem_mb, max_threads, n_cores, max_mem_mb):
    estimate = CostEstimate(seconds, mem_mb, max_threads)
    n_threads = estimate.choose_threads(n_cores, seconds, max_mem_mb)
    assert 1 <= n_threads <= min(max_threads, n_cores)
    assert n_threads == 1 or estimate.compute_total_mem_mb(n_threads) <= max_mem_mb


def test_wide_table_gets_several_threads_for_every_model():
    for model in MODELS.values():
        assert estimate_fit(DatasetSize(300, 450_000), model, {}, 15, 15).choose_threads(2, 600) == 2

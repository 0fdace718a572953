"""Compilation caches are reused, and bounded."""

import gc
import weakref

import jax.extend
import numpy as np
import pytest

import pinn_utils as pu
from pinn_utils._core.compilation import CACHE_SIZE, compile_cached
from tests.helpers import create_initial_value_problem, record_compilations


def count_executables():
    gc.collect()
    return len(jax.extend.backend.get_backend().live_executables())


def test_compile_cached_evicts_least_recently_used_executable():
    multiply = compile_cached(static_count=1, size=2)(lambda factor, x: factor * x)
    for factor, expected_count in [(2, 1), (3, 1), (2, 0), (4, 1), (2, 0), (3, 1)]:
        with record_compilations() as compilations:
            product = multiply(factor, np.float32(5))
        assert (float(product), len(compilations)) == (5 * factor, expected_count)


def test_compile_cached_frees_evicted_executables_of_other_shapes():
    double, initial_count = compile_cached(size=2)(lambda x: 2 * x), count_executables()
    for length in range(1, 9):
        np.testing.assert_array_equal(double(np.ones(length)), np.full(length, 2))
    assert count_executables() <= initial_count + 2


@pytest.mark.slow
def test_parameter_sweep_stops_accumulating_executables():
    def train_with_rate(rate):
        problem = create_initial_value_problem(lambda t, u: -rate * u, 1)
        return pu.train(problem, pu.MLP(2, 1), pu.Fixed(), steps=1)

    rates = np.linspace(1.01, 1.99, CACHE_SIZE + 5).tolist()
    for rate in rates[: CACHE_SIZE + 1]:
        train_with_rate(rate)
    count_when_full = count_executables()
    for rate in rates[CACHE_SIZE + 1 :]:
        train_with_rate(rate)
    assert count_executables() <= count_when_full


def test_discarded_result_and_problem_are_freed():
    problem = create_initial_value_problem(lambda t, u: -u, 1)
    run = pu.train(problem, pu.MLP(2, 1), pu.Fixed(), steps=1)
    references = [weakref.ref(problem), weakref.ref(run)]
    del problem, run
    gc.collect()
    assert [reference() for reference in references] == [None, None]

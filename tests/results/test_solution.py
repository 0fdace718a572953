import pickle
import subprocess
import sys

import jax
import numpy as np
import pytest

import pinn_utils as pu
from tests.helpers import (
    SMALL_NETWORK,
    assert_same_run,
    create_cooling_problem,
    create_initial_value_problem,
)
from tools.setup_cell import ROOT


def test_field_broadcasts_across_blocks(small_run):
    u, t, x = small_run["u"], np.linspace(0, 1, 70), np.linspace(0, 1, 90)
    grid = u(t[:, None], x)
    assert grid.shape == (70, 90)
    assert grid[69, 89] == pytest.approx(u(1, 1), rel=1e-5)
    assert grid[33] == pytest.approx(u(x=list(x), t=t[33]), abs=1e-6)
    assert u(0.5, []).shape == (0,)


def test_field_supports_jit_and_grad(small_run):
    u = small_run["u"]
    assert jax.jit(jax.grad(u, 1))(0.3, 0.6) == pytest.approx(u.x(0.3, 0.6), rel=1e-4)


def test_unknown_name_raises_key_error(small_run):
    with pytest.raises(KeyError, match='no "v": it has u'):
        small_run["v"]


@pytest.mark.parametrize(
    ("position", "pattern"),
    [
        ((1.5, 0.5), "t = 1.5.*t from 0 to 1"),
        ((0.5, [0.2, -0.1]), "x from -0.1 to 0.2.*x from 0 to 1"),
    ],
)
def test_evaluation_outside_domain_raises_value_error(small_run, position, pattern):
    for field in (small_run["u"], small_run["u"].xx):
        with pytest.raises(ValueError, match=pattern):
            field(*position)


def test_evaluation_accepts_rounded_end_of_interval(small_run):
    assert small_run["u"](1 + 1e-9, -1e-9) == pytest.approx(small_run["u"](1, 0), rel=1e-5)


def test_traced_evaluation_outside_domain_is_nan(small_run):
    values = jax.jit(small_run["u"])(np.array([0.5, 1.5]), 0.5)
    assert values[0] == pytest.approx(small_run["u"](0.5, 0.5), rel=1e-5) and np.isnan(values[1])


def test_solution_can_be_evaluated_inside_term_of_other_problem(decay):
    """v' = u and v(0) = u(1), for u = exp(−t), give v(1) = 1."""
    u, line = pu.solve(decay)["u"], decay.regions[0]
    terms = [
        pu.Term("ode", line, lambda v, t: v.t(t) - u(t)),
        pu.Term("ic", line.at(t=0), lambda v, t: v(t) - u(1.0)),
    ]
    assert pu.solve(pu.Problem(terms, ["v"]))["v"](1) == pytest.approx(1, rel=1e-5)


def test_pickled_training_result_keeps_values_diagnostics_and_checkpoint():
    original = pu.train(create_cooling_problem(), SMALL_NETWORK, steps=30, batch=16)
    restored = pickle.loads(pickle.dumps(original))
    assert_same_run(restored, original)
    assert restored.status is pu.Status.COMPLETED and repr(restored) == repr(original)
    assert (restored["k"], restored["u"].t(0.3)) == (original["k"], original["u"].t(0.3))
    assert pu.diagnostics.imbalance(restored) == pu.diagnostics.imbalance(original)
    assert_same_run(*(pu.train(run.problem, steps=60, resume=run) for run in (restored, original)))


@pytest.mark.slow
def test_pickled_solve_result_is_usable_in_other_process(decay):
    code = (
        "import pickle, sys, numpy as np, pinn_utils as pu;"
        "run = pickle.load(sys.stdin.buffer);"
        "residual = pu.diagnostics.residual(run, {'t': np.array([0.5])});"
        "pickle.dump((run.status, run.error_estimate, run['u'](1), residual), sys.stdout.buffer)"
    )
    run = pu.solve(decay)
    output = subprocess.check_output(
        [sys.executable, "-c", code], input=pickle.dumps(run), cwd=ROOT
    )
    status, error_estimate, value, residual = pickle.loads(output)
    assert status is pu.Status.CONVERGED and error_estimate == run.error_estimate
    assert value == pytest.approx(np.exp(-1), rel=1e-6)
    assert residual.item() == pytest.approx(run["u"].t(0.5) + run["u"](0.5), abs=1e-12)


def test_pickling_after_mutation_keeps_values_and_never_diagnoses_other_problem():
    """Pickle holds the user's functions, which by then capture the mutated value."""
    rate = np.array(1.0)
    run = pu.train(create_initial_value_problem(lambda t, u: -rate * u, 1), SMALL_NETWORK, steps=0)
    rate[...] = 5.0
    restored = pickle.loads(pickle.dumps(run))
    assert restored["u"](0.2) == run["u"](0.2)
    with pytest.raises(ValueError, match='changed after it was solved.*term "ode"'):
        pu.diagnostics.gradients(restored)

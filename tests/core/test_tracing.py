"""Values that a user's function captures are read at each call, against closed-form results."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.interpolate import CubicSpline

import pinn_utils as pu
from pinn_utils import Box, Problem, Term
from tests.helpers import SMALL_NETWORK, UNIT_INTERVAL, create_initial_value_problem

KNOTS = np.linspace(0, 1, 4)


def test_solve_and_fit_read_constant_in_redefined_jit_function():
    """u' = c·t gives u(1) = c / 2, and y' = a·c·t fits y = t² with a = 2 / c."""
    for slope in (2.0, 5.0):
        values = slope * KNOTS
        source = jax.jit(lambda t, values=values: jnp.interp(t, KNOTS, values))
        solution = pu.solve(create_initial_value_problem(lambda t, u, f=source: f(t)))
        assert solution["u"](1) == pytest.approx(slope / 2, rel=1e-5)
        table = {"t": KNOTS, "y": KNOTS**2}
        fit = pu.ode.fit(lambda t, y, a, f=source: a * f(t), table, {"y": 0}, {"a": 1})
        assert fit.params["a"] == pytest.approx(2 / slope, rel=1e-5)


def test_solve_calls_current_function_in_pure_callback():
    """The spline reproduces c·t², so that u(1) = c / 3."""

    def source(t, u):
        result = jax.ShapeDtypeStruct((), t.dtype)
        return jax.pure_callback(
            lambda t: spline(t).astype(t.dtype), result, t, vmap_method="expand_dims"
        )

    for coefficient in (3.0, 12.0):
        spline = CubicSpline(KNOTS, coefficient * KNOTS**2)
        solution = pu.solve(create_initial_value_problem(source), tolerance=1e-4)
        assert solution["u"](1) == pytest.approx(coefficient / 3, rel=1e-4)


def test_train_reads_value_captured_by_predicate():
    """The loss of the residual k·t, at k = 1, is the mean of t² below the threshold."""
    threshold = np.array(1.0)
    region = UNIT_INTERVAL.where(lambda t: t < threshold)
    terms = [
        Term("all", UNIT_INTERVAL, lambda u, t: u(t)),
        Term("part", region, lambda t, k: k * t),
    ]
    for threshold[...] in (0.9, 0.3):
        run = pu.train(Problem(terms, unknowns={"k": 1}), SMALL_NETWORK, steps=0, batch=2000)
        assert run.history["loss/part"][0] == pytest.approx(threshold**2 / 3, rel=0.06)


def test_solve_reads_value_captured_by_predicate():
    """A source of (s − t)³ that is switched off at s gives u(2) = s⁴ / 4."""
    line, switch = Box(t=(0, 2)), {}
    on, off = line.where(lambda t: t < switch["time"]), line.where(lambda t: t >= switch["time"])
    for switch["time"] in (0.8, 1.4):
        terms = [
            Term("on", on, lambda u, t: u.t(t) - (switch["time"] - t) ** 3),
            Term("off", off, lambda u, t: u.t(t)),
            Term("ic", line.at(t=0), lambda u, t: u(t)),
        ]
        solution = pu.solve(Problem(terms), tolerance=1e-2)
        assert solution["u"](2) == pytest.approx(switch["time"] ** 4 / 4, rel=1e-2)


def test_captured_array_is_usable_in_both_precisions(tmp_path):
    values = 4 * KNOTS
    problem = create_initial_value_problem(lambda t, u: jnp.interp(t, KNOTS, values))
    trained = pu.train(problem, SMALL_NETWORK, steps=5)
    trained.save(tmp_path / "run")
    solved = pu.solve(problem)
    assert solved["u"](1) == pytest.approx(2, rel=1e-6)
    assert (trained["u"](1).dtype, solved["u"](1).dtype) == (np.float32, np.float64)
    outside_package = jnp.interp(0.25, KNOTS, values)
    assert outside_package == pytest.approx(1) and outside_package.dtype == np.float32


def test_save_records_problem_as_solved_after_loop_variable_changes(tmp_path):
    runs = []
    for rate in (2.0, 4.0):
        problem = create_initial_value_problem(lambda t, u: -rate * u, 1)  # noqa: B023
        runs.append(pu.train(problem, SMALL_NETWORK, steps=0))
    runs[0].save(tmp_path / "run")
    loaded = pu.load(tmp_path / "run", create_initial_value_problem(lambda t, u: -2.0 * u, 1))
    assert loaded["u"](0.2) == runs[0]["u"](0.2)
    with pytest.raises(ValueError, match="another problem"):
        pu.load(tmp_path / "run", problem)

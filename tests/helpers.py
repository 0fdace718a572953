"""Small problems and assertions that several test modules share."""

from contextlib import contextmanager

import jax
import jax.numpy as jnp
import numpy as np

from pinn_utils import MLP, Box, Points, Problem, Term

UNIT_INTERVAL = Box(t=(0, 1))
SMALL_NETWORK = MLP(8, 2)


def create_initial_value_problem(rhs, initial_value=0.0, interval=(0, 1), **options):
    """Return u' = rhs(t, u) on `interval`, with u = `initial_value` at its start."""
    line = Box(t=interval)
    terms = [
        Term("ode", line, lambda u, t: u.t(t) - rhs(t, u(t))),
        Term("ic", line.at(t=interval[0]), lambda u, t: u(t) - initial_value),
    ]
    return Problem(terms, **options)


def create_cooling_problem(
    rate=2.0, small_coefficient=1e-9, end=1.0, observed=(1.0, 0.5), t=(0.0, 0.5), name="data"
):
    """With its defaults this is the problem of most files in fixtures/, so they must not change."""

    def equation(u, t, k):
        return u.t(t) + rate * k * u(t) + small_coefficient * u.tt(t) ** 2

    data = Term(name, Points(t=t, observed=observed), lambda u, t, observed: u(t) - observed)
    return Problem([Term("ode", Box(t=(0, end)), equation), data], unknowns={"k": 1.0})


def create_disk_problem(radius=1.0):
    """With its default this is the problem of fixtures/disk_v2.npz."""
    disk = Box(x=(-1, 1), y=(-1, 1)).where(lambda x, y: jnp.hypot(x, y) < radius)
    terms = [
        Term("pde", disk, lambda u, x, y: u.x(x, y) + u(x, y) - y),
        Term("bc", disk.at(x=0), lambda u, x, y: u(x, y) - 1),
    ]
    return Problem(terms)


def assert_same_run(actual, expected):
    assert actual.history.keys() == expected.history.keys()
    for key in expected.history.keys() - {"seconds"}:
        np.testing.assert_array_equal(actual.history[key], expected.history[key], err_msg=key)
    jax.tree.map(np.testing.assert_array_equal, actual.params, expected.params)


_compilation_logs = []


def _log_compilation(event, duration_secs, **details):
    if "backend_compile" in event:
        for log in _compilation_logs:
            log.append(details.get("fun_name"))


jax.monitoring.register_event_duration_secs_listener(_log_compilation)


@contextmanager
def record_compilations():
    """Yield a list that receives one entry for each program that XLA compiles in the block."""
    _compilation_logs.append(log := [])
    try:
        yield log
    finally:
        _compilation_logs.pop()

"""What all libraries share: the problems' formulas, the error metric, and the command line.

This is imported in the peers' environments too, so it needs only JAX and NumPy.
"""

import argparse
import json
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.numpy import cos, exp, pi, sin

NU = 0.01 / pi
WARM_UP_STEPS, TIMED_STEPS = 1000, 3000  # Adam steps

Curve = list[tuple[float, float]]  # seconds since the call, and the error then


class Case(NamedTuple):
    """An equation in t and x, whose conditions are the exact solution's values on the edges."""

    t: tuple[float, float]
    x: tuple[float, float]
    residual: Callable[..., Any]  # of u's derivatives by name, t and x
    exact: Callable[[Any, Any], Any]
    target_error: float

    def create_grid(self) -> np.ndarray:
        axes = np.linspace(*self.t, 100), np.linspace(*self.x, 100)
        return np.stack(np.meshgrid(*axes), -1).reshape(-1, 2)


def klein_gordon(t: Any, x: Any) -> Any:
    return x * cos(5 * pi * t) + (t * x) ** 3


def klein_gordon_residual(d: Callable[[str], Any], t: Any, x: Any) -> Any:
    linear = -25 * pi**2 * x * cos(5 * pi * t) + 6 * t * x**3 - 6 * x * t**3
    return d("tt") - d("xx") + d("") ** 3 - linear - klein_gordon(t, x) ** 3


def helmholtz(t: Any, x: Any) -> Any:
    """Here t is a second coordinate of space."""
    return sin(pi * t) * sin(4 * pi * x)


def helmholtz_residual(d: Callable[[str], Any], t: Any, x: Any) -> Any:
    return d("tt") + d("xx") + d("") - (1 - 17 * pi**2) * helmholtz(t, x)


def burgers(t: Any, x: Any) -> Any:
    """Cole and Hopf's integral, from u = −sin πx, by Gauss-Hermite quadrature."""
    nodes, weights = np.polynomial.hermite.hermgauss(150)
    y = x - 2 * jnp.sqrt(NU * t) * nodes
    density = weights * exp(-cos(pi * y) / (2 * pi * NU))
    return -(sin(pi * y) * density).sum() / density.sum()


def burgers_residual(d: Callable[[str], Any], t: Any, x: Any) -> Any:
    return d("t") + d("") * d("x") - NU * d("xx")


CASES = {
    "Klein-Gordon": Case((0, 1), (0, 1), klein_gordon_residual, klein_gordon, 1e-6),
    "Helmholtz": Case((-1, 1), (-1, 1), helmholtz_residual, helmholtz, 1e-4),
    "Burgers": Case((0, 1), (-1, 1), burgers_residual, burgers, 1e-4),
}


def run_task(
    time_step: Callable[[int], float], record_convergence: Callable[..., Curve] | None = None
) -> None:
    """Run the task that the command line names, and print its result as a last line of JSON."""
    parser = argparse.ArgumentParser()
    parser.add_argument("task", choices=["step", *(CASES if record_convergence else ())])
    parser.add_argument("seed", type=int)
    parser.add_argument("timeout", type=float)
    task, seed, timeout = vars(parser.parse_args()).values()
    if task == "step" or record_convergence is None:
        print(json.dumps({"time": time_step(seed), "reached": True}))
        return
    curve = record_convergence(task, seed, timeout)
    converged_rows = [row for row in curve if row[1] <= CASES[task].target_error]
    time, error = (
        converged_rows[0] if converged_rows else (curve[-1][0], min(error for _, error in curve))
    )
    print(json.dumps({"time": time, "reached": bool(converged_rows), "error": error}))

"""pinn_utils: ``train`` with its defaults, and ``solve`` with only a tolerance and a timeout."""

import time
from functools import partial
from typing import Any

import jax.numpy as jnp
import scipy.stats  # noqa: F401  (solve imports it late; no library's imports are timed)

import pinn_utils as pu
from pinn_utils import Box, Problem, Term, solve

from .cases import CASES, TIMED_STEPS, WARM_UP_STEPS, Curve, run_task


def create_burgers_problem() -> Problem:
    case = CASES["Burgers"]

    def equation(u: Any, t: Any, x: Any) -> Any:
        return case.residual(lambda letters: (getattr(u, letters) if letters else u)(t, x), t, x)

    box = Box(t=case.t, x=case.x)
    initial = Term("ic", box.at(t=0), lambda u, t, x: u(t, x) + jnp.sin(jnp.pi * x))
    ends = [Term("bc", box.at(x=end), lambda u, t, x: u(t, x)) for end in case.x]
    return Problem([Term("pde", box, equation), initial, *ends], exact={"u": case.exact})


def time_step(seed: int) -> float:
    """Includes resampling, loss weighting and recording, none of which the peers do."""
    train = partial(pu.train, Problem(pu.equations.klein_gordon().terms), seed=seed)
    history = train(steps=WARM_UP_STEPS + TIMED_STEPS).history
    return (
        1000
        * (history["seconds"][-1] - history["seconds"][history["step"] == WARM_UP_STEPS][0])
        / TIMED_STEPS
    )


def record_convergence(name: str, seed: int, timeout: float) -> Curve:
    start_time = time.perf_counter()
    constructors: dict[str, Any] = {
        "Klein-Gordon": pu.equations.klein_gordon,
        "Helmholtz": pu.equations.helmholtz,
    }
    problem = constructors[name]() if name in constructors else create_burgers_problem()
    setup_seconds = time.perf_counter() - start_time
    history = solve(problem, seed, timeout, CASES[name].target_error).history
    return list(zip(setup_seconds + history["seconds"], history["error"], strict=True))


if __name__ == "__main__":
    run_task(time_step, record_convergence)

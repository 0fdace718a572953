"""The time of a reference step, by weighting scheme and network, and in chapter 1's loop."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import nbformat
import numpy as np
import pandas as pd

import pinn_utils as pu
from pinn_utils.weighting import annealing_target
from tools.setup_cell import ROOT

from .results import get_peak_megabytes, store_table, time_call

STEPS, ROUNDS, OMEGA = 1000, 5, 5 * np.pi


def create_plain_loop(weighted: bool) -> Callable[[], Any]:
    """Chapter 1's own cells, with M2's update added after every tenth step if ``weighted``."""
    chapter: dict[str, Any] = {}
    for cell in nbformat.read(ROOT / "chapters/en/01_from_scratch.ipynb", as_version=4).cells:
        if "plain-loop" in cell.metadata.get("tags", ()):
            exec(cell.source, chapter)

    @jax.jit
    def update_weights(theta: Any, key: jax.Array, weights: jax.Array) -> jax.Array:
        def compute_matrices(i: int) -> list[jax.Array]:
            gradient = jax.grad(lambda p: weights[i] * chapter["losses"](p, key, OMEGA)[i])(theta)
            return [matrix for matrix, _ in gradient]

        targets = jnp.array(
            [1, *(annealing_target(compute_matrices(0), compute_matrices(i)) for i in (1, 2))]
        )
        return 0.9 * weights + 0.1 * targets

    def run_loop() -> Any:
        theta, key, weights = chapter["init"](jax.random.key(0)), jax.random.key(1), jnp.ones(3)
        state = chapter["adam"].init(theta)
        for step in range(STEPS):
            theta, state, key = chapter["step"](theta, state, key, OMEGA, weights)
            if weighted and step % 10 == 0:
                weights = update_weights(theta, key, weights)
        return jax.block_until_ready(theta)

    return run_loop


def create_matmul_loop() -> Callable[[], Any]:
    """A step's unavoidable part: four 50 × 50 layers, each forwards once and backwards twice.

    The columns are 128 points times nine: u and four derivatives inside, u and u_t at the start,
    and u on two edges.
    """
    weight, columns = jnp.eye(50), jnp.ones((50, 9 * 128))
    loop = jax.jit(lambda w, h: jax.lax.fori_loop(0, 12 * STEPS, lambda _, h: w @ h, h))
    return lambda: loop(weight, columns).block_until_ready()


def main() -> None:
    reference = pu.equations.klein_gordon()
    total_seconds, _ = time_call(
        partial(pu.train, reference)
    )  # first, so that the memory is this run's alone
    store_table(
        "step",
        "reference",
        pd.DataFrame(
            [
                {
                    "run": "M2, 40,001 steps",
                    "seconds": total_seconds,
                    "peak MB": round(get_peak_megabytes()),
                }
            ]
        ),
    )

    problem = pu.Problem(reference.terms)  # like the plain loop, it measures no error on the way
    train = partial(partial, pu.train, problem, steps=STEPS)
    loops: dict[str, Callable[[], Any]] = {
        "Fixed": train(weighting=pu.Fixed()),
        "Annealing": train(),
        "Annealing (quantile)": train(weighting=pu.Annealing(statistic="quantile")),
        "Annealing (log)": train(weighting=pu.Annealing(statistic="log")),
        "GradNorm": train(weighting=pu.GradNorm()),
        "NTK": train(weighting=pu.NTK()),
        "Annealing with GatedMLP": train(network=pu.GatedMLP()),
        "Annealing with Fourier features": train(network=pu.MLP(fourier=2)),
        "matrix products alone": create_matmul_loop(),
        "plain loop (M1)": create_plain_loop(weighted=False),
        "plain loop (M2)": create_plain_loop(weighted=True),
    }
    rounds = pd.DataFrame(
        [{k: time_call(run)[0] for k, run in loops.items()} for _ in range(1 + ROUNDS)]
    )
    table = (1000 * rounds[1:] / STEPS).agg(["median", "min", "max"]).T.add_suffix(" ms")
    table["over Fixed"] = rounds[1:].div(rounds["Fixed"][1:], axis=0).median()
    store_table("step", "step", table.reset_index(names="loop"))


if __name__ == "__main__":
    main()

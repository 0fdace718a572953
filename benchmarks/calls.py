"""Every public call, first and repeated, on a small and a large input, each in a fresh process.

python -m benchmarks.calls [NAME ...]   times only the calls whose names start with a NAME
"""

import io
import multiprocessing
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

import pinn_utils as pu
from pinn_utils import Box, Problem, Term
from tools.setup_cell import ROOT

from .results import get_peak_megabytes, load_table, store_table, time_call

Call = Callable[[int], Any]  # called with 0, then 1, which changes a seed, length or guess
STEPS = 20


def create_diffusion_problem(
    order: int = 2, coordinate_count: int = 2, field_count: int = 1
) -> Problem:
    """A chain of coupled fields, each with derivatives of `order` along each spatial axis."""
    box = Box(t=(0, 3), **dict.fromkeys("xyz"[: coordinate_count - 1], (-1, 2)))
    names, axes = [f"c{i}" for i in range(field_count)], list(box.bounds)

    def equation(**scope: Any) -> list[Any]:
        position, chain = [scope[axis] for axis in axes], [scope[name] for name in names]
        return [
            c.t(*position)
            - sum(getattr(c, a * order)(*position) for a in axes[1:])
            + c(*position) * chain[i - 1](*position)
            for i, c in enumerate(chain)
        ]

    def condition(**scope: Any) -> list[Any]:
        return [scope[name](*(scope[a] for a in axes)) - jnp.cos(scope["x"]) for name in names]

    boundary_terms = [
        Term("bc", box.at(**{axis: end}), condition) for axis in axes[1:] for end in (-1, 2)
    ]
    return Problem(
        [Term("pde", box, equation), Term("ic", box.at(t=0), condition), *boundary_terms], names
    )


def prepare_train(problem: Problem | None = None, **settings: Any) -> Call:
    problem = problem or create_diffusion_problem()
    return lambda i: pu.train(problem, steps=STEPS + i, seed=i, **settings)


def prepare_solve(wavenumber: int) -> Call:
    line = Box(x=(0, 7))
    problem = Problem([
        Term("ode", line, lambda u, x: u.xx(x) - u(x) - u(x) ** 3 - 5 * jnp.sin(wavenumber * x)),
        *(Term("bc", line.at(x=end), lambda u, x: u(x) - 1) for end in (0, 7)),
    ])  # fmt: skip
    return lambda i: pu.solve(problem, seed=i, tolerance=1e-4)


def bind_solution(call: Callable[[pu.Solution, int], Any], width: int = 50) -> Call:
    return partial(call, pu.train(create_diffusion_problem(), pu.MLP(width), steps=0))


def prepare_evaluation(point_count: int) -> Call:
    t, x = np.random.default_rng(0).random((2, point_count))
    return bind_solution(lambda run, i: run["c0"].xx(t[i:], x[i:]))


def prepare_diagnostic(name: str, batch: int) -> Call:
    return bind_solution(lambda run, i: getattr(pu.diagnostics, name)(run, batch=batch, seed=i))


def prepare_plot(name: str, width: int) -> Call:
    return bind_solution(lambda run, _: getattr(pu.plot, name)(run).savefig(io.BytesIO()), width)


def prepare_save_and_load(width: int) -> Call:
    def save_and_load(run: pu.Solution, _: int) -> None:
        with tempfile.TemporaryDirectory() as directory:
            run.save(Path(directory, "run"))
            pu.load(Path(directory, "run"), run.problem)

    return bind_solution(save_and_load, width)


def simulate_cooling(row_count: int) -> dict[str, np.ndarray]:
    t = np.linspace(0, 40, row_count)
    return {
        "t": t,
        "T": 21 + 70 * np.exp(-t / 13) + np.random.default_rng(0).normal(0, 0.3, row_count),
    }


def prepare_fit(row_count: int) -> Call:
    fit = partial(
        pu.ode.fit, lambda t, T, k, room: k * (room - T), simulate_cooling(row_count), {"T": 91}
    )
    return lambda i: fit({"k": 0.5 + i, "room": 10})


def prepare_learn(row_count: int) -> Call:
    return lambda i: pu.ode.learn(simulate_cooling(row_count), seed=i, steps=300 + i)


# By name: the function that prepares the call for an input size, the size's unit, and two sizes.
CALLS: dict[str, tuple[Callable[[int], Call], str, int, int]] = {
    "train, MLP": (lambda n: prepare_train(batch=n), "batch", 128, 65_536),
    "train, wide": (lambda n: prepare_train(network=pu.MLP(n)), "width", 25, 256),
    "train, GatedMLP": (lambda n: prepare_train(network=pu.GatedMLP(n)), "width", 25, 256),
    "train, Fourier": (lambda n: prepare_train(network=pu.MLP(n, fourier=3)), "width", 25, 256),
    "train, Fixed": (lambda n: prepare_train(weighting=pu.Fixed(), batch=n), "batch", 128, 1280),
    "train, GradNorm": (
        lambda n: prepare_train(weighting=pu.GradNorm(), batch=n),
        "batch",
        128,
        1280,
    ),
    "train, NTK": (lambda n: prepare_train(weighting=pu.NTK(), batch=n), "batch", 128, 1280),
    "train, high order": (
        lambda n: prepare_train(create_diffusion_problem(order=n)),
        "order",
        3,
        4,
    ),
    "train, space": (
        lambda n: prepare_train(create_diffusion_problem(coordinate_count=n)),
        "coordinates",
        3,
        4,
    ),
    "train, system": (
        lambda n: prepare_train(create_diffusion_problem(field_count=n)),
        "fields",
        2,
        10,
    ),
    "solve": (prepare_solve, "wavenumber", 1, 10),
    "a field's u.xx": (prepare_evaluation, "points", 1000, 1_000_000),
    "gradients": (partial(prepare_diagnostic, "gradients"), "batch", 128, 1280),
    "hessian_eigenvalues": (partial(prepare_diagnostic, "hessian_eigenvalues"), "batch", 128, 1280),
    "ntk_eigenvalues": (partial(prepare_diagnostic, "ntk_eigenvalues"), "batch", 128, 1280),
    "plot.solution": (partial(prepare_plot, "solution"), "width", 25, 256),
    "plot.gradient_histograms": (partial(prepare_plot, "gradient_histograms"), "width", 25, 256),
    "save and load": (prepare_save_and_load, "width", 25, 256),
    "ode.fit": (prepare_fit, "rows", 30, 30_000),
    "ode.learn": (prepare_learn, "rows", 30, 30_000),
}


def measure_call(name: str) -> dict[str, Any]:
    prepare_call, unit, *sizes = CALLS[name]
    row: dict[str, Any] = {"call": name, "input": f"{unit} {sizes[0]:,} and {sizes[1]:,}"}
    events: list[str] = []

    def record_event(event: str, duration_secs: float, **_: Any) -> None:
        events.append(event)

    jax.monitoring.register_event_duration_secs_listener(record_event)
    recompilation_count = 0
    for label, size in zip(("small", "large"), sizes, strict=True):
        call = prepare_call(size)
        row[f"{label}, first"] = time_call(partial(call, 0))[0]
        events.clear()
        row[f"{label}, again"] = time_call(partial(call, 1))[0]
        recompilation_count += sum("backend_compile" in event for event in events)
    return row | {"compiled again": recompilation_count, "peak MB": round(get_peak_megabytes())}


def time_commands() -> pd.DataFrame:
    def time_command(*command: Any) -> float:
        return time_call(partial(subprocess.run, command, check=True, capture_output=True))[0]

    imports = ["import jax", "import pinn_utils"]
    rounds = [[time_command(sys.executable, "-c", code) for code in imports] for _ in range(5)]
    with tempfile.TemporaryDirectory() as directory:
        builder = Path(sys.executable).with_name("jupyter-book")
        build_seconds = time_command(builder, "build", ROOT, "--path-output", directory)
    times = [*np.median(rounds, axis=0), build_seconds]
    return pd.DataFrame({"command": [*imports, "jupyter-book build ."], "seconds": times})


def main() -> None:
    prefixes = tuple(sys.argv[1:]) or ("",)
    rows = {row["call"]: row for row in load_table("calls").to_dict("records")}
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for name in (name for name in CALLS if name.startswith(prefixes)):
            rows[name] = pool.apply(measure_call, (name,))
            print(rows[name], flush=True)
    store_table("calls", "calls", pd.DataFrame([rows[name] for name in CALLS if name in rows]))
    if "commands".startswith(prefixes):
        store_table("calls", "commands", time_commands())


if __name__ == "__main__":
    main()

"""The many-seed runs behind chapters 6, 7 and 10. An interrupted sweep resumes.

python -m benchmarks.sweeps [paper] [rules] [fourier] [frequencies] [best] [cavity]
"""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

import optax
import pandas as pd

import pinn_utils as pu
from pinn_utils.equations import cavity, gap_to_ghia, helmholtz, klein_gordon, two_frequencies

from .results import load_table, store_table

SEEDS = range(5)
CHECKPOINTS = (1000, 5000, 10_000, 20_000)
PROBLEMS: dict[str, Callable[[], pu.Problem]] = {
    "Klein-Gordon": klein_gordon,
    "Helmholtz": helmholtz,
    "two frequencies": two_frequencies,
    "velocity": cavity,
    "stream function": partial(cavity, stream=True),
}

Settings = dict[str, dict[str, Any]]  # arguments of train, by label

PAPER: Settings = {
    "M1": dict(weighting=pu.Fixed()),
    "M2": dict(),
    "M3": dict(network=pu.GatedMLP(), weighting=pu.Fixed()),
    "M4": dict(network=pu.GatedMLP()),
}
SCHEMES: Settings = {
    "decay 0": dict(weighting=pu.Annealing(decay=0)),
    "decay 0.99": dict(weighting=pu.Annealing(decay=0.99)),
    "every 100": dict(weighting=pu.Annealing(every=100)),
    "every 1000": dict(weighting=pu.Annealing(every=1000)),
    "quantile": dict(weighting=pu.Annealing(statistic="quantile")),
    "log": dict(weighting=pu.Annealing(statistic="log")),
    "unweighted": dict(weighting=pu.Annealing(weighted=False)),
    "M1 raw": dict(network=pu.MLP(normalise=False), weighting=pu.Fixed()),
    "M2 raw": dict(network=pu.MLP(normalise=False)),
    "settled": dict(weighting=pu.Fixed(ic=40, bc=230)),
    "constants": dict(weighting=pu.Fixed(ic=1e3, bc=1e4)),
    "GradNorm": dict(weighting=pu.GradNorm()),
    "NTK": dict(weighting=pu.NTK()),
}
FOURIER: Settings = {
    "Fourier": dict(network=pu.MLP(fourier=2), weighting=pu.Fixed()),
    "Fourier, weighted": dict(network=pu.MLP(fourier=2)),
}
FREQUENCIES: Settings = {
    "plain": dict(network=pu.MLP(50, 2), weighting=pu.Fixed()),
    "plain, weighted": dict(network=pu.MLP(50, 2)),
    "gated": dict(network=pu.GatedMLP(50, 2), weighting=pu.Fixed()),
    "gated, weighted": dict(network=pu.GatedMLP(50, 2)),
    "Fourier": dict(network=pu.MLP(50, 2, fourier=(1, 20)), weighting=pu.Fixed()),
    "Fourier, weighted": dict(network=pu.MLP(50, 2, fourier=(1, 20))),
    **{f"scale {s}": dict(network=pu.MLP(50, 2, fourier=s)) for s in (1, 5, 20, 100)},
}
BEST: Settings = {"best": dict(network=pu.MLP(fourier=2), weighting=pu.NTK(every=100))}

CAVITY: Settings = {
    "plain": dict(network=pu.MLP(32, 3), weighting=pu.Fixed(), batch=64),
    "weighted": dict(network=pu.MLP(32, 3), batch=64),
}
SOLVE: Settings = {"solve": dict(tolerance=0.05)}


def create_cosine_schedule(steps: int) -> dict[str, Any]:
    """Return arguments of `train`: Adam at a rate from above the reference's to far below it."""
    rate = optax.warmup_cosine_decay_schedule(0, 3e-3, 200, steps, 3e-6)
    return dict(optimizer=optax.adam(rate, b2=0.99), steps=steps)


# For each sweep: the settings common to its runs, and the runs by problem.
SWEEPS: dict[str, tuple[dict[str, Any], dict[str, Settings]]] = {
    "paper": ({}, {"Klein-Gordon": PAPER, "Helmholtz": PAPER}),
    "rules": (dict(steps=20_000), {"Klein-Gordon": SCHEMES}),
    "fourier": (dict(steps=20_000), {"Helmholtz": FOURIER}),
    "frequencies": (create_cosine_schedule(10_000), {"two frequencies": FREQUENCIES}),
    "best": (create_cosine_schedule(40_001), {"Klein-Gordon": BEST, "Helmholtz": BEST}),
    "cavity": (
        create_cosine_schedule(20_000),
        {"velocity": CAVITY, "stream function": CAVITY | SOLVE},
    ),
}


def measure_run(problem: pu.Problem, settings: dict[str, Any], seed: int) -> dict[str, Any]:
    if "tolerance" in settings:
        run = pu.solve(problem, seed, tolerance=settings["tolerance"])
    else:
        run = pu.train(problem, seed=seed, **settings)
    history = pd.DataFrame(run.history).set_index("step")
    if not problem.exact:
        return {"steps": history.index[-1], "error": gap_to_ghia(run)}
    last_row = history.iloc[-1]
    row = {"steps": history.index[-1], "error": last_row["error"]}
    row |= {f"at {step}": history["error"].get(step) for step in CHECKPOINTS}
    final_medians = history.tail(50).median()  # the weights fluctuate from step to step
    return row | {
        name: final_medians[f"weight/{name}"] / final_medians["weight/pde"]
        for name in problem.names[1:]
    }


def run_sweep(name: str) -> None:
    """Store each run as it finishes, and skip the runs that are already stored."""
    rows = load_table(f"sweep_{name}").to_dict("records")
    stored_runs = {(row["problem"], row["run"], row["seed"]) for row in rows}
    common_settings, problems = SWEEPS[name]
    for seed in SEEDS:
        for title, runs in problems.items():
            for label, settings in runs.items():
                if (title, label, seed) not in stored_runs:
                    metrics = measure_run(PROBLEMS[title](), common_settings | settings, seed)
                    rows.append({"problem": title, "run": label, "seed": seed, **metrics})
                    store_table(f"sweeps {name}", f"sweep_{name}", pd.DataFrame(rows), show=False)
                    print(f"{title}, {label}, seed {seed}: {metrics['error']:.2e}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(SWEEPS)}; by default all")
    for name in parser.parse_args().names or SWEEPS:
        if name not in SWEEPS:
            parser.error(f'names has "{name}", but the sweeps are {", ".join(SWEEPS)}')
        run_sweep(name)


if __name__ == "__main__":
    main()

"""Resident memory during a parameter sweep: many different problems, solved in one process.

python -m benchmarks.memory [train] [solve] [ode.fit]
"""

import argparse
import gc
import multiprocessing
import os
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import pinn_utils as pu
from pinn_utils import Box, Problem, Term

from .results import load_table, store_table

PROBLEM_COUNTS = (20, 200)  # after which the memory is measured


def get_resident_megabytes() -> float:
    """Return the current resident memory of this process, which unlike its peak can decrease."""
    gc.collect()
    if (statm := Path("/proc/self/statm")).exists():
        return int(statm.read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(os.getpid())])) / 2**10


def create_decay_problem(rate: float) -> Problem:
    """`rate` is a captured constant, so each value gives a different program to compile."""
    line = Box(t=(0, 1))
    return Problem([
        Term("ode", line, lambda u, t: u.t(t) + rate * u(t)),
        Term("ic", line.at(t=0), lambda u, t: u(t) - 1),
    ])  # fmt: skip


def fit_decay(rate: float) -> Any:
    times = np.linspace(0, 1, 8)
    table = {"t": times, "y": np.exp(-times)}
    return pu.ode.fit(lambda t, y, k: -rate * k * y, table, {"y": 1}, {"k": 1})


CALLS: dict[str, Callable[[float], Any]] = {
    "train": lambda rate: pu.train(create_decay_problem(rate), pu.MLP(8, 2), steps=10),
    "solve": lambda rate: pu.solve(create_decay_problem(rate), tolerance=1e-3),
    "ode.fit": fit_decay,
}


def measure_sweep(name: str, problem_counts: tuple[int, int] = PROBLEM_COUNTS) -> dict[str, Any]:
    """Call `CALLS[name]` with different rates, discarding each result."""
    megabytes = {}
    for count, rate in enumerate(np.linspace(1, 2, problem_counts[-1]).tolist(), 1):
        CALLS[name](rate)
        if count in problem_counts:
            megabytes[f"MB after {count}"] = round(get_resident_megabytes())
    early, final = megabytes.values()
    return {"call": name, **megabytes, "ratio": final / early}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=list(CALLS), help="by default all")
    names = parser.parse_args().names or list(CALLS)
    rows = {row["call"]: row for row in load_table("memory").to_dict("records")}
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for name in names:
            rows[name] = pool.apply(measure_sweep, (name,))
            store_table("memory", "memory", pd.DataFrame([rows[n] for n in CALLS if n in rows]))


if __name__ == "__main__":
    main()

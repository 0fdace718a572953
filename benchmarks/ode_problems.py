"""Problems for timing `fit`: published models, on observations simulated with 3% noise."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp


@dataclass
class Case:
    rhs: Callable[..., Any]
    start: dict[str, float]
    true_params: dict[str, float]
    times: np.ndarray
    unobserved_states: tuple[str, ...] = ()

    def solve(self, parameters: Any, times: np.ndarray, rtol: float) -> np.ndarray:
        """Return the states at `times` by LSODA, which is SciPy's fastest method here."""
        y0 = list(self.start.values())
        trajectory = solve_ivp(
            lambda t, y: self.rhs(t, *y, *parameters),
            (0, times[-1]),
            y0,
            "LSODA",
            times,
            rtol=rtol,
            atol=1e-3 * rtol * max(y0),
        )
        return trajectory.y.T

    def simulate_observations(self, seed: int, row_count: int | None = None) -> pd.DataFrame:
        times = self.times if row_count is None else np.linspace(0, self.times[-1], row_count)
        exact_states = self.solve(list(self.true_params.values()), times, 1e-10)
        noise = (
            0.03
            * exact_states.std(axis=0)
            * np.random.default_rng(seed).normal(size=exact_states.shape)
        )
        table = pd.DataFrame(exact_states + noise, pd.Index(times, name="t"), list(self.start))
        return table.drop(columns=list(self.unobserved_states)).reset_index()


def competition(
    t: Any, x1: Any, x2: Any, r1: Any, r2: Any, a1: Any, a2: Any, b1: Any, b2: Any
) -> Any:
    return r1 * x1 * (1 - b1 * x1) - a1 * x1 * x2, r2 * x2 * (1 - b2 * x2) - a2 * x1 * x2


def chain(t: Any, a: Any, b: Any, c: Any, k1: Any, k2: Any, k3: Any) -> Any:
    return -k1 * a, k1 * a - k2 * b + k3 * c, k2 * b - k3 * c


def cracking(t: Any, oil: Any, gas: Any, k1: Any, k2: Any, k3: Any) -> Any:
    return -(k1 + k3) * oil**2, k1 * oil**2 - k2 * gas


def epidemic(t: Any, S: Any, I: Any, beta: Any, gamma: Any) -> Any:
    return -beta * S * I / 763, beta * S * I / 763 - gamma * I


def predation(t: Any, hare: Any, lynx: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    return (a - b * lynx) * hare, (d * hare - c) * lynx


SPECIES = dict(r1=0.1, r2=0.3, a1=1e-4, a2=2e-4, b1=2e-3, b2=3e-3)
CASES = {
    "two species": Case(competition, dict(x1=100, x2=150), SPECIES, np.linspace(0, 60, 21)),
    "reaction chain": Case(
        chain, dict(a=100, b=0, c=0), dict(k1=9e-5, k2=3e-4, k3=4e-5), np.linspace(0, 4e4, 9)
    ),
    "cracking": Case(cracking, dict(oil=1, gas=0), dict(k1=12, k2=8, k3=1), np.linspace(0, 1, 21)),
    "epidemic": Case(
        epidemic, dict(S=762, I=1), dict(beta=1.7, gamma=0.44), np.arange(15.0), ("S",)
    ),
    "predation": Case(
        predation, dict(hare=30, lynx=4), dict(a=0.55, b=0.028, c=0.84, d=0.027), np.arange(21.0)
    ),
}

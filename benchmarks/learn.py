"""A training step of ode_rnn's three models: `pu.ode.learn` beside PyTorch, interleaved.

The argument is the Python of an environment that has torch: `python -m benchmarks.learn PYTHON`.
"""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Any

import jax
import optax
import pandas as pd

from pinn_utils.ode import LSTM, Euler, Hybrid, Rates, learn

from .ode_problems import competition
from .results import store_table, time_call

TABLE = {
    "t": [0, 10, 15, 30, 36, 40, 42],
    "x1": [100, 165, 197, 280, 305, 318, 324],
    "x2": [150, 283, 290, 276, 269, 266, 264],
}
GUESS = dict(r1=0.1, r2=0.1, a1=1e-3, a2=1e-3, b1=1e-3, b2=1e-3)
STEPS, ROUNDS = 1500, 3


def compute_clipped_rates(t: Any, x1: Any, x2: Any, **parameters: Any) -> Any:
    return [rate.clip(-1e5, 1e5) for rate in competition(t, x1, x2, **parameters)]


def main() -> None:
    models: dict[str, Any] = {
        "(a) equation": Hybrid(compute_clipped_rates, GUESS, width=0, stepper=Euler(1)),
        "(b) network": Rates(width=64, depth=2, activation=jax.nn.selu, stepper=Euler(1)),
        "(c) LSTM": LSTM(h=1),
    }
    train = partial(learn, TABLE, steps=STEPS, optimizer=optax.adam(1e-4), raw=True)
    first_seconds = {name: time_call(partial(train, model))[0] for name, model in models.items()}
    command = [sys.argv[1], str(Path(__file__).with_name("learn_torch.py")), json.dumps(TABLE)]
    learn_rounds, torch_rounds = [], []
    for _ in range(ROUNDS):
        learn_rounds.append(
            {k: 1000 * time_call(partial(train, model))[0] / STEPS for k, model in models.items()}
        )
        torch_rounds.append(json.loads(subprocess.check_output(command)))
    table = pd.DataFrame(
        {
            "first run s": first_seconds,
            "learn ms": pd.DataFrame(learn_rounds).median(),
            "PyTorch ms": pd.DataFrame(torch_rounds).median(),
        }
    )
    table["ratio"] = table["PyTorch ms"] / table["learn ms"]
    store_table("learn PYTHON_WITH_TORCH", "learn", table.reset_index(names="model"))


if __name__ == "__main__":
    main()

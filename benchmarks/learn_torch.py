"""The three models of ode_rnn in PyTorch, for `benchmarks.learn`. Prints milliseconds per step."""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

STEPS = 150


def create_models(start: Any, step_count: int) -> dict[str, tuple[Callable[[], Any], list[Any]]]:
    def integrate_euler(rates: Callable[[Any], Any]) -> Any:
        states = [start]
        for _ in range(step_count):
            states.append(states[-1] + rates(states[-1]))
        return torch.stack(states)

    r, a, b = (torch.full((2,), value, requires_grad=True) for value in (0.1, 1e-3, 1e-3))

    def competition(x: Any) -> Any:
        return (r * x * (1 - b * x) - a * x.prod()).clamp(-1e5, 1e5)

    network = nn.Sequential(
        nn.Linear(2, 64), nn.SELU(), nn.Linear(64, 64), nn.SELU(), nn.Linear(64, 2)
    )
    encoder, decoder = nn.LSTM(2, 64, 2), nn.LSTM(2, 64, 2)
    head = nn.Sequential(nn.Linear(64, 64), nn.SELU(), nn.Linear(64, 2))

    def run_lstm() -> Any:
        outputs, _ = decoder(torch.zeros(step_count, 1, 2), encoder(start[None, None])[1])
        return torch.cat([start[None], head(outputs[:, 0])])

    return {
        "(a) equation": (lambda: integrate_euler(competition), [r, a, b]),
        "(b) network": (lambda: integrate_euler(network), list(network.parameters())),
        "(c) LSTM": (run_lstm, list(nn.ModuleList([encoder, decoder, head]).parameters())),
    }


def main() -> None:
    table = json.loads(sys.argv[1])
    best_milliseconds: dict[str, float] = {}
    rows, observed = torch.tensor(table["t"]), torch.tensor([table["x1"], table["x2"]]).float().T
    for thread_count in (1, 2):  # the faster is reported
        torch.set_num_threads(thread_count)
        for name, (forward, parameters) in create_models(observed[0], table["t"][-1]).items():
            adam, timestamps = torch.optim.Adam(parameters, 1e-4, fused=True), []
            for _ in range(STEPS + 10):
                adam.zero_grad()
                ((forward()[rows] - observed) ** 2).mean().backward()
                adam.step()
                timestamps.append(time.perf_counter())
            milliseconds = 1000 * (timestamps[-1] - timestamps[-1 - STEPS]) / STEPS
            best_milliseconds[name] = min(milliseconds, best_milliseconds.get(name, milliseconds))
    print(json.dumps(best_milliseconds))


if __name__ == "__main__":
    main()

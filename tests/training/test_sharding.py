"""Sharding over devices or processes, and chunking, leave the result of training unchanged."""

import os
import socket
import subprocess
import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import pinn_utils as pu
from pinn_utils import Points, Problem, Term
from pinn_utils._training.checkpoints import create_state
from pinn_utils._training.sharding import Placement
from pinn_utils.loop import TrainingConfig, run_steps
from pinn_utils.objective import Objective
from tests.helpers import SMALL_NETWORK

PROBLEM = """
import sys, jax, numpy as np, pinn_utils as pu
from pinn_utils import Box, Points, Problem, Term

def train(**settings):
    box, x = Box(t=(0, 1), x=(0, 1)), np.linspace(0, 1, 7)  # 7 rows cannot be sharded
    observations = Points(t=0.5, x=x, observed=x**2 + 0.3)
    terms = [
        Term("pde", box, lambda u, t, x, D: u.t(t, x) - D * u.xx(t, x)),
        Term("ic", box.at(t=0), lambda u, t, x: u(t, x) - x**2),
        Term("data", observations, lambda u, t, x, observed: u(t, x) - observed),
    ]
    problem = Problem(terms, unknowns={"D": 1}, exact={"u": lambda t, x: x**2 + 0.6 * t})
    return pu.train(problem, pu.MLP(8, 2), batch=32, **{"steps": 120} | settings)

def assert_runs_close(a, b):
    for key in a.history.keys() - {"seconds"}:
        np.testing.assert_allclose(a.history[key], b.history[key], rtol=1e-3, err_msg=key)
    for actual, expected in zip(*map(jax.tree.leaves, (a.params, b.params)), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-5)
"""

FOUR_DEVICES = """
import optax, pytest
jax.config.update("jax_num_cpu_devices", 4)
sgd = dict(optimizer=optax.sgd(1e-4), weighting=pu.NTK(every=50))  # Adam would hide a factor of 4
for settings in ({}, sgd):
    single, partial_run = train(**settings), train(**settings, devices=jax.devices(), steps=100)
    assert_runs_close(single, train(resume=partial_run, devices=jax.devices()))
with pytest.raises(ValueError, match="batch=32 is not divisible .* devices, 3. Pass batch=33"):
    train(devices=jax.devices()[:3])
"""

TWO_PROCESSES = """
address, process_index = f"127.0.0.1:{sys.argv[1]}", int(sys.argv[2])
jax.distributed.initialize(address, 2, process_index, coordinator_bind_address=address)
from pinn_utils._core import progress
progress.DELAY, sys.stderr.isatty = 0, lambda: True
shared = train(devices=jax.devices())
print("after", file=sys.stderr)
shared.save(f"shared{process_index}")
single = train()
single.save(f"single{process_index}")
assert_runs_close(single, shared)
"""


def start_process(script, directory, *arguments):
    command = [sys.executable, "-c", PROBLEM + script, *map(str, arguments)]
    env = {k: v for k, v in os.environ.items() if "proxy" not in k.lower()}
    return subprocess.Popen(
        command,
        cwd=directory,
        env=env | {"JAX_PLATFORMS": "cpu"},
        stderr=subprocess.PIPE,
        text=True,
    )


def wait_for_processes(*processes):
    try:
        errors = [process.communicate(timeout=300)[1] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert not any(process.returncode for process in processes), "\n".join(errors)
    return errors


@pytest.mark.slow
def test_four_devices_match_one(tmp_path):
    wait_for_processes(start_process(FOUR_DEVICES, tmp_path))


@pytest.mark.slow
def test_two_processes_match_one_and_only_leader_reports(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    errors = wait_for_processes(
        *(start_process(TWO_PROCESSES, tmp_path, port, process_index) for process_index in (0, 1))
    )
    assert ["step/s" in text.split("after")[0] for text in errors] == [True, False]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["shared0", "single0", "single1"]


def create_table_problem(row_count):
    """A long table beside a short one. A batch of `row_count` holds both whole."""
    x, nodes = np.linspace(0, 1, row_count), np.array([0.0, 0.2, 1.0])
    terms = [
        Term("ode", Points(x=x), lambda u, x, k: u.x(x) + k * x * u(x)),
        Term("data", Points(x=nodes, value=[1, 5, 2]), lambda u, x, value: u(x) - value),
    ]
    return Problem(terms, unknowns={"k": 1.0})


@pytest.mark.parametrize("row_count", [3000, 2053])  # 2053 is prime
def test_chunked_batch_has_losses_and_gradients_of_whole_batch(row_count):
    problem = create_table_problem(row_count)
    settings = dict(weighting=pu.Fixed(), optimizer=optax.sgd(1.0), batch=row_count)
    before, after = (pu.train(problem, SMALL_NETWORK, steps=n, **settings) for n in (0, 1))

    def compute_losses(params):
        def u(x):
            h = jnp.array([(x - 0.5) * 12**0.5])
            for weight, bias in params.networks[0][:-1]:
                h = jnp.tanh(weight @ h + bias)
            return (params.networks[0][-1].weight @ h + params.networks[0][-1].bias)[0]

        x, k = jnp.linspace(0, 1, row_count), params.unknowns["k"]
        ode = jnp.mean(jax.vmap(lambda x: jax.grad(u)(x) + k * x * u(x))(x) ** 2)
        data = jnp.mean((jax.vmap(u)(jnp.array([0, 0.2, 1])) - jnp.array([1, 5, 2])) ** 2)
        return ode + data, (ode, data)

    gradient, losses = jax.jit(jax.grad(compute_losses, has_aux=True))(before.params)
    actual_losses = [after.history[f"loss/{name}"][0] for name in problem.names]
    np.testing.assert_allclose(actual_losses, losses, rtol=1e-4, atol=1e-5)
    actual = jax.tree.map(np.subtract, before.params, after.params)
    jax.tree.map(partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-5), actual, gradient)


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="Only a CPU's batch is chunked.")
def test_memory_for_batch_of_prime_size_is_bounded_by_chunk(decay):
    """Compare the buffers that XLA allocates for the gradients with and without chunking."""
    run, batch_size = pu.train(decay, pu.MLP(32, 2), steps=0), 65_537
    unchunked = Objective.from_problem(decay.traced(), run.model)
    batch = unchunked.draw_batch(jax.random.key(0), batch_size)

    def count_temporary_bytes(objective):
        lowered = jax.jit(type(objective).gradients).lower(objective, run.params, batch)
        return lowered.compile().memory_analysis().temp_size_in_bytes

    chunked = Placement(None, batch_size).put_objective(unchunked)
    assert count_temporary_bytes(chunked) < count_temporary_bytes(unchunked) / 10


def test_invalid_devices_raises_type_error(decay):
    with pytest.raises(TypeError, match="devices must be a list like jax.devices"):
        pu.train(decay, devices=4)


def test_run_steps_has_no_host_transfer_and_highest_matmul_precision(small_run):
    config, checkpoint = TrainingConfig(), small_run.checkpoint
    objective = Objective.from_problem(small_run.traced_problem, small_run.model)
    state = create_state(config, small_run.params, checkpoint.weights, checkpoint)
    arguments = jax.device_put((objective, np.uint32(checkpoint.seed), state, 205))
    with jax.transfer_guard("disallow_explicit"):
        final_state = jax.block_until_ready(run_steps(config, *arguments))
    assert final_state.step == 205
    program = jax.jit(partial(run_steps, config)).lower(*arguments).as_text()
    assert "callback" not in program and "outfeed" not in program
    products = [line for line in program.splitlines() if "dot_general" in line]
    assert products and all("[HIGHEST, HIGHEST]" in line for line in products)

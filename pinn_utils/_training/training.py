"""`train`: validating its arguments, and driving the compiled loop from the host."""

import logging
import time
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
import optax

from .._core.formatting import format_quoted
from .._core.precision import is_double_precision, use_precision
from .._core.progress import create_progress_bar
from .._core.validation import validate_integer, validate_type
from .._problem.problem import Problem
from .._results.history import Recorder
from .._results.model import Model, create_model
from .._results.solution import Solution
from .._results.status import Status
from ..loop import State, run_steps
from ..networks import MLP, Network
from ..objective import Objective
from ..weighting import Fixed, Weighting
from . import checkpoints
from .sharding import Placement

RECORD_INTERVAL = 100  # steps between rows of the history
DEFAULT_SEED = 1234


def train(
    problem: Problem,
    network: Network | None = None,
    weighting: Weighting | None = None,
    optimizer: optax.GradientTransformation | None = None,
    steps: int = 40_001,
    batch: int | None = None,
    seed: int | None = None,
    resume: Solution | None = None,
    resample: bool | None = None,
    devices: Sequence[Any] | None = None,
) -> Solution:
    """Minimise Σ λ_i L_i by a first-order method. The defaults are the book's M2.

    A run that meets NaN, or that you stop with Ctrl-C, returns its last finite state, and says so
    in ``status``. The precision is JAX's current one: float32 unless you have changed it.

    Args:
        problem: What to solve.
        network: By default ``MLP(width=50, depth=5)``.
        weighting: By default ``Annealing()``; ``Fixed()`` gives the standard PINN.
        optimizer: Any of optax's; by default Adam at the rate 1e-3 × 0.9^(step / 1000).
        steps: The total number of steps, those of a resumed run included.
        batch: Points per region and step; by default 128.
        seed: For the network and the points; by default 1234.
        resume: An earlier result to continue, with its settings unless you give others.
        resample: False keeps the first batch throughout, as L-BFGS needs.
        devices: Such as ``jax.devices()``, to shard each batch over them.

    >>> problem = pu.equations.klein_gordon(frequency=1)
    >>> early = pu.train(problem, pu.MLP(width=16, depth=2), steps=100)
    >>> later = pu.train(problem, steps=4000, resume=early)
    >>> later.message, bool(later.history["error"][-1] < 0.1)
    ('Finished 4,000 steps.', True)
    """
    validate_type("problem", problem, Problem, "a Problem")
    validate_type("network", network, Network | None, "like MLP(width=50, depth=5)")
    validate_type("resume", resume, Solution | None, "a result of train")
    steps = validate_integer("steps", steps, minimum=0)
    if isinstance(seed, list | tuple | range):
        raise TypeError(f"train takes one seed. For several, call train_seeds(problem, {seed}).")
    if seed is None:
        seed = resume.checkpoint.seed if resume and resume.checkpoint else DEFAULT_SEED
    seed = validate_integer("seed", seed, minimum=0) % 2**32
    arguments = dict(weighting=weighting, optimizer=optimizer, batch=batch, resample=resample)
    settings = {name: value for name, value in arguments.items() if value is not None}

    with use_precision(resume.is_double if resume else is_double_precision()):
        traced, saved = problem.traced(), None
        if resume:
            saved = checkpoints.validate_resume(resume, traced, network, settings, steps)
            settings = saved.settings | settings
            model, params = jax.device_put((resume.model, resume.params))
        else:
            model = create_model(traced, network or MLP(), seed)
            params = checkpoints.initialize_params(model, np.uint32(seed), traced.unknowns)
        config = checkpoints.create_config(settings, traced.names, params)
        # A resumed scheme continues from its current weights; constant weights are as given.
        keeps_weights = saved and not isinstance(config.weighting, Fixed)
        weights = saved.weights if saved and keeps_weights else config.weighting.init(traced.names)
        placement = Placement(devices, config.batch)
        objective = placement.put_objective(Objective.from_problem(traced, model))
        advance = partial(run_steps, config, objective, np.uint32(seed))
        state = placement.put_tree(checkpoints.create_state(config, params, weights, saved))
        recorder = Recorder(traced, resume.history if resume else None)
        state, status, detail = _run_training(advance, model, state, steps, recorder, placement)

    message = status.format_message(detail)
    if placement.is_leader and status is not Status.COMPLETED:
        logging.getLogger("pinn_utils").warning(message)
    model, params = jax.device_get((model, state.params))
    result = problem, traced, model, params, status, message, recorder.get_history()
    checkpoint = checkpoints.create_checkpoint(config, seed, state)
    return Solution(*result, checkpoint=checkpoint, saves=placement.is_leader)


def train_seeds(
    problem: Problem, seeds: int | Iterable[int] = 5, **settings: Any
) -> list[Solution]:
    """``train`` once for each of these seeds, or for this many. The loop is compiled only once.

    The plots of errors and losses draw such a list as its median and range. Ctrl-C returns the
    runs so far.
    """
    if not isinstance(seeds, Iterable):
        seeds = range(validate_integer("seeds", seeds, minimum=1))
    runs = []
    for seed in [validate_integer("Each of seeds", seed, minimum=0) for seed in seeds]:
        runs.append(train(problem, seed=seed, **settings))
        if runs[-1].status is Status.INTERRUPTED:
            break
    return runs


def _run_training(
    advance: Any, model: Model, state: State, steps: int, recorder: Recorder, placement: Placement
) -> tuple[State, Status, str]:
    """Train to `steps`, recording every RECORD_INTERVAL steps and handling KeyboardInterrupt."""
    previous, step, stride = state, int(state.step), 1

    def record_state(state: State) -> State:
        """Add a row for `state`, and return the next one, whose step computed the losses."""
        following = advance(state, (step := int(state.step)) + 1)
        recorder.truncate(step)
        values = jax.device_get((state.params, following.losses, state.weights))
        recorder.add_row(step, model, *values)
        return following

    with create_progress_bar(steps, placement.is_leader, initial=step, unit="step") as bar:
        try:
            recorder.truncate(step)
            while True:
                step, start_time = int(state.step), time.perf_counter()
                is_due = step % RECORD_INTERVAL == 0 or step == steps
                end_step = min(steps, step + min(stride, RECORD_INTERVAL - step % RECORD_INTERVAL))
                following = advance(record_state(state) if is_due else state, end_step)
                if names := [n for n in recorder.problem.names if not following.is_finite[n]]:
                    failed_step = int(following.step) - 1
                    state = advance(state if failed_step > step else previous, failed_step - 1)
                    record_state(state)
                    detail = (
                        f" at step {failed_step:,}: the loss or gradient of {format_quoted(names)} "
                        f"is NaN or infinite. This is the state at step {int(state.step):,}. Look "
                        "for a root, power or logarithm of a negative number, a division by zero "
                        "or a solution evaluated outside its domain, or lower the learning rate."
                    )
                    return state, Status.NON_FINITE, detail
                if step == steps:
                    return state, Status.COMPLETED, f" {steps:,} steps."
                previous, state = state, following
                # About a second of steps. Several processes need equal strides, so use no clock.
                rate = (end_step - step) / (time.perf_counter() - start_time)
                stride = max(1, int(rate)) if placement.is_single_process else RECORD_INTERVAL
                bar.update(end_step - step)
        except KeyboardInterrupt:
            if recorder.rows and placement.is_single_process:  # or it would compile, or deadlock
                record_state(state)
            detail = f" at step {int(state.step):,}. Pass this result as resume= to continue."
            return state, Status.INTERRUPTED, detail

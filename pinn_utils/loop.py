"""The compiled training loop, shared by every equation, network and weighting scheme."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from ._core.compilation import compile_cached
from ._ntk import compute_traces
from ._results.model import Params
from .objective import Objective
from .weighting import Annealing, Evidence, Weighting, Weights

ADAM = optax.adam(optax.exponential_decay(1e-3, transition_steps=1000, decay_rate=0.9))


@dataclass(frozen=True)
class TrainingConfig:
    """The settings that are compiled into the loop."""

    weighting: Weighting = field(default=Annealing(), compare=False)
    optimizer: optax.GradientTransformation = field(default=ADAM, compare=False)
    batch: int = 128
    resample: bool = True
    cache_key: Any = None  # compared instead of `weighting` and `optimizer`, which may be mutable


class State(NamedTuple):
    """The input and the output of a step."""

    step: Any
    params: Params
    optimizer_state: Any
    weights: Weights
    losses: dict[str, Array]  # before the previous step's update
    is_finite: dict[str, Any]  # whether each of those losses, and its gradient, was finite


def step(objective: Objective, recipe: TrainingConfig, key: Array, state: State) -> State:
    """Draw points, differentiate each loss, update the parameters and, when due, the weights."""
    params, weights, names = state.params, state.weights, objective.names
    batch_key = jax.random.fold_in(key, state.step * recipe.resample)
    batch = objective.draw_batch(batch_key, recipe.batch)
    losses, gradients = objective.gradients(params, batch)

    def compute_loss(params: Params) -> Any:  # for optimizers with a line search
        return sum(weights[name] * objective.loss(params, batch, name) for name in names)

    value = sum(weights[name] * losses[name] for name in names)
    gradient = optax.tree.zeros_like(params)
    for name in names:
        gradient = optax.tree.add_scale(gradient, weights[name], gradients[name])
    updates, optimizer_state = optax.with_extra_args_support(recipe.optimizer).update(
        gradient, state.optimizer_state, params, value=value, grad=gradient, value_fn=compute_loss
    )

    matrices = {name: gradients[name].matrices for name in names}
    traces = partial(compute_traces, objective, params, batch)
    update = partial(recipe.weighting.update, weights, Evidence(names[0], losses, matrices, traces))
    new_weights = jax.lax.cond(state.step % recipe.weighting.every == 0, update, lambda: weights)

    is_finite = {name: _check_finite(losses[name], gradients[name]) for name in names}
    params = optax.apply_updates(params, updates)
    return State(state.step + 1, params, optimizer_state, new_weights, losses, is_finite)


def _check_finite(loss: Array, gradient: Params) -> Array:
    """NaN in a backward pass propagates to the first layer, so only that layer is checked."""
    biases = [layers[0].bias for layers in gradient.networks]
    return jnp.isfinite(jnp.hstack([loss, *biases, *gradient.unknowns.values()])).all()


@compile_cached(static_count=1)
def run_steps(
    config: TrainingConfig, objective: Objective, seed: Array, state: State, end_step: int
) -> State:
    """Take steps until `end_step`, or until one has a non-finite loss or gradient."""

    def should_continue(state: State) -> Array:
        return (state.step < end_step) & jnp.stack(list(state.is_finite.values())).all()

    key = jax.random.fold_in(jax.random.key(seed), 1)
    loop = partial(jax.lax.while_loop, should_continue, partial(step, objective, config, key))
    if config.cache_key != (config.weighting,) or objective.model.cache_key:
        # A new axis name makes JAX trace a nested jit in the user's objects again.
        loop = jax.vmap(loop, None, None, axis_name=object(), axis_size=1)
    return loop(state)

"""The configuration and the state from which `train` starts, in a new run or a resumed one."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np
import optax

from .._core.compilation import compile_cached
from .._core.precision import put_on_device
from .._core.tracing import TracedFunction, is_prng_key
from .._core.validation import validate_boolean, validate_integer, validate_type
from .._problem.traced import TracedProblem
from .._results.fingerprint import validate_fingerprint
from .._results.model import Model, Params
from .._results.serialization import Checkpoint
from .._results.solution import Solution
from ..loop import ADAM, State, TrainingConfig
from ..weighting import Evidence, Weighting

_init_adam = compile_cached()(ADAM.init)  # one call instead of one for each array


def create_config(settings: Any, names: tuple[str, ...], params: Params) -> TrainingConfig:
    """Validate the `settings` of `train`, and derive the key of the compilation cache."""
    config = TrainingConfig(**settings)
    weighting, optimizer = config.weighting, config.optimizer
    validate_integer("batch", config.batch, minimum=1)
    validate_boolean("resample", config.resample)
    validate_type("weighting", weighting, Weighting, "a scheme such as Fixed()")
    if isinstance(optimizer, type) or not hasattr(optimizer, "update"):
        raise TypeError(f"optimizer must be like optax.adam(1e-3), but is {optimizer!r}.")

    def update_weights(weights: Any, matrices: Any, losses: Any, traces: Any) -> Any:
        evidence = Evidence(names[0], losses, matrices, lambda: traces)
        return weighting.every, weighting.update(weights, evidence)

    def update_params(gradient: Params, state: Any, params: Params, value: Any) -> Any:
        update = optax.with_extra_args_support(optimizer).update
        return update(gradient, state, params, value=value, grad=gradient, value_fn=optax.tree.sum)

    # The user's objects are compared by what they compute now; the built-in ones are immutable.
    scalars, matrices = dict.fromkeys(names, np.zeros(())), dict.fromkeys(names, params.matrices)
    keys: list[Any] = [weighting]
    if type(weighting).__module__ != Weighting.__module__:
        keys = [TracedFunction(update_weights, scalars, matrices, scalars, scalars)]
    if optimizer is not ADAM:
        state = jax.eval_shape(optimizer.init, params)
        keys.append(TracedFunction(update_params, params, state, params, np.zeros(())))
    return replace(config, cache_key=tuple(keys))


@compile_cached()
def initialize_params(model: Model, seed: Any, guesses: Any) -> Params:
    return model.init(jax.random.fold_in(jax.random.key(seed), 0), guesses)


def create_state(config: TrainingConfig, params: Params, weights: Any, saved: Any = None) -> State:
    """Return the state before the first step, or before the step of the Checkpoint `saved`."""
    optimizer_state = (_init_adam if config.optimizer is ADAM else config.optimizer.init)(params)
    paths, leaves = _flatten_state(optimizer_state)
    shapes = list(map(np.shape, leaves))
    has_shapes = saved and list(map(np.shape, saved.optimizer_leaves)) == shapes
    if has_shapes and saved.optimizer_paths in (None, paths):  # otherwise keep the new state
        values = jax.tree.unflatten(jax.tree.structure(optimizer_state), saved.optimizer_leaves)
        optimizer_state = jax.tree.map(_restore_leaf, optimizer_state, values)
    weights, step = put_on_device(weights), np.asarray(saved.step if saved else 0, int)
    losses, is_finite = jax.tree.map(np.zeros_like, weights), dict.fromkeys(weights, np.True_)
    return State(step, params, optimizer_state, weights, losses, is_finite)


def create_checkpoint(config: TrainingConfig, seed: int, state: State) -> Checkpoint:
    settings = dict(weighting=config.weighting, batch=int(config.batch))
    settings["resample"] = bool(config.resample)
    settings |= {} if config.optimizer is ADAM else {"optimizer": config.optimizer}
    paths, leaves = _flatten_state(state.optimizer_state)
    return Checkpoint(settings, seed, int(state.step), jax.device_get(state.weights), leaves, paths)


def _flatten_state(optimizer_state: Any) -> tuple[list[str], list[np.ndarray]]:
    """Return the paths and the values of the leaves, with PRNG keys as their integer data."""
    items = jax.tree.leaves_with_path(optimizer_state)
    leaves = [jax.random.key_data(leaf) if is_prng_key(leaf) else leaf for _, leaf in items]
    return [jax.tree_util.keystr(path) for path, _ in items], jax.device_get(leaves)


def _restore_leaf(template: Any, value: Any) -> Any:
    if is_prng_key(template):
        return jax.random.wrap_key_data(value, impl=jax.random.key_impl(template))
    return value


def validate_resume(
    resume: Solution, problem: TracedProblem, network: Any, settings: Any, steps: int
) -> Checkpoint:
    """Return the checkpoint of `resume`, if that run can continue with these arguments."""
    if (checkpoint := resume.checkpoint) is None:
        raise ValueError("resume must be a result of train, but is a result of solve.")
    solved = resume._traced_problem  # the same programs need no comparison of their values
    if not solved or (solved.terms, solved.regions) != (problem.terms, problem.regions):
        validate_fingerprint(resume.fingerprint, problem, "resume is a run of another problem")
    previous = resume.model.network
    if network is not None and (type(network), vars(network)) != (type(previous), vars(previous)):
        raise ValueError(f"resume was trained with {previous}, but network is {network}.")
    if steps < (step_count := int(checkpoint.step)):
        cause = f"steps counts from the start of the run, which has taken {step_count:,} already"
        raise ValueError(f"{cause}. For {steps:,} more, pass steps={step_count + steps}.")
    for name, value in (checkpoint.settings | settings).items():
        if value is None:
            raise ValueError(f"A file cannot hold this run's {name}: pass it again as {name}=.")
    return checkpoint

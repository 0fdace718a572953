"""jinns: Adam on the reference experiment, and self-scaled Broyden to reach a target error."""

import time
from collections.abc import Callable
from functools import partial, reduce
from itertools import pairwise
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import jinns
import numpy as np
import optax
from jax.experimental import io_callback
from jinns.validation import AbstractValidationModule

from .cases import CASES, TIMED_STEPS, WARM_UP_STEPS, Curve, run_task


class Settings(NamedTuple):
    widths: list[int]
    gain: float  # of the first layer, over Glorot's scale
    condition_weight: float
    points: dict[str, Any]
    clustering: float = 0  # of the points towards x = 0, where we know that Burgers' front is
    first_activation: Any = jnp.tanh


TUNED_SETTINGS = {
    "Klein-Gordon": Settings([24, 24], 3, 1e3, dict(n=512, nb=128, method="sobol")),
    "Helmholtz": Settings(
        [24, 24], 10, 1e3, dict(n=1024, nb=256, method="sobol"), first_activation=jnp.sin
    ),
    "Burgers": Settings([16, 16, 16], 1, 1, dict(n=1024, nb=128, method="sobol"), 0.97),
}


def differentiate(f: Callable[[Any], Any], letter: str) -> Callable[[Any], Any]:
    """Forward mode, which is faster here than jinns's own operators."""
    return lambda z: jax.jvp(f, (z,), (jnp.eye(2)["tx".index(letter)],))[1]


class Equation(jinns.loss.PDENonStatio):
    name: str = eqx.field(static=True, kw_only=True)

    def equation(self, z: Any, u: Any, params: Any) -> Any:
        f: Any = partial(u, params=params)
        return CASES[self.name].residual(lambda letters: reduce(differentiate, letters, f)(z), *z)


class Conditions(jinns.loss.BoundaryConditionAbstract):
    """The two edges in x and, with the same points mapped from t to x, the conditions in t."""

    name: str = eqx.field(static=True, kw_only=True)

    def compute_positions(self, edges: Any) -> Any:
        case = CASES[self.name]
        x = jnp.interp(edges[0, 0], jnp.array(case.t, float), jnp.array(case.x, float))
        ends = case.t if self.name == "Helmholtz" else case.t[:1]
        return jnp.concatenate([edges.T, jnp.array([[end, x] for end in ends])])

    def equation_u(self, edges: Any, u: Any, params: Any) -> Any:
        f, positions = partial(u, params=params), self.compute_positions(edges)
        if self.name != "Klein-Gordon":
            return (jax.vmap(f)(positions)[:, 0],)
        start = jax.jvp(f, (positions[2],), (jnp.eye(2)[0],))  # u and u_t
        return (jnp.concatenate([jax.vmap(f)(positions[:2])[:, 0], *start]),)

    def equation_f(self, edges: Any, params: Any, gridify: bool = False) -> Any:
        t, x = self.compute_positions(edges).T
        if self.name == "Klein-Gordon":
            return (jnp.append(CASES[self.name].exact(t, x), 0),)
        return (-jnp.sin(jnp.pi * x) if self.name == "Burgers" else 0 * x,)


class ErrorMonitor(AbstractValidationModule):
    """Passes the network's values on a grid to ``record``, and stops when that returns true."""

    u: Any
    grid: Any
    record: Any = eqx.field(static=True)
    call_every: int = eqx.field(kw_only=True, static=True)

    def __call__(self, params: Any) -> Any:
        values = jax.vmap(self.u, (0, None))(self.grid, params)[:, 0]
        stop = io_callback(self.record, jax.ShapeDtypeStruct((), bool), values)
        return self, stop, values[0], True


def create_network(key: Any, name: str, settings: Settings) -> Any:
    """An MLP on z-scored inputs, with Glorot's normal weights."""
    pairs = list(pairwise([2, *settings.widths, 1]))
    layout = [part for pair in pairs for part in ((eqx.nn.Linear, *pair), (jnp.tanh,))]
    layout[1] = (settings.first_activation,)
    mlp = jinns.nn.MLP(key=key, eqx_list=tuple(layout[:-1]))
    keys, draw = jax.random.split(key, len(pairs)), jax.nn.initializers.glorot_normal()
    first_weight, *rest = (draw(k, pair[::-1]) for k, pair in zip(keys, pairs, strict=True))
    mlp = eqx.tree_at(
        lambda m: [a.weight for a in m.layers[::2]], mlp, [settings.gain * first_weight, *rest]
    )
    ends = np.array([CASES[name].t, CASES[name].x])
    return jinns.nn.PINN_MLP.create(
        eqx_network=mlp,
        eq_type="PDENonStatio",
        input_transform=lambda z, _: (z - ends.mean(1)) / np.ptp(ends, 1) * 12**0.5,
    )


def create_points(key: Any, name: str, settings: Settings) -> Any:
    """jinns's Sobol points ignore the interval of t, so they are drawn from 0 to 1 and moved."""
    (start, end), (left, right), clustering = CASES[name].t, CASES[name].x, settings.clustering
    box = dict(min_pts=(left,), max_pts=(right,), tmin=0, tmax=1)
    data = jinns.data.CubicMeshPDENonStatio(key=key, dim=1, ni=1, **box, **settings.points)
    t, x = data.domain.T
    interior = jnp.stack([start + (end - start) * t, (1 - clustering) * x + clustering * x**3], 1)
    edges = data.border.at[:, 0].multiply(end - start).at[:, 0].add(start)
    return eqx.tree_at(lambda data: (data.domain, data.border), data, (interior, edges))


def run_jinns(
    name: str, settings: Settings, seed: int, timeout: float, every: int, **options: Any
) -> Curve:
    case, curve = CASES[name], []
    exact = np.asarray(jax.vmap(case.exact)(*case.create_grid().T))
    start_time = time.perf_counter()

    def record_error(values: Any) -> np.bool_:
        error = float(np.linalg.norm(np.asarray(values) - exact) / np.linalg.norm(exact))
        curve.append((time.perf_counter() - start_time, error))
        return np.bool_(curve[-1][0] > timeout or error <= case.target_error)

    network_key, data_key = jax.random.split(jax.random.PRNGKey(seed))
    u, weights = create_network(network_key, name, settings)
    params = jinns.parameters.Params(nn_params=weights, eq_params={})
    data = create_points(data_key, name, settings)
    loss = jinns.loss.LossPDENonStatio(
        u=u,
        dynamic_loss=Equation(Tmax=1, name=name),
        boundary_condition=Conditions(name=name),
        loss_weights=jinns.loss.LossWeightsPDENonStatio(
            dyn_loss=1, boundary_loss=settings.condition_weight
        ),
        params=params,
    )
    monitor = ErrorMonitor(u, jnp.asarray(case.create_grid()), record_error, call_every=every)
    jinns.solve(
        init_params=params, data=data, loss=loss, validation=monitor, verbose=False, **options
    )
    return curve


def time_step(seed: int) -> float:
    """Constant weights, and batches from a pool of points."""
    pool = dict(n=12_800, nb=25_600, domain_batch_size=128, border_batch_size=128)
    adam = optax.adam(optax.exponential_decay(1e-3, 1000, 0.9))
    settings, steps = Settings([50] * 5, 1, 100, pool), WARM_UP_STEPS + TIMED_STEPS + 1
    curve = run_jinns(
        "Klein-Gordon", settings, seed, np.inf, WARM_UP_STEPS, optimizer=adam, n_iter=steps
    )
    return 1000 * (curve[-1][0] - curve[1][0]) / TIMED_STEPS


# jinns recognises these two by the prefix of their names.
def callback_value(params: Any, batch: Any, loss: Any) -> Any:
    return loss.evaluate(params, batch)[0]


def callback_grad(params: Any, batch: Any, loss: Any) -> Any:
    return jax.grad(callback_value)(params, batch, loss)


def record_convergence(name: str, seed: int, timeout: float) -> Curve:
    jax.config.update("jax_enable_x64", True)
    names = dict(value="train_loss_value", grad_pt="grads", batch="batch", loss="loss")
    extras = {key: jinns.solver.GetJinnsVariableName(value) for key, value in names.items()}
    extras |= dict(value_fn=callback_value, grad_fn=callback_grad)
    broyden = jinns.optimizers.scale_by_SSBroyden_family()
    options = dict(optimizer=broyden, n_iter=50_000, extra_optax_args_and_kwargs=extras)
    return run_jinns(name, TUNED_SETTINGS[name], seed, timeout, 100, **options)


if __name__ == "__main__":
    run_task(time_step, record_convergence)

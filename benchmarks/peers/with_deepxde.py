"""DeepXDE on JAX, its fastest backend here. It has no L-BFGS there, so only its step is timed."""

import time
from typing import Any

import deepxde as dde
import jax
import jax.numpy as jnp
import numpy as np

from .cases import CASES, TIMED_STEPS, WARM_UP_STEPS, run_task


def time_step(seed: int) -> float:
    """Constant weights, and one batch throughout: drawing new ones on the host would slow it."""
    dde.config.set_random_seed(seed)
    case, rng = CASES["Klein-Gordon"], np.random.default_rng(seed)

    def differentiate(f: Any, letter: str) -> Any:
        return lambda z: jax.jvp(f, (z,), (jnp.eye(2)["tx".index(letter)],))[1]

    def compute_residuals(z: Any, outputs: Any) -> list[Any]:
        """DeepXDE's own conditions would take second derivatives at their points too."""
        u = outputs[1]

        def residual(z: Any) -> Any:
            d = {"": u, **{2 * a: differentiate(differentiate(u, a), a) for a in "tx"}}
            return case.residual(lambda letters: d[letters](z), *z)

        interior, initial, edges = z[:128], z[128:256], z[256:]
        value, rate = jax.vmap(lambda z: jax.jvp(u, (z,), (jnp.eye(2)[0],)))(initial)
        edge_residuals = jax.vmap(u)(edges) - case.exact(*edges.T)[:, None]
        return [jax.vmap(residual)(interior), value - initial[:, 1:], rate, edge_residuals]

    points = rng.random((4, 128, 2), dtype=np.float32)
    points[1, :, 0], points[2, :, 1], points[3, :, 1] = 0, 0, 1
    square = dde.geometry.Rectangle([0, 0], [1, 1])
    network = dde.nn.FNN([2, *[50] * 5, 1], "tanh", "Glorot normal")
    network.apply_feature_transform(lambda z: (z - 0.5) * 12**0.5)
    model = dde.Model(
        dde.data.PDE(square, compute_residuals, [], anchors=points.reshape(-1, 2)), network
    )
    model.compile("adam", lr=1e-3, loss_weights=[1, 100, 100, 200], verbose=0)
    model.train(iterations=WARM_UP_STEPS, display_every=WARM_UP_STEPS, verbose=0)
    start_time = time.perf_counter()
    model.train(iterations=TIMED_STEPS, display_every=10 * TIMED_STEPS, verbose=0)
    return 1000 * (time.perf_counter() - start_time) / TIMED_STEPS


if __name__ == "__main__":
    run_task(time_step)

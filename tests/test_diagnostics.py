import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

import pinn_utils as pu
from pinn_utils import Points, Problem, Term

X = np.linspace(0, 1, 7)


@pytest.fixture(scope="module")
def run():
    terms = [
        Term("ode", Points(x=X), lambda u, x: u.x(x) - u(x) ** 2),
        Term("end", Points(x=1), lambda u, x: u(x) - 1),
    ]
    return pu.train(Problem(terms), pu.MLP(4, 2), steps=20)


def compute_reference_losses(layers):
    def u(x):
        h = jnp.array([(x - 0.5) * 12**0.5])
        for weight, bias in layers[:-1]:
            h = jnp.tanh(weight @ h + bias)
        return (layers[-1].weight @ h + layers[-1].bias)[0]

    residual = jax.vmap(lambda x: jax.grad(u)(x) - u(x) ** 2)(X)
    return {"ode": jnp.mean(residual**2), "end": (u(1.0) - 1) ** 2}


def test_gradients_and_imbalance_match_reference(run):
    expected = jax.jit(jax.jacrev(compute_reference_losses))(run.params.networks[0])
    for name, layers in pu.diagnostics.gradients(run).items():
        for actual, layer in zip(layers, expected[name], strict=True):
            np.testing.assert_allclose(actual, layer.weight, rtol=1e-3, atol=1e-6)
    maximum = max(abs(layer.weight).max() for layer in expected["ode"])
    mean = np.mean([abs(layer.weight).mean() for layer in expected["end"]])
    assert pu.diagnostics.imbalance(run) == pytest.approx({"end": float(maximum / mean)}, rel=1e-3)


def test_hessian_eigenvalues_match_dense_hessian(run):
    flat, unravel = ravel_pytree(run.params.networks[0])
    hessians = jax.jit(jax.hessian(lambda flat: compute_reference_losses(unravel(flat))))(flat)
    for name, actual in pu.diagnostics.hessian_eigenvalues(run, count=3).items():
        assert actual == pytest.approx(np.linalg.eigvalsh(hessians[name])[:-4:-1], rel=1e-3)

"""Each network's derivatives, against nested jax.grad of a reference implementation."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import pinn_utils as pu


@pytest.fixture(scope="module")
def problem():
    box = pu.Box(t=(0, 4), x=(1, 2))
    return pu.Problem([pu.Term("pde", box, lambda u, t, x: u(t, x))])


def evaluate_reference(run, t, x):
    network, layers = run.model.network, run.params.networks[0]
    h = jnp.array([(t - 2) / 4, x - 1.5]) * 12**0.5 if network.normalise else jnp.array([t, x])
    if network.fourier:
        phases = run.model.groups[0].frequencies @ h
        h = jnp.concatenate([jnp.sin(phases), jnp.cos(phases)])
    if is_gated := isinstance(network, pu.GatedMLP):
        (u, v), layers = (jnp.tanh(w @ h + b) for w, b in layers[:2]), layers[2:]
    for w, b in layers[:-1]:
        z = jnp.tanh(w @ h + b)
        h = z * u + (1 - z) * v if is_gated else z
    return (layers[-1].weight @ h + layers[-1].bias)[0]


@pytest.mark.parametrize(
    "network",
    [pu.GatedMLP(6, 2), pu.MLP(6, 2, normalise=False), pu.GatedMLP(7, 2, fourier=[0.5, 2])],
    ids=str,
)
def test_mixed_third_derivative_matches_nested_grad(problem, network):
    run = pu.train(problem, network, steps=20)
    txx = jax.grad(jax.grad(jax.grad(lambda t, x: evaluate_reference(run, t, x), 0), 1), 1)
    assert run["u"].txx(0.7, 1.2) == pytest.approx(float(jax.jit(txx)(0.7, 1.2)), rel=2e-4)


def test_gated_mlp_has_published_parameter_count():
    layers = pu.GatedMLP(50, 5).init(jax.random.key(0), 2, 1)
    assert sum(leaf.size for leaf in jax.tree.leaves(layers)) == 10_701


def test_fourier_frequencies_depend_on_scales_and_seed_but_not_on_training(problem):
    network = pu.MLP(400, 1, fourier=(1, 30))
    first, other = pu.train_seeds(problem, [0, 1], network=network, steps=0)
    resumed = pu.train(problem, resume=first, steps=5)
    first, other, resumed = (run.model.groups[0].frequencies for run in (first, other, resumed))
    assert first.reshape(2, -1).std(axis=1) == pytest.approx([1, 30], rel=0.15)
    assert np.array_equal(first, resumed) and not np.allclose(first, other)


@pytest.mark.parametrize(
    ("settings", "pattern"),
    [
        ({"fourier": -1}, "scale in fourier must be positive"),
        ({"fourier": (1, 0)}, "scale in fourier must be positive"),
        ({"fourier": True}, "scale in fourier must be a finite number"),
        ({"normalise": "no"}, "normalise must be True or False"),
    ],
)
def test_invalid_network_argument_raises_value_error(settings, pattern):
    with pytest.raises(ValueError, match=pattern):
        pu.GatedMLP(**settings)

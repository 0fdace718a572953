"""Derivatives by jets, against nested jax.grad and finite differences."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import pinn_utils as pu
from pinn_utils import Box, Problem, Term
from pinn_utils._core.precision import use_precision

AXES = {"t": (0, 600), "x": (-0.2, 0.5), "rho": (3, 5)}
POINT = (140.0, 0.1, 4.4)


@pytest.fixture(scope="module")
def untrained():
    term = Term("pde", Box(**AXES), lambda u, v, t, x, rho: u(t, x, rho) + v(t, x, rho))
    with use_precision(double=True):
        return pu.train(Problem([term], fields=["u", "v"]), pu.MLP(7, 2), steps=0)


def create_reference_field(solution):
    low, high = np.array(list(AXES.values())).T
    *hidden, (last, bias) = solution.params.networks[0]

    def v(*point):
        h = (jnp.array(point) - (low + high) / 2) / (high - low) * 12**0.5
        for weight, b in hidden:
            h = jnp.tanh(weight @ h + b)
        return (last @ h + bias)[1]

    return v


@pytest.mark.parametrize("axes", ["t", "x x", "x t", "rho x x", "x x x x", "t x rho x", "t t x x"])
def test_derivative_matches_nested_grad_and_finite_differences(untrained, axes):
    *first, last = axes.split()
    actual = getattr(untrained["v"], axes.replace(" ", ""))(*POINT)

    nested = create_reference_field(untrained)
    for axis in axes.split():
        nested = jax.grad(nested, list(AXES).index(axis))
    with use_precision(double=True):
        assert actual == pytest.approx(float(jax.jit(nested)(*POINT)), rel=1e-10)

    lower = getattr(untrained["v"], "".join(first)) if first else untrained["v"]
    h = 1e-5 * np.ptp(AXES[last])
    shift = h * np.array([axis == last for axis in AXES])
    difference = (lower(*(POINT + shift)) - lower(*(POINT - shift))) / (2 * h)
    assert actual == pytest.approx(difference, rel=1e-6)


def test_chained_attributes_equal_mixed_derivative(untrained):
    assert untrained["u"].x.t(*POINT) == untrained["u"].tx(*POINT)

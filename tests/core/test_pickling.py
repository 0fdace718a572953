"""Copying a user's function changes neither what it computes nor the user's own objects."""

import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import pinn_utils as pu
from pinn_utils import Problem, Term
from pinn_utils._core.pickling import copy_callable
from tests.helpers import UNIT_INTERVAL

GLOBAL_LEVEL, NETWORK = 3.0, pu.MLP(4, 1)


def train_towards(source, steps=0, network=NETWORK, **settings):
    """The untrained network is zero at t = 0.5, so the first loss is source(0.5) squared."""
    terms = [
        Term("level", UNIT_INTERVAL.at(t=0.5), lambda u, t: u(t) - source(t)),
        Term("span", UNIT_INTERVAL, lambda u, t: u(t)),
    ]
    return pu.train(Problem(terms), network, steps=steps, **settings)


def test_copy_holds_arrays_and_shares_unpicklable_objects():
    table, lock = np.ones(2), threading.Lock()
    copy = copy_callable(lambda: (table.sum(), lock))
    table[:] = 5
    assert copy() == (2, lock)


def test_term_with_array_keeps_identity_of_captured_object():
    class Catalog:
        steel = object()

    material, table = Catalog.steel, np.array([10.0, 1.0])
    solution = train_towards(lambda t: table[0 if material is Catalog.steel else 1])
    assert solution.history["loss/level"][0] == pytest.approx(100)


def test_term_with_array_can_call_eval():
    table = np.ones(2)
    solution = train_towards(lambda t: eval("GLOBAL_LEVEL") * table[0])
    assert solution.history["loss/level"][0] == pytest.approx(9)


def test_train_reads_array_that_user_has_already_compiled():
    table = np.ones(2)
    source = jax.jit(lambda t: jnp.interp(t, np.arange(2.0), table))
    source(0.5)
    table[:] = 2
    assert train_towards(source).history["loss/level"][0] == pytest.approx(4)


def test_train_reads_value_in_nested_jit_of_weighting():
    compute_weight = jax.jit(lambda weight: 0 * weight + level)

    class Constant(pu.Weighting):
        def update(self, weights, evidence):
            return weights | {"span": compute_weight(weights["span"])}

    for level in (2.0, 7.0):
        solution = train_towards(jnp.cos, steps=1, weighting=Constant())
        assert solution.history["weight/span"][-1] == level


def test_diagnostics_read_value_in_custom_derivative_rule():
    identity = jax.custom_jvp(lambda x: x)
    identity.defjvp(lambda primals, tangents: (primals[0], slope * tangents[0]))
    problem = Problem([Term("fit", UNIT_INTERVAL, lambda u, t: identity(u(t)) - 1)])
    gradients = {}
    for slope in (1.0, 5.0):
        solution = pu.train(problem, NETWORK, steps=0)
        gradients[slope] = pu.diagnostics.gradients(solution)["fit"][0]
    np.testing.assert_allclose(gradients[5.0], 5 * gradients[1.0], rtol=1e-5)


def test_resume_with_other_instance_of_custom_network_raises_value_error():
    class Scaled:
        init = NETWORK.init

        def __init__(self, factor):
            self.factor = factor

        def __call__(self, layers, h):
            return NETWORK(layers, h).apply(lambda z: self.factor * z)

    solution = train_towards(jnp.cos, network=Scaled(1.0))
    pu.train(solution.problem, Scaled(1.0), steps=0, resume=solution)
    with pytest.raises(ValueError, match="resume was trained with"):
        pu.train(solution.problem, Scaled(5.0), steps=0, resume=solution)

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import pinn_utils as pu
from pinn_utils import Box, Points, Problem, Term
from pinn_utils.objective import Objective


def test_loss_is_sum_of_component_mean_squares():
    """Shifted, fixed and array positions, two networks and an unknown, all under one name."""
    t, x, observed = np.random.default_rng(0).random((3, 9))
    nodes = np.linspace(0, 1, 5)
    rows = Points(t=t, x=x, observed=observed)

    def two_components(u, k, t, x, observed, D):
        return D * u.xx(t, x) + k(x) - observed, u(t, 0) - u.x(t, 1 - x)

    terms = [
        Term("all", Box(t=(0, 1), x=(0, 1)).at(t=0.5, x=0.25), lambda u, t, x: u.t(t, x)),
        Term("all", rows, two_components),
        Term("all", rows, lambda u, t: jnp.mean(u(t, nodes) * nodes)),
        Term("span", Box(t=(0, 1), x=(0, 1)), lambda u, t, x: u(t, x)),
    ]
    untrained = pu.train(Problem(terms, ["u", "k(x)"], {"D": 3.0}), pu.MLP(5, 1), steps=0)
    u, k = untrained["u"], untrained["k"]
    expected = (
        u.t(0.5, 0.25) ** 2
        + np.mean((3 * u.xx(t, x) + k(x) - observed) ** 2)
        + np.mean((u(t, 0) - u.x(t, 1 - x)) ** 2)
        + np.mean(np.mean(u(t[:, None], nodes) * nodes, axis=1) ** 2)
    )
    assert untrained.history["loss/all"][0] == pytest.approx(expected, rel=1e-5)


def test_loss_evaluates_network_once():
    problem = pu.equations.klein_gordon()
    untrained = pu.train(problem, pu.MLP(6, 2), steps=0)
    objective = Objective.from_problem(problem.traced(), untrained.model)
    batch = objective.draw_batch(jax.random.key(0), 4)
    for name in problem.names:
        program = jax.make_jaxpr(objective.loss, static_argnums=2)(untrained.params, batch, name)
        assert str(program).count("= tanh") == 2  # one for each hidden layer


@pytest.mark.parametrize("frequency", [1, 5])
def test_klein_gordon_terms_vanish_at_exact_solution(frequency):
    def u(t, x):
        return x * jnp.cos(frequency * jnp.pi * t) + (t * x) ** 3

    u.t = jax.grad(u, 0)
    u.tt, u.xx = jax.grad(u.t, 0), jax.grad(jax.grad(u, 1), 1)
    problem = pu.equations.klein_gordon(frequency)
    for term in problem.terms:
        points = term.region.trace().create_grid(100)
        residuals = jax.vmap(lambda p, fn=term.fn: fn(u, **p))(points)
        assert np.abs(residuals).max() < 2e-4  # of terms as large as 250, in float32
        assert problem.traced().evaluate_exact("u", points) == pytest.approx(
            np.array(u(**points)), abs=1e-5
        )

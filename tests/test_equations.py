"""The book's problems, by substituting known functions into their terms."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.numpy import cos, exp, pi, sin

import pinn_utils as pu
from pinn_utils import equations
from pinn_utils._core.arguments import BoundFunction
from pinn_utils._core.precision import use_precision
from pinn_utils._problem.fields import Field


def compute_residuals(problem, term, functions):
    """Return a term's residuals at some of its points, with derivatives by nested jax.grad."""

    def create_field(name):
        def evaluate(order, position, has_keywords):
            f = functions[name]
            for axis in np.repeat(range(len(order)), order):
                f = jax.grad(f, int(axis))
            return f(*position)

        return Field(name, problem.fields[name], evaluate)

    def compute_residual(point):
        scope = point | {name: create_field(name) for name in problem.fields}
        return jnp.array(BoundFunction(term.fn, scope, term.name)(scope))

    with use_precision(double=True):
        return np.asarray(jax.jit(jax.vmap(compute_residual))(term.region.trace().create_grid(25)))


@pytest.mark.parametrize(
    "problem",
    [equations.helmholtz(1.5, 2), equations.two_frequencies(7), equations.klein_gordon(3)],
)
def test_terms_vanish_at_exact_solution(problem):
    for term in problem.terms:
        assert abs(compute_residuals(problem, term, problem.exact)).max() < 1e-9


@pytest.mark.parametrize("stream", [False, True])
def test_cavity_equations_vanish_at_kovasznay_flow(stream):
    """An exact solution of Navier-Stokes (Kovasznay, 1948), here at Re = 40."""
    k, problem = 20 - (400 + 4 * pi**2) ** 0.5, equations.cavity(40, stream)
    flow = {
        "u": lambda x, y: 1 - exp(k * x) * cos(2 * pi * y),
        "v": lambda x, y: k / (2 * pi) * exp(k * x) * sin(2 * pi * y),
        "psi": lambda x, y: y - exp(k * x) * sin(2 * pi * y) / (2 * pi),
        "p": lambda x, y: (1 - exp(2 * k * x)) / 2,
    }
    for term in (term for term in problem.terms if term.name != "bc"):
        assert abs(compute_residuals(problem, term, flow)).max() < 1e-9


def test_cavity_lid_speed_matches_documented_formula():
    problem = equations.cavity(sharpness=8)
    at_rest = dict.fromkeys(problem.fields, lambda x, y: 0.0)
    speed = -compute_residuals(problem, problem.terms[2], at_rest)[:, 0]
    assert speed == pytest.approx(
        1 - np.cosh(8 * np.linspace(-0.5, 0.5, 25)) / np.cosh(4), abs=1e-6
    )


def create_dimensional_cavity(viscosity):
    """The cavity as a user might state it: continuity first, and with a density of 2."""

    def momentum(w, pressure_gradient, u, v, x, y):
        advection = u(x, y) * w.x(x, y) + v(x, y) * w.y(x, y)
        return 2 * advection + pressure_gradient - viscosity * (w.xx(x, y) + w.yy(x, y))

    box = pu.Box(x=(0, 1), y=(0, 1))
    terms = [
        pu.Term("mass", box, lambda u, v, x, y: u.x(x, y) + v.y(x, y)),
        pu.Term("x", box, lambda u, v, p, x, y: momentum(u, p.x(x, y), u, v, x, y)),
        pu.Term("y", box, lambda u, v, p, x, y: momentum(v, p.y(x, y), u, v, x, y)),
        pu.Term("lid", box.at(y=1), lambda u, v, x, y: (u(x, y) - 1, v(x, y))),
    ]
    return pu.Problem(terms, ["u", "v", "p"])


@pytest.mark.parametrize(
    "create_problem",
    [
        equations.cavity,
        lambda reynolds: equations.cavity(reynolds, stream=True),
        lambda reynolds: create_dimensional_cavity(viscosity=2 / reynolds),
    ],
    ids=["velocity", "stream function", "user's statement"],
)
def test_gap_to_ghia_accepts_only_reynolds_number_100(create_problem):
    run, other = (pu.train(create_problem(value), pu.MLP(3, 1), steps=0) for value in (100, 400))
    differences = [
        *(equations.cavity_velocity(run, 0.5, y)[0] - u for y, u in equations.GHIA["u"].items()),
        *(equations.cavity_velocity(run, x, 0.5)[1] - v for x, v in equations.GHIA["v"].items()),
    ]
    assert equations.gap_to_ghia(run) == pytest.approx(np.abs(differences).max(), rel=1e-5)
    with pytest.raises(ValueError, match="is for Re = 100, but solution has Re = 400"):
        equations.gap_to_ghia(other)

"""The book's problems, with their exact or published solutions."""

from collections import Counter
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.numpy import cos, exp, pi, sin

from ._core.precision import use_precision
from ._core.validation import validate_positive
from ._geometry.regions import Box
from ._problem.problem import Problem
from ._problem.terms import Term
from ._results.solution import Solution


def klein_gordon(frequency: float = 5) -> Problem:
    """u_tt − u_xx + u³ = f on the unit square, solved by u = x cos ωt + (tx)³.

    Here ω = frequency · π. The default is the benchmark of Wang, Teng and Perdikaris (2021).
    """
    omega = frequency * pi

    def exact(t: Any, x: Any) -> Any:
        return x * cos(omega * t) + (t * x) ** 3

    def source(t: Any, x: Any) -> Any:
        u_tt, u_xx = -(omega**2) * x * cos(omega * t) + 6 * t * x**3, 6 * t**3 * x
        return u_tt - u_xx + exact(t, x) ** 3

    box = Box(t=(0, 1), x=(0, 1))
    terms = [
        Term("pde", box, lambda u, t, x: u.tt(t, x) - u.xx(t, x) + u(t, x) ** 3 - source(t, x)),
        Term("ic", box.at(t=0), lambda u, t, x: u(t, x) - x),
        Term("ic", box.at(t=0), lambda u, t, x: u.t(t, x)),
        Term("bc", box.at(x=0), lambda u, t, x: u(t, x)),
        Term("bc", box.at(x=1), lambda u, t, x: u(t, x) - cos(omega * t) - t**3),
    ]
    return Problem(terms, exact={"u": exact})


def helmholtz(a: float = 1, b: float = 4) -> Problem:
    """u_xx + u_yy + u = q on [−1, 1]², solved by u = sin aπx · sin bπy.

    The default is the benchmark of Wang, Teng and Perdikaris (2021).
    """

    def exact(x: Any, y: Any) -> Any:
        return sin(a * pi * x) * sin(b * pi * y)

    def equation(u: Any, x: Any, y: Any) -> Any:
        return u.xx(x, y) + u.yy(x, y) + u(x, y) - (1 - (a**2 + b**2) * pi**2) * exact(x, y)

    box = Box(x=(-1, 1), y=(-1, 1))
    edges = [box.at(x=-1), box.at(x=1), box.at(y=-1), box.at(y=1)]
    conditions = [Term("bc", edge, lambda u, x, y: u(x, y) - exact(x, y)) for edge in edges]
    return Problem([Term("pde", box, equation), *conditions], exact={"u": exact})


def two_frequencies(fast: float = 30) -> Problem:
    """u_xx = f on [0, 1], solved by u = sin 2πx + 0.1 sin(fast · πx).

    After Wang, Wang and Perdikaris (2021), who take fast = 50.
    """

    def exact(x: Any) -> Any:
        return sin(2 * pi * x) + 0.1 * sin(fast * pi * x)

    def source(x: Any) -> Any:
        return -4 * pi**2 * sin(2 * pi * x) - 0.1 * (fast * pi) ** 2 * sin(fast * pi * x)

    line = Box(x=(0, 1))
    ends = [Term("bc", line.at(x=end), lambda u, x: u(x) - exact(x)) for end in (0, 1)]
    equation = Term("pde", line, lambda u, x: u.xx(x) - source(x))
    return Problem([equation, *ends], exact={"u": exact})


def cavity(reynolds: float = 100, stream: bool = False, sharpness: float | None = 50) -> Problem:
    """Steady flow in the unit square under a lid that slides to the right.

    Args:
        reynolds: The lid's speed times the side, over the kinematic viscosity.
        stream: False solves for the velocity u, v and the pressure p; True for p and a stream
            function psi, with u = ψ_y and v = −ψ_x.
        sharpness: The lid's speed is 1 − cosh(c(x − ½)) / cosh(c/2) for this c, which falls to
            zero at the corners. None keeps it at 1, and so makes the corners singular.
    """
    validate_positive("reynolds", reynolds)
    if sharpness is not None:
        validate_positive("sharpness", sharpness)

    def compute_lid_speed(x: Any) -> Any:
        if sharpness is None:
            return 1.0
        return 1 - (exp(-sharpness * x) + exp(sharpness * (x - 1))) / (1 + exp(-sharpness))

    def get_velocity(fields: dict[str, Any]) -> tuple[Any, Any, int]:
        """Return the fields u and ±v, and that sign."""
        return (fields["psi"].y, fields["psi"].x, -1) if stream else (fields["u"], fields["v"], 1)

    def momentum(p: Any, x: Any, y: Any, **fields: Any) -> Any:
        u, v, sign = get_velocity(fields)

        def compute_transport(w: Any) -> Any:
            advection = u(x, y) * w.x(x, y) + sign * v(x, y) * w.y(x, y)
            return advection - (w.xx(x, y) + w.yy(x, y)) / reynolds

        return compute_transport(u) + p.x(x, y), sign * compute_transport(v) + p.y(x, y)

    def no_slip(speed: Any, x: Any, y: Any, **fields: Any) -> Any:
        u, v, _ = get_velocity(fields)
        return u(x, y) - speed(x), v(x, y)

    box = Box(x=(0, 1), y=(0, 1))
    terms = [Term("momentum", box, momentum)]
    terms.append(Term("bc", box.at(y=1), partial(no_slip, compute_lid_speed)))
    for wall in (box.at(x=0), box.at(x=1), box.at(y=0)):
        terms.append(Term("bc", wall, partial(no_slip, lambda x: 0.0)))
    # p and ψ are determined only up to a constant, so each is fixed at one point.
    terms.append(Term("bc", box.at(x=0.5, y=0), lambda p, x, y: p(x, y)))
    if stream:
        terms.append(Term("bc", box.at(x=0.5, y=0), lambda psi, x, y: psi(x, y)))
    else:
        terms.insert(1, Term("mass", box, lambda u, v, x, y: u.x(x, y) + v.y(x, y)))
    return Problem(terms, fields=["psi", "p"] if stream else ["u", "v", "p"])


# The cavity at Re = 100 (Ghia, Ghia and Shin, J. Comput. Phys. 48, 387–411, 1982), good to about
# 0.01: u by y on the line x = ½, and v by x on the line y = ½.
GHIA = {
    "u": {
        0: 0, 0.0547: -0.03717, 0.0625: -0.04192, 0.0703: -0.04775, 0.1016: -0.06434,
        0.1719: -0.10150, 0.2813: -0.15662, 0.4531: -0.21090, 0.5: -0.20581, 0.6172: -0.13641,
        0.7344: 0.00332, 0.8516: 0.23151, 0.9531: 0.68717, 0.9609: 0.73722, 0.9688: 0.78871,
        0.9766: 0.84123, 1: 1,
    },
    "v": {
        0: 0, 0.0625: 0.09233, 0.0703: 0.10091, 0.0781: 0.10890, 0.0938: 0.12317, 0.1563: 0.16077,
        0.2266: 0.17507, 0.2344: 0.17527, 0.5: 0.05454, 0.8047: -0.24533, 0.8594: -0.22445,
        0.9063: -0.16914, 0.9453: -0.10313, 0.9531: -0.08864, 0.9609: -0.07391, 0.9688: -0.05906,
        1: 0,
    },
}  # fmt: skip


def cavity_velocity(solution: Solution, x: Any, y: Any) -> tuple[Any, Any]:
    """u and v from a solution of either form of ``cavity``."""
    if "psi" in solution.problem.fields:
        return solution["psi"].y(x, y), -solution["psi"].x(x, y)
    return solution["u"](x, y), solution["v"](x, y)


def gap_to_ghia(solution: Solution) -> float:
    """The largest difference from the 34 velocities in ``GHIA``, for a flow at Re = 100."""
    if not np.isclose(reynolds := _compute_reynolds_number(solution), 100, rtol=1e-2):
        raise ValueError(f"The table GHIA is for Re = 100, but solution has Re = {reynolds:.4g}.")
    u = cavity_velocity(solution, 0.5, list(GHIA["u"]))[0] - list(GHIA["u"].values())
    v = cavity_velocity(solution, list(GHIA["v"]), 0.5)[1] - list(GHIA["v"].values())
    return float(np.abs([u, v]).max())


def _compute_reynolds_number(solution: Solution) -> float:
    """Return the ratio of the advective to the viscous coefficient in y, at unit velocity.

    It is read from the traced terms, so it holds for a user's own statement of the cavity too.
    """
    unknowns = {name: solution[name] for name in solution.problem.unknowns}
    for term in solution.traced_problem.double_terms:
        residual = partial(term.compute_residual, dict.fromkeys(term.columns, 0.5), unknowns)
        with use_precision(double=True):
            jacobian = jax.jacfwd(residual)([np.ones(call.shape) for call in term.calls])
        coefficients: Any = Counter()
        for call, derivative in zip(term.calls, jacobian, strict=True):
            if call.order[:-1] == (0,):
                coefficients[call.field, call.order[-1]] += np.sum(np.asarray(derivative)[0])
        for (field, order), viscous in sorted(coefficients.items(), reverse=True):
            if order >= 2 and viscous and coefficients[field, order - 1]:
                return abs(coefficients[field, order - 1] / viscous)
    return 0.0  # no advection: Stokes flow

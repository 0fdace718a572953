"""Diagnostics of a run: each term's gradients by layer, its curvature and its tangent kernel."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import jax
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree
from scipy.sparse.linalg import LinearOperator, eigsh

from ._core.columns import Columns, count_rows
from ._core.compilation import compile_cached
from ._core.precision import use_precision
from ._core.validation import validate_integer
from ._ntk import compute_jacobian, compute_traces
from ._problem.domain import validate_inside
from ._results.model import Params
from ._results.solution import Solution
from .objective import Batch, Objective, evaluate_term
from .weighting import annealing_target

MAX_ROWS = 4096
_compute_gradients = compile_cached()(Objective.gradients)
_compute_jacobian = compile_cached(static_count=1)(compute_jacobian)
_compute_traces = compile_cached()(compute_traces)


def gradients(solution: Solution, batch: int = 128, seed: int = 0) -> dict[str, list[np.ndarray]]:
    """∇L_i with respect to each layer's weight matrix, for each name i, on newly drawn points."""
    with _use_objective(solution, batch, seed) as (objective, points):
        _, by_name = jax.device_get(_compute_gradients(objective, solution.params, points))
    return {name: by_name[name].matrices for name in objective.names}


def imbalance(solution: Solution, batch: int = 128, seed: int = 0) -> dict[str, float]:
    """R_i = max|∇L_r| / mean|∇L_i|, for each term but the equation."""
    (_, anchor), *others = gradients(solution, batch, seed).items()
    return {name: float(annealing_target(anchor, matrices)) for name, matrices in others}


def hessian_eigenvalues(
    solution: Solution, count: int = 10, batch: int = 128, seed: int = 0
) -> dict[str, np.ndarray]:
    """The largest eigenvalues of ∇²L_i, largest first, for each name i.

    Lanczos iteration needs only products of the Hessian with vectors, never the matrix.
    """
    size = sum(leaf.size for leaf in jax.tree.leaves(solution.params))
    if validate_integer("count", count, minimum=1) >= size:
        raise ValueError(f"count must be below the number of parameters, {size}, but is {count}.")
    shape, v0, eigenvalues = (size, size), np.random.default_rng(seed).normal(size=size), {}
    with _use_objective(solution, batch, seed) as (objective, points):
        for name in objective.names:
            multiply = partial(_apply_hessian, name, objective, solution.params, points)
            hessian = LinearOperator(shape, lambda v, f=multiply: np.array(f(v)), dtype=float)
            values = eigsh(hessian, count, which="LA", v0=v0, tol=1e-4, return_eigenvectors=False)
            eigenvalues[name] = np.sort(values)[::-1]
    return eigenvalues


def ntk(solution: Solution, batch: int = 128, seed: int = 0) -> dict[str, np.ndarray]:
    """The neural tangent kernel K_i = J_i J_iᵀ, for each name i, on newly drawn points.

    J_i is the Jacobian of the term's residuals, divided by √points so that their squares add up
    to L_i. Its rows run term by term, then point by point. ``Points`` with at most ``batch`` rows
    are used whole and in order. The limit is 4,096 rows for a name.
    """
    kernels, model, params = {}, solution.model, solution.params
    with _use_objective(solution, batch, seed) as (objective, points):
        for name in objective.names:
            pairs = [(t, points[t.region_index]) for t in objective.terms if t.name == name]
            if (count := sum(t.component_count * count_rows(p) for t, p in pairs)) > MAX_ROWS:
                raise ValueError(
                    f'With batch={batch}, the kernel of "{name}" would have {count:,} rows, and '
                    f"the limit is {MAX_ROWS:,}. Lower batch, or call ntk_traces."
                )
            J = np.vstack([_compute_jacobian(t, model, params, p) for t, p in pairs], dtype=float)
            kernels[name] = J @ J.T
    return kernels


def ntk_eigenvalues(solution: Solution, batch: int = 128, seed: int = 0) -> dict[str, np.ndarray]:
    """The eigenvalues of each K_i, largest first: the decay rates of the residual's eigenmodes."""
    return {name: np.linalg.eigvalsh(k)[::-1] for name, k in ntk(solution, batch, seed).items()}


def ntk_traces(solution: Solution, batch: int = 128, seed: int = 0) -> dict[str, float]:
    """tr K_i, as the ``NTK`` scheme computes it: with no matrix, on at most 256 points a term."""
    with _use_objective(solution, batch, seed) as (objective, points):
        traces = _compute_traces(objective, solution.params, points)
    return {name: float(traces[name]) for name in objective.names}


def residual(solution: Solution, points: Columns) -> np.ndarray:
    """The equation's residual at given points, shape (points, components)."""
    equation = solution.traced_problem.terms[0]
    for name in solution.problem.coordinates:
        validate_inside(solution.problem, f"points has {name}", name, points[name])
    with use_precision(solution.is_double):
        return evaluate_term(equation, solution.model, solution.params, points)


@contextmanager
def _use_objective(solution: Solution, batch: int, seed: int) -> Iterator[tuple[Objective, Batch]]:
    """Yield the objective of `solution` and a batch of its points, in the solution's precision."""
    count = validate_integer("batch", batch, minimum=1)
    with use_precision(solution.is_double):
        objective = Objective.from_problem(solution.traced_problem, solution.model)
        yield objective, objective.draw_batch(jax.random.key(seed), count)


@compile_cached(static_count=1)
def _apply_hessian(name: str, objective: Objective, theta: Params, batch: Batch, v: Array) -> Array:
    flat_params, unravel = ravel_pytree(theta)
    compute_gradient = jax.grad(lambda flat: objective.loss(unravel(flat), batch, name))
    return jax.jvp(compute_gradient, (flat_params,), (v.astype(flat_params.dtype),))[1]

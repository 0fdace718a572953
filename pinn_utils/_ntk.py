"""The neural tangent kernel K = JJᵀ, where J is the Jacobian of the residuals."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from ._core.columns import Columns, count_rows, select_rows
from ._problem.terms import TracedTerm
from ._results.model import Model, Params
from .objective import Batch, Objective, compute_residuals

TRACE_SAMPLE_SIZE = 256  # a trace is a mean over points, estimated from at most this many
CHUNK_SIZE = 32  # points whose gradients are in memory together


def compute_jacobian(term: TracedTerm, model: Model, params: Params, points: Columns) -> Array:
    """Return J, (points × components, parameters), for residuals whose squares sum to the loss."""
    rows = _map_gradients(lambda rows: rows, term, model, params, points)
    return rows.reshape(-1, rows.shape[-1]) / count_rows(points) ** 0.5


def compute_traces(objective: Objective, params: Params, batch: Batch) -> dict[str, Array]:
    """Return tr K_i for each name i: the mean of ‖∇r‖² over points, summed over components."""
    traces = dict.fromkeys(objective.names, jnp.zeros(()))
    for term in objective.terms:
        row_count = count_rows(batch[term.region_index])
        # One row from each stratum: unbiased for a table that is sorted or periodic.
        edges = np.linspace(0, row_count, min(row_count, TRACE_SAMPLE_SIZE) + 1).round().astype(int)
        rows = np.random.default_rng(0).integers(edges[:-1], edges[1:])
        points = select_rows(batch[term.region_index], rows)
        squares = _map_gradients(lambda g: jnp.sum(g**2), term, objective.model, params, points)
        traces[term.name] += jnp.average(squares, weights=np.diff(edges))
    return traces


def _map_gradients(f: Any, term: TracedTerm, model: Model, params: Params, points: Any) -> Array:
    """Apply `f` at each point to the residuals' gradients, shape (components, parameters)."""
    flat, unravel = ravel_pytree(params)

    def compute_point_residuals(flat: Array, point: Columns) -> Array:
        batch = {term.region_index: select_rows(point, None)}
        return compute_residuals([term], model, unravel(flat), batch)[0][0]

    differentiate = jax.jacrev(compute_point_residuals)
    return jax.lax.map(lambda point: f(differentiate(flat, point)), points, batch_size=CHUNK_SIZE)

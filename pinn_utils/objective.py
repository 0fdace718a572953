"""A problem's residuals and losses on a batch of points, ready to compile."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ._core.columns import Columns, count_rows, select_rows
from ._core.compilation import LARGE_CACHE_SIZE, compile_cached
from ._core.precision import put_on_device
from ._problem.terms import Call, TracedTerm
from ._problem.traced import TracedProblem
from ._results.model import Model, Params
from .jets import Order, close_orders

Batch = Any  # the points of each region, indexed by `TracedTerm.region_index`
Terms = Sequence[TracedTerm]
BLOCK_SIZE = 4096


class Site(NamedTuple):
    """A position at which one network is evaluated, for each point of one region."""

    region_index: int
    network_index: int
    position_key: tuple[Any, ...]


class Objective(eqx.Module):
    """The terms, the samplers of their regions, and the model that evaluates their calls."""

    model: Model
    samplers: tuple[Any, ...]
    terms: tuple[TracedTerm, ...] = eqx.field(static=True)

    @classmethod
    def from_problem(cls, problem: TracedProblem, model: Model) -> "Objective":
        samplers = tuple(region.create_sampler() for region in problem.regions)
        return cls(model, put_on_device(samplers), problem.terms)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(term.name for term in self.terms))

    def draw_batch(self, key: Array, count: int) -> Batch:
        keys = jax.random.split(key, len(self.samplers))
        return [sampler.draw(k, count) for sampler, k in zip(self.samplers, keys, strict=True)]

    def loss(self, params: Params, batch: Batch, name: str) -> Array:
        """The sum of the mean squares of every component of every term with this name."""
        terms = [term for term in self.terms if term.name == name]
        residuals = compute_residuals(terms, self.model, params, batch)
        return jnp.stack([jnp.mean(r**2, axis=0).sum() for r in residuals]).sum()

    def gradients(self, params: Params, batch: Batch) -> tuple[dict[str, Array], dict[str, Params]]:
        """L_i and ∇L_i, for each name i."""
        losses, gradients = {}, {}
        for name in self.names:
            losses[name], gradients[name] = jax.value_and_grad(self.loss)(params, batch, name)
        return losses, gradients


def compute_residuals(terms: Terms, model: Model, params: Params, batch: Batch) -> list[Array]:
    """Return each term's residuals, shape (points, components)."""
    constants = model.compute_constants(params)
    _, values = evaluate_calls(terms, model, params, batch)
    return [
        jax.vmap(term.compute_residual, (0, None, 0))(batch[term.region_index], constants, value)
        for term, value in zip(terms, values, strict=True)
    ]


def evaluate_term(term: TracedTerm, model: Model, params: Params, points: Columns) -> np.ndarray:
    """Return one term's residuals at any number of `points`, in blocks of BLOCK_SIZE."""
    count, parts = count_rows(points), []
    for start in range(0, count, BLOCK_SIZE):
        block = select_rows(points, np.arange(start, start + BLOCK_SIZE) % count)
        parts += _compute_residuals((term,), model, params, {term.region_index: block})
    return np.concatenate(parts)[:count]


_compute_residuals = compile_cached(static_count=1, size=LARGE_CACHE_SIZE)(compute_residuals)


def get_site(model: Model, term: TracedTerm, call: Call) -> Site:
    return Site(term.region_index, model.locate_field(call.field)[0], call.position_key)


def collect_orders(model: Model, terms: Terms, network_index: int) -> tuple[Order, ...]:
    """Return every derivative that any of the `terms` needs of one network."""
    fields = model.groups[network_index].fields
    return close_orders(call.order for term in terms for call in term.calls if call.field in fields)


def evaluate_calls(
    terms: Terms, model: Model, params: Params, batch: Batch, one_pass: bool = False
) -> tuple[dict[Site, Array], list[list[Array]]]:
    """Return the positions of each site, and for each term the value of each call at each point.

    Sites that need the same derivatives are evaluated as one batch. With `one_pass` all sites
    are, which takes a little more arithmetic but less compilation.
    """
    positions, site_orders, constants = {}, defaultdict(set), model.compute_constants(params)
    for term in terms:
        arrays = jax.vmap(term.compute_positions, (0, None), 1)(batch[term.region_index], constants)
        for call, position in zip(term.calls, arrays, strict=True):
            positions[get_site(model, term, call)] = position
            site_orders[get_site(model, term, call)].add(call.order)

    passes = defaultdict(list)
    for site, requested in site_orders.items():
        index = site.network_index
        orders = collect_orders(model, terms, index) if one_pass else close_orders(requested)
        passes[index, orders].append(site)

    outputs: dict[tuple[Site, Order], Array] = {}
    for (index, orders), sites in passes.items():
        flat = [positions[site].reshape(len(positions[site]), -1) for site in sites]
        jet = model.compute_jet(params, index, jnp.concatenate(flat, axis=1), orders)
        ends = np.cumsum([part.shape[1] for part in flat])
        for site, part, end in zip(sites, flat, ends, strict=True):
            for order in site_orders[site]:
                columns = jet[order][:, end - part.shape[1] : end]
                outputs[site, order] = columns.reshape(-1, *positions[site].shape[1:])

    def get_value(term: TracedTerm, call: Call) -> Array:
        return outputs[get_site(model, term, call), call.order][model.locate_field(call.field)[1]]

    return positions, [[get_value(term, call) for call in term.calls] for term in terms]

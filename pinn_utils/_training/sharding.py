"""Fitting a batch to the hardware: sharded over several devices, or chunked for a CPU's cache."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from .._core.columns import Columns, count_rows
from .._results.model import Params
from ..objective import Batch, Objective, compute_residuals

REPLICATED, SHARDED = PartitionSpec(), PartitionSpec("points")
CHUNK_SIZE = 1024  # points whose pass through a network stays in the cache


class ShardedObjective(Objective):
    """A loss is a mean over points, and so the mean of the losses on the devices' shards."""

    mesh: Any = eqx.field(static=True)

    def loss(self, params: Params, batch: Batch, name: str) -> Array:
        def compute_mean(objective: Objective, params: Params, shard: Batch) -> Array:
            return jax.lax.pmean(Objective.loss(objective, params, shard, name), "points")

        # A table shorter than a batch may not divide evenly. Then it is replicated.
        layout = [REPLICATED if count_rows(p) % self.mesh.size else SHARDED for p in batch]
        specs: Any = dict(in_specs=(REPLICATED, REPLICATED, layout), out_specs=REPLICATED)
        sharded = jax.shard_map(compute_mean, mesh=self.mesh, check_vma=False, **specs)
        return sharded(self, params, batch)


class ChunkedObjective(Objective):
    """A large batch is evaluated in chunks, which is faster on a CPU and bounds the memory."""

    def gradients(self, params: Params, batch: Batch) -> tuple[dict[str, Array], dict[str, Params]]:
        chunk_count = -(-max(map(count_rows, batch)) // CHUNK_SIZE)

        def split_rows(points: Columns) -> tuple[Columns, Array]:
            """Pad with repeated rows of weight zero. The others have weight 1 / row_count."""
            row_count = count_rows(points)
            indices = jnp.arange(row_count + -row_count % chunk_count).reshape(chunk_count, -1)
            chunks = {name: jnp.resize(column, indices.shape) for name, column in points.items()}
            return chunks, (indices < row_count) / row_count

        def compute_loss(params: Params, chunk: Any, name: str) -> Any:
            points, row_weights = zip(*chunk, strict=True)
            terms = [term for term in self.terms if term.name == name]
            pairs = zip(terms, compute_residuals(terms, self.model, params, points), strict=True)
            return sum(jnp.sum(row_weights[term.region_index][:, None] * r**2) for term, r in pairs)

        def accumulate(totals: Any, chunk: Any) -> tuple[Any, None]:
            differentiate = jax.value_and_grad(compute_loss)
            results = {name: differentiate(params, chunk, name) for name in self.names}
            return optax.tree.add(totals, results), None

        zeros = optax.tree.zeros_like(dict.fromkeys(self.names, (0.0, params)))
        totals, _ = jax.lax.scan(accumulate, zeros, [split_rows(points) for points in batch])
        return {n: totals[n][0] for n in self.names}, {n: totals[n][1] for n in self.names}


class Placement:
    """The devices of a run. With `devices` None, JAX's default device."""

    def __init__(self, devices: Sequence[Any] | None, batch_size: int) -> None:
        self.sharding, processes = None, {jax.process_index()}
        if devices is not None:
            is_list = isinstance(devices, Sequence) and len(devices) > 0
            if not is_list or not all(isinstance(device, jax.Device) for device in devices):
                raise TypeError(f"devices must be a list like jax.devices(), but is {devices!r}.")
            if batch_size % len(devices):
                raise ValueError(
                    f"batch={batch_size} is not divisible by the number of devices, "
                    f"{len(devices)}. Pass batch={-(-batch_size // len(devices)) * len(devices)}."
                )
            self.sharding = NamedSharding(Mesh(list(devices), ("points",)), REPLICATED)
            processes = {device.process_index for device in devices}
        self.is_chunked = batch_size > 2 * CHUNK_SIZE and jax.default_backend() == "cpu"
        self.is_single_process = len(processes) == 1
        self.is_leader = jax.process_index() == min(processes)

    def put_tree(self, tree: Any) -> Any:
        """Transfer through the host, which drops weak types: they would cause a recompilation."""
        return jax.device_put(jax.device_get(tree), self.sharding)

    def put_objective(self, objective: Objective) -> Objective:
        if self.sharding is None:
            return ChunkedObjective(**vars(objective)) if self.is_chunked else objective
        return self.put_tree(ShardedObjective(**vars(objective), mesh=self.sharding.mesh))

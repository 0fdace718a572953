"""The floating-point precision and the device of a computation."""

from contextlib import AbstractContextManager
from typing import Any

import jax
import jax.experimental
import numpy as np


def use_precision(double: bool) -> AbstractContextManager[Any]:
    """Compute in float64 if `double`, otherwise in float32, inside a ``with`` block."""
    module: Any = jax if hasattr(jax, "enable_x64") else jax.experimental  # the latter in Colab
    return module.enable_x64(double)


def is_double_precision() -> bool:
    return jax.numpy.result_type(float) == np.float64


def use_cpu() -> AbstractContextManager[Any]:
    """Compute on the CPU inside a ``with`` block, where small sequential work is fastest."""
    platforms = jax.config.values["jax_platforms"] or "cpu"
    return jax.default_device("cpu" if "cpu" in platforms else None)


def put_on_device(tree: Any) -> Any:
    """Convert numbers and NumPy arrays to JAX arrays of the current precision."""
    dtype = jax.numpy.result_type(float)
    return jax.device_put(jax.tree.map(lambda leaf: np.asarray(leaf, dtype), tree))

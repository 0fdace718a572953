"""``jax.jit`` with a bounded cache, so that a parameter sweep does not accumulate executables."""

from collections.abc import Callable
from functools import lru_cache, partial, wraps
from typing import Any

import jax

# Executables kept for each function: few of whole solvers, more of small per-term functions.
CACHE_SIZE, LARGE_CACHE_SIZE = 16, 128


def compile_cached(static_count: int = 0, size: int = CACHE_SIZE) -> Callable[..., Any]:
    """Compile a function whose first `static_count` arguments are hashable constants.

    JAX frees an executable together with its function, so each signature gets a function of its
    own, in an LRU cache.
    """

    def decorate(fn: Callable[..., Any]) -> Callable[..., Any]:
        @lru_cache(size)
        def specialize(static_arguments: tuple[Any, ...], signature: Any) -> Any:
            return jax.jit(partial(fn, *static_arguments))

        @wraps(fn)
        def call(*arguments: Any) -> Any:
            leaves, structure = jax.tree.flatten(arguments[static_count:])
            signature = structure, *(getattr(leaf, "shape", ()) for leaf in leaves)
            return specialize(arguments[:static_count], signature)(*arguments[static_count:])

        return call

    return decorate

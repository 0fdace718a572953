"""Pickling and copying of closures and lambdas, together with the values that they capture."""

import io
import pickle
from functools import partial
from types import CellType, FunctionType
from typing import Any

import cloudpickle
import jax
import numpy as np

WRAPPER_TYPES = (type(jax.jit(abs)), jax.custom_jvp, jax.custom_vjp)


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        # Unpickling a class by value would replace the methods of the user's original class.
        if isinstance(obj, type) and obj.__module__ != "builtins":
            return NotImplemented
        return super().reducer_override(obj)


def pickle_by_value(value: Any) -> bytes:
    _Pickler(buffer := io.BytesIO()).dump(value)
    return buffer.getvalue()


def copy_callable[T](fn: T, only_with_arrays: bool = False) -> T:
    """Copy `fn` with the functions, containers and NumPy arrays that it captures.

    Any other object is shared, because its identity may matter. With `only_with_arrays`, `fn`
    itself is returned if it captures no array.
    """
    visited: dict[int, Any] = {}

    class Pickler(cloudpickle.Pickler):
        def persistent_id(self, obj: Any) -> int | None:
            visited[id(obj)] = obj
            return None if _should_copy(obj) else id(obj)

    class Unpickler(pickle.Unpickler):
        persistent_load: Any = visited.get

    Pickler(buffer := io.BytesIO()).dump(fn)
    if only_with_arrays and np.ndarray not in map(type, visited.values()):
        return fn
    return Unpickler(io.BytesIO(buffer.getvalue())).load()


def _should_copy(obj: Any) -> bool:
    if isinstance(obj, FunctionType):  # a copy has only the globals that its code names
        return not {"eval", "globals"} & set(obj.__code__.co_names)
    if type(obj) in WRAPPER_TYPES:
        return not obj.__module__.startswith("jax.")
    return type(obj) in (CellType, partial, dict, list, tuple, np.ndarray, pickle.PickleBuffer)

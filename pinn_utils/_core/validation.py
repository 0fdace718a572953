"""Validation of arguments. Each error names the parameter and its value."""

import math
import numbers
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from .formatting import format_list, format_quoted


def validate_integer(name: str, value: Any, minimum: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}, but is {value!r}.")
    return int(value)


def validate_finite(name: str, value: Any) -> float:
    array = np.asarray(value, dtype=float if type(value) is int else None)
    if array.ndim or array.dtype.kind not in "iuf" or not math.isfinite(array):
        raise ValueError(f"{name} must be a finite number, but is {value!r}.")
    return float(array)


def validate_positive(name: str, value: Any) -> float:
    if validate_finite(name, value) <= 0:
        raise ValueError(f"{name} must be positive, but is {value}.")
    return float(value)


def validate_boolean(name: str, value: Any) -> None:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, but is {value!r}.")


def validate_type(name: str, value: Any, expected_type: Any, description: str) -> None:
    """Require an instance of `expected_type`; a class passed without being called is rejected."""
    if isinstance(value, type) or not isinstance(value, expected_type):
        raise TypeError(f"{name} must be {description}, but is {value!r}.")


def validate_names(name: str, keys: Iterable[str], kind: str, known_names: Collection[str]) -> None:
    """Require that the `keys` given in the parameter `name` are among the `known_names`."""
    if unknown_names := [key for key in keys if key not in known_names]:
        expected = f"the {kind} are {format_list(known_names)}"
        raise ValueError(f"{name} names {format_quoted(unknown_names)}, but {expected}.")


def validate_named_numbers(name: str, values: Any) -> dict[str, float]:
    if not hasattr(values, "items"):
        raise TypeError(f"{name} must be a dictionary of numbers by name, but is {values!r}.")
    return {key: validate_finite(f'{name}["{key}"]', value) for key, value in values.items()}

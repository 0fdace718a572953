"""A field as a term or a user sees it: ``u(t, x)``, ``u.t(t, x)``, ``u.txx(t, x)``."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from .._core.formatting import format_list
from ..jets import Order

MAX_ORDER = 8


@dataclass(frozen=True, eq=False)
class Field:
    """A function of named coordinates whose attributes are its derivatives."""

    # Every attribute starts with an underscore, to leave all other names to the coordinates.
    _name: str
    _coordinates: tuple[str, ...]
    _evaluate: Callable[[Order, tuple[Any, ...], bool], Any]  # (order, position, has_keywords)
    _order: Order | None = None

    def __call__(self, *position: Any, **keywords: Any) -> Any:
        remaining = self._coordinates[len(position) :]
        if len(position) > len(self._coordinates) or set(keywords) != set(remaining):
            names = f", naming {format_list(keywords)}" if keywords else ""
            expected = f"{self._name} takes {len(self._coordinates)} argument(s), as in {self}"
            raise TypeError(f"{expected}, but was given {len(position) + len(keywords)}{names}.")
        position = (*position, *(keywords[name] for name in remaining))
        return self._evaluate(self._order or (0,) * len(position), position, bool(keywords))

    def __getattr__(self, letters: str) -> "Field":
        if letters.startswith("_"):
            raise AttributeError(letters)
        name, orders = f"{self._name}.{letters}", _parse_orders(letters, self._coordinates)
        if len(orders) != 1:
            raise AttributeError(
                f"{name} is {'ambiguous' if orders else 'not a derivative'}: the coordinates of "
                f"{self._name} are {format_list(self._coordinates)}."
            )
        order = orders.pop()
        order = tuple(map(sum, zip(self._order, order, strict=True))) if self._order else order
        if sum(order) > MAX_ORDER:
            raise ValueError(f"{name} is of order {sum(order)}, and the limit is {MAX_ORDER}.")
        return replace(self, _name=name, _order=order)

    def __repr__(self) -> str:
        return f"{self._name}({', '.join(self._coordinates)})"


def _parse_orders(letters: str, coordinates: tuple[str, ...]) -> set[Order]:
    """Return every derivative that `letters` can denote as a concatenation of `coordinates`."""
    if not letters:
        return {(0,) * len(coordinates)}
    return {
        tuple(n + (other == name) for n, other in zip(order, coordinates, strict=True))
        for name in coordinates
        if letters.startswith(name)
        for order in _parse_orders(letters.removeprefix(name), coordinates)
    }

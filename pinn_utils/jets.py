"""Taylor-mode differentiation: a value and its derivatives, propagated together.

Nested ``jax.grad`` evaluates the network once per derivative. A jet needs one pass: a linear
layer acts on each derivative as it does on the value, and an activation follows the chain rule.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, partial, reduce
from itertools import product
from math import comb, prod
from operator import add

import jax
import jax.numpy as jnp
from jax import Array

Order = tuple[int, ...]  # how often each coordinate is differentiated: u_txx is (1, 2)


def split_order(order: Order) -> Iterator[tuple[int, Order, Order]]:
    """Yield the terms of Leibniz's rule: ∂^order (f g) = Σ count · ∂^left f · ∂^right g."""
    for left in product(*(range(n + 1) for n in order)):
        right = tuple(n - k for n, k in zip(order, left, strict=True))
        yield prod(map(comb, order, left)), left, right


def close_orders(orders: Iterable[Order]) -> tuple[Order, ...]:
    """Return `orders` and all lower orders that they are computed from, the value first."""
    return tuple(sorted({lower for order in orders for _, lower, _ in split_order(order)}))


@dataclass(frozen=True)
class Jet:
    """``parts`` maps each of ``orders`` to a (features, points) array; a missing one is zero."""

    orders: tuple[Order, ...]
    parts: dict[Order, Array]

    @classmethod
    def from_inputs(cls, inputs: Array, slopes: Array, orders: tuple[Order, ...]) -> "Jet":
        """Return the jet of `inputs` that are linear in one coordinate each, with `slopes`."""
        slopes = slopes.astype(inputs.dtype)
        first = {order: (jnp.array(order) * slopes)[:, None] for order in orders if sum(order) == 1}
        return cls(orders, {orders[0]: inputs, **first})

    @classmethod
    def concatenate(cls, jets: list["Jet"]) -> "Jet":
        """Concatenate the features of several `jets`."""
        orders = jets[0].orders
        return cls(orders, {order: jnp.vstack([jet[order] for jet in jets]) for order in orders})

    @property
    def value(self) -> Array:
        return self.parts[self.orders[0]]

    def __getitem__(self, order: Order) -> Array:
        return jnp.broadcast_to(self.parts.get(order, 0.0), self.value.shape)

    def __add__(self, other: "Jet") -> "Jet":
        return Jet(self.orders, {order: self[order] + other[order] for order in self.orders})

    def __sub__(self, other: "Jet") -> "Jet":
        return Jet(self.orders, {order: self[order] - other[order] for order in self.orders})

    def __mul__(self, other: "Jet") -> "Jet":
        """The elementwise product, by Leibniz's rule."""
        parts = {}
        for order in self.orders:
            terms = (count * self[left] * other[right] for count, left, right in split_order(order))
            parts[order] = reduce(add, terms)
        return Jet(self.orders, parts)

    def linear(self, weight: Array, bias: Array) -> "Jet":
        """z = W h + b, so that ∂z = W ∂h for every derivative ∂."""
        # A GPU's default precision is about three digits, too few for higher derivatives.
        parts = {o: jnp.matmul(weight, h, precision="highest") for o, h in self.parts.items()}
        parts[self.orders[0]] += bias[:, None]
        return Jet(self.orders, parts)

    def apply(self, f: Callable[[Array], Array]) -> "Jet":
        """An elementwise function, by ∂f(z) = f'(z) ∂z and Leibniz's rule on that product."""
        derivatives = _differentiate(f, max(map(sum, self.orders)), self.value)

        @cache
        def apply_chain_rule(k: int, order: Order) -> Array:  # ∂^order of f⁽ᵏ⁾(z)
            if not any(order):
                return derivatives[k]
            axis = next(i for i, n in enumerate(order) if n)
            terms = [
                count * apply_chain_rule(k + 1, left) * self.parts[inner]
                for count, left, right in split_order(_shift_order(order, axis, -1))
                if (inner := _shift_order(right, axis, +1)) in self.parts
            ]
            return reduce(add, terms)

        return Jet(self.orders, {order: apply_chain_rule(0, order) for order in self.orders})


def _shift_order(order: Order, axis: int, offset: int) -> Order:
    return (*order[:axis], order[axis] + offset, *order[axis + 1 :])


def _differentiate(f: Callable[[Array], Array], max_order: int, z: Array) -> list[Array]:
    """Return f(z), f'(z), f''(z) and so on, elementwise."""
    if max_order == 0:
        return [f(z)]
    lower, higher = jax.jvp(partial(_differentiate, f, max_order - 1), (z,), (jnp.ones_like(z),))
    return [*lower, higher[-1]]

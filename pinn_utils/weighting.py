"""Loss-weighting schemes, which set the weights λ_i in the loss Σ λ_i L_i."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ._core.validation import validate_boolean, validate_finite, validate_integer, validate_names

Weights = dict[str, Array]
Gradients = Sequence[Any]  # of one loss, with respect to each layer's weight matrix


class Evidence(NamedTuple):
    """The input of a weighting scheme: the current step's unweighted losses and gradients."""

    anchor: str  # the equation's name
    losses: dict[str, Array]
    gradients: Mapping[str, Gradients]
    traces: Callable[[], dict[str, Array]] = dict  # of the NTKs: expensive, so computed on demand


class Weighting:
    """The base class of schemes. ``train`` calls the pure ``update`` once in ``every`` steps."""

    every: int = 10

    def init(self, names: tuple[str, ...]) -> dict[str, float]:
        return dict.fromkeys(names, 1.0)

    def update(self, weights: Weights, evidence: Evidence) -> Weights:
        return weights


@dataclass(frozen=True, init=False)
class Fixed(Weighting):
    """Constant weights by name, as in ``Fixed(ic=40, bc=230)``. An omitted weight is 1."""

    weights: tuple[tuple[str, float], ...]

    def __init__(self, /, **weights: float) -> None:
        for name, weight in weights.items():
            if validate_finite(f'The weight of "{name}"', weight) < 0:
                raise ValueError(f'The weight of "{name}" is {weight}, but cannot be negative.')
        object.__setattr__(self, "weights", tuple((n, float(w)) for n, w in weights.items()))

    def init(self, names: tuple[str, ...]) -> dict[str, float]:
        validate_names("Fixed", dict(self.weights), "terms", names)
        return super().init(names) | dict(self.weights)


def annealing_target(anchor: Gradients, weighted: Gradients) -> Array:
    """λ̂ = max|∇L_r| / mean|∇(λ L_i)|, over weight matrices (Wang, Teng and Perdikaris, 2021)."""
    maximum = jnp.max(jnp.stack([jnp.abs(w).max() for w in anchor]))
    mean = jnp.mean(jnp.stack([jnp.abs(w).mean() for w in weighted]))
    return maximum / (mean + 1e-10)


def compute_quantile_target(anchor: Gradients, weighted: Gradients, quantile: float) -> Array:
    """`annealing_target` with a `quantile` of the entries of |∇L_r| instead of their maximum."""
    magnitudes = _flatten_magnitudes(anchor)
    largest, _ = jax.lax.top_k(magnitudes, max(1, round((1 - quantile) * len(magnitudes))))
    return annealing_target([largest.min()], weighted)  # [-1] would make XLA sort all entries


def compute_log_target(anchor: Gradients, weighted: Gradients) -> Array:
    """log λ̂ = mean log|∇L_r| − mean log|∇(λ L_i)|, over the nonzero entries."""
    logs = [jnp.log(m).mean(where=m > 0) for m in map(_flatten_magnitudes, (anchor, weighted))]
    return jnp.exp(logs[0] - logs[1])


def _flatten_magnitudes(gradients: Gradients) -> Array:
    return jnp.abs(jnp.concatenate([w.ravel() for w in gradients]))


@dataclass(frozen=True)
class Smoothed(Weighting):
    """A scheme whose weights are exponential moving averages: λ ← decay · λ + (1 − decay) · λ̂."""

    decay: float = 0.9
    every: int = 10

    def __post_init__(self) -> None:
        validate_integer("every", self.every, minimum=1)
        if not 0 <= validate_finite("decay", self.decay) < 1:
            raise ValueError(f"decay must be at least 0 and below 1, but is {self.decay}.")

    def towards(self, weight: Array, target: Array, informed: Array) -> Array:
        """Average `target` into `weight`. `informed` is false where the term's gradient is zero."""
        smoothed = self.decay * weight + (1 - self.decay) * target
        return jnp.where(informed & (target > 0) & jnp.isfinite(target), smoothed, weight)

    def equalize_magnitudes(self, weights: Weights, magnitudes: dict[str, Array]) -> Weights:
        """Move every λ_i g_i towards the mean of the `magnitudes` g. No target exceeds 1e5."""
        mean = jnp.mean(jnp.stack(list(magnitudes.values())))
        return {
            name: self.towards(weights[name], mean / (magnitude + 1e-5 * mean), magnitude > 0)
            for name, magnitude in magnitudes.items()
        }


@dataclass(frozen=True)
class Annealing(Smoothed):
    """Gradient weighting: λ ← decay · λ + (1 − decay) · λ̂, once in ``every`` steps.

    Args:
        statistic: How λ̂ compares the equation's gradient with a term's. ``"max"`` divides the
            largest entry of the one by the mean entry of the other; ``"quantile"`` takes that
            ``quantile`` instead of the largest; ``"log"`` compares the means of their logarithms.
        weighted: Whether the term's gradient includes its current weight. With ``"max"``, False
            drives the weights far too high.
    """

    statistic: Literal["max", "quantile", "log"] = "max"
    quantile: float = 0.99
    weighted: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        validate_boolean("weighted", self.weighted)
        validate_names("statistic", [self.statistic], "statistics", ["max", "quantile", "log"])
        if not 0 < validate_finite("quantile", self.quantile) <= 1:
            raise ValueError(f"quantile must be above 0 and at most 1, but is {self.quantile}.")
        if self.quantile != Annealing.quantile and self.statistic != "quantile":
            raise ValueError(f'quantile={self.quantile} needs statistic="quantile".')

    def target(self, anchor: Gradients, gradients: Gradients) -> Array:
        if self.statistic == "quantile":
            return compute_quantile_target(anchor, gradients, self.quantile)
        compute_target = compute_log_target if self.statistic == "log" else annealing_target
        return compute_target(anchor, gradients)

    def update(self, weights: Weights, evidence: Evidence) -> Weights:
        anchor, updated = evidence.gradients[evidence.anchor], dict(weights)
        for name in sorted(weights.keys() - {evidence.anchor}):
            factor = weights[name] if self.weighted else 1
            gradients = [factor * gradient for gradient in evidence.gradients[name]]
            is_nonzero = jnp.stack([gradient.any() for gradient in gradients]).any()
            updated[name] = self.towards(weights[name], self.target(anchor, gradients), is_nonzero)
        return updated


@dataclass(frozen=True)
class GradNorm(Smoothed):
    """Equalises the norms of the terms' gradients: λ̂_i = mean_j ‖∇L_j‖ / ‖∇L_i‖.

    The norms are over the weight matrices (Wang, Sankaran, Wang and Perdikaris, 2023).
    """

    every: int = 1000

    def update(self, weights: Weights, evidence: Evidence) -> Weights:
        norms = {n: jnp.linalg.norm(_flatten_magnitudes(g)) for n, g in evidence.gradients.items()}
        return self.equalize_magnitudes(weights, norms)


@dataclass(frozen=True)
class NTK(Smoothed):
    """Equalises the traces of the terms' tangent kernels: λ̂_i = mean_j tr K_j / tr K_i.

    All terms then converge at the same average rate (Wang, Yu and Perdikaris, 2022).
    """

    every: int = 1000

    def update(self, weights: Weights, evidence: Evidence) -> Weights:
        return self.equalize_magnitudes(weights, evidence.traces())

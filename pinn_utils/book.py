"""Helpers for chapters: assertions that print their value, and listings of source code."""

import inspect
import math
import textwrap
from typing import Any, SupportsFloat


def check(
    name: str, value: SupportsFloat, *, above: float = -math.inf, below: float = math.inf
) -> None:
    """Print a measured number, and fail unless it lies between the bounds. NaN always fails.

    >>> pu.check("error", 0.0123, below=0.02)
    ✓ error ≈ 0.0123 (below 0.02)
    """
    bounds = {"above": above, "below": below}
    condition = " and ".join(f"{side} {x:g}" for side, x in bounds.items() if math.isfinite(x))
    if not condition:
        raise TypeError("check needs a bound: above=, below= or both.")
    if not above < float(value) < below:
        raise AssertionError(f"{name} is {float(value):.3g}, but should be {condition}.")
    print(f"✓ {name} ≈ {float(value):.3g} ({condition})")


def show_source(*objects: Any) -> None:
    """Show the source of functions or classes under a notebook's cell."""
    from IPython.display import display

    code = "\n\n".join(textwrap.dedent(inspect.getsource(item)) for item in objects)
    display({"text/markdown": f"```python\n{code}```"}, raw=True)

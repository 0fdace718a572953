"""Lists of names in error messages."""

from collections.abc import Iterable


def format_list(items: Iterable[object]) -> str:
    """Join `items` as in ``u, t and x``."""
    *first, last = [str(item) for item in items] or ["none"]
    return f"{', '.join(first)} and {last}" if first else last


def format_quoted(names: Iterable[object]) -> str:
    """Join `names` as in ``"ic" and "bc"``."""
    return format_list(f'"{name}"' for name in names)

"""What all figures share: panels, colours, and the user's own names as labels."""

import warnings
from contextlib import suppress
from functools import cache
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text

# Okabe and Ito's colours, which stay distinct for colour-blind readers.
RUN_COLOURS = ("#D55E00", "#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
TERM_COLOURS = ("#333333", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00")


def create_panels(count: int, columns: int = 3, **options: Any) -> tuple[Figure, np.ndarray]:
    """Return a figure and a flat array of `count` axes, in rows of at most `columns`."""
    shape = -(-count // columns), min(count, columns)
    size = max(3.1 * shape[1], 6.0), 2.6 * shape[0] + 0.3
    figure, axes = plt.subplots(*shape, figsize=size, layout="constrained", **options)
    for unused in np.ravel(axes)[count:]:
        unused.remove()
    return figure, np.ravel(axes)[:count]


def escape_label(text: str) -> str:
    """Escape dollar signs, which matplotlib would interpret as mathematics."""
    return str(text).replace("$", r"\$")


def add_fallback_fonts(figure: Figure) -> Figure:
    """Give each text in `figure` an installed font for characters that its own font lacks."""
    for text in figure.findobj(Text):
        font = font_manager.get_font(font_manager.findfont(text.get_fontproperties()))
        missing = {c for c in text.get_text() if not (c.isspace() or font.get_char_index(ord(c)))}
        if missing:
            text.set_fontfamily([*text.get_fontfamily(), *_find_font("".join(sorted(missing)))])
    return figure


@cache
def _find_font(characters: str) -> list[str]:
    """Search the system, since matplotlib's own list omits fonts that were installed after it."""
    paths = sorted(font_manager.findSystemFonts())
    for path in sorted(paths, key=lambda path: ("Sans" not in path, "Regular" not in path)):
        with suppress(RuntimeError, OSError):  # a format that matplotlib cannot load
            font = font_manager.get_font(path)
            if all(font.get_char_index(ord(character)) for character in characters):
                font_manager.fontManager.addfont(path)
                return [font.family_name]
    warnings.warn(
        f'No installed font has "{characters}". Install one and restart Python; on Debian, Ubuntu '
        "or Colab: apt-get install fonts-noto-cjk",
        stacklevel=4,
    )
    return []

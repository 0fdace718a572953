"""A progress bar that appears only in long runs, and is removed at their end."""

import io
import sys
from typing import Any

from tqdm import tqdm

DELAY = 2.0  # seconds before the bar appears


class _NotebookStream(io.TextIOBase):
    """One line of a notebook cell's output, which each write replaces. It needs no widgets."""

    encoding = "utf-8"
    handle: Any = None

    def write(self, text: str) -> int:
        from IPython.display import display

        if text.strip("\r\n"):
            self.handle = self.handle or display({}, raw=True, display_id=True)
            self.handle.update({"text/plain": text.strip()} if text.strip() else {}, raw=True)
        return len(text)


def create_progress_bar(total: float | None, visible: bool = True, **options: Any) -> tqdm:
    """Return a bar that is shown in a terminal or a notebook, but never written to a log file."""
    shell = "IPython" in sys.modules and sys.modules["IPython"].get_ipython()
    if visible and hasattr(shell, "kernel"):
        options |= {"file": _NotebookStream(), "ncols": 90}
    else:
        options |= {"disable": None if visible else True}
    return tqdm(total=total, leave=False, delay=DELAY, mininterval=0.5, **options)

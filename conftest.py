"""Make a bare `pytest --nbval chapters` strict and portable, and execute each chapter once."""

import ast
import json
from pathlib import Path
from typing import Any

import pytest


def pytest_configure(config: pytest.Config) -> None:
    if config.option.nbval_sanitize_with is None:
        config.option.nbval_sanitize_with = str(Path(__file__).parent / "tools/nbval_sanitize.cfg")


def pytest_collectstart(collector: Any) -> None:
    if hasattr(collector, "skip_compare"):  # only nbval's notebook collector has this attribute
        collector.skip_compare += ("stderr",)


def pytest_itemcollected(item: Any) -> None:
    """Suppress the value of a cell that ends in a semicolon.

    IPython detects the semicolon through the kernel's history, which nbval disables.
    """
    if hasattr(item, "cell") and item.cell.source.endswith(";"):
        item.cell.source += "\npass"


def _read_code_cells(path: Path) -> list[tuple[str, Any]]:
    """Return the syntax tree and the outputs of each code cell after the setup cell."""
    cells = json.loads(path.read_text("utf8"))["cells"]
    code_cells = [cell for cell in cells if cell["cell_type"] == "code"][1:]
    return [(ast.dump(ast.parse("".join(cell["source"]))), cell["outputs"]) for cell in code_cells]


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """Deselect a Chinese notebook if a selected English one has the same code and outputs."""
    notebook_paths = {item.path for item in items if item.path.suffix == ".ipynb"}
    duplicate_paths = {
        path
        for path in notebook_paths
        if path.parent.name == "zh"
        and (english_path := path.parent.with_name("en") / path.name) in notebook_paths
        and _read_code_cells(english_path) == _read_code_cells(path)
    }
    config.hook.pytest_deselected(items=[item for item in items if item.path in duplicate_paths])
    items[:] = [item for item in items if item.path not in duplicate_paths]

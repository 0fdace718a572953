"""The examples in the docstrings are run, and the reference pages are complete."""

import csv
import doctest
import importlib
import pkgutil
import re

import pytest

import pinn_utils
from tools.setup_cell import ROOT


@pytest.mark.slow
def test_docstring_examples_pass():
    results = [
        doctest.testmod(importlib.import_module(module.name), extraglobs={"pu": pinn_utils})
        for module in pkgutil.walk_packages(pinn_utils.__path__, "pinn_utils.")
    ]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0


@pytest.mark.parametrize("language", ["en", "zh"])
def test_api_page_lists_every_public_name(language):
    page = (ROOT / f"chapters/{language}/api.md").read_text("utf8")
    assert set(re.findall(r":: pinn_utils\.(\w+)", page)) == set(pinn_utils.__all__)


def test_readme_matches_stored_peer_benchmark():
    readme = (ROOT / "README.md").read_text("utf8")
    with (ROOT / "benchmarks/results/peers.csv").open() as file:
        for row in csv.DictReader(file):
            assert f"| {row['work']} | {row['pinn_utils']} | {row['jinns']} |" in readme

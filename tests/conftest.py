import os
import subprocess
import sysconfig
from pathlib import Path

import jax
import matplotlib
import pytest

import pinn_utils as pu
from pinn_utils import Box, Problem, Term
from tools.setup_cell import ROOT

jax.config.update("jax_numpy_rank_promotion", "raise")
matplotlib.use("Agg")


@pytest.fixture(scope="session")
def decay():
    """u' = -u with u(0) = 1."""
    line = Box(t=(0, 1))
    terms = [
        Term("ode", line, lambda u, t: u.t(t) + u(t)),
        Term("ic", line.at(t=0), lambda u, t: u(t) - 1),
    ]
    return Problem(terms, exact={"u": lambda t: jax.numpy.exp(-t)})


@pytest.fixture(scope="session")
def small_run():
    return pu.train(pu.equations.klein_gordon(), pu.MLP(6, 2), steps=200)


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """The site's directory: SITE_DIRECTORY if set, else a new build with warnings as errors."""
    if site_directory := os.environ.get("SITE_DIRECTORY"):
        return Path(site_directory).resolve()
    output_directory = tmp_path_factory.mktemp("site")
    executable = Path(sysconfig.get_path("scripts"), "jupyter-book")
    command = [executable, "build", ROOT, "-W", "-n", "--path-output", output_directory]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return output_directory / "_build/html"

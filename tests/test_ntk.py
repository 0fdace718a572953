"""The tangent kernel, against the one that nested jax.grad gives for a small network."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

import pinn_utils as pu

INTERIOR, ENDS = np.linspace(0, 1, 40), np.array([0.0, 1.0])


@pytest.fixture(scope="module")
def problem():
    return pu.Problem([
        pu.Term("pde", pu.Points(x=INTERIOR), lambda u, x: u.xx(x) + u(x) ** 2),
        pu.Term("bc", pu.Points(x=ENDS), lambda u, x: (u(x) - 1, u.x(x))),
        pu.Term("bc", pu.Points(x=0.3), lambda u, x: 2 * u(x)),
    ])  # fmt: skip


@pytest.fixture(scope="module")
def run(problem):
    return pu.train(problem, pu.MLP(5, 2), pu.NTK(decay=0), steps=0)


@pytest.fixture(scope="module")
def kernels(run):
    flat, unravel = ravel_pytree(run.params.networks[0])

    def compute_residuals(flat):
        def u(x):
            *hidden, last = unravel(flat)
            h = jnp.array([x - 0.5]) * 12**0.5
            for w, b in hidden:
                h = jnp.tanh(w @ h + b)
            return (last.weight @ h + last.bias)[0]

        u_x = jax.grad(u)
        ends = [part / 2**0.5 for x in ENDS for part in (u(x) - 1, u_x(x))]
        interior = jax.vmap(lambda x: jax.grad(u_x)(x) + u(x) ** 2)(INTERIOR) / 40**0.5
        return {"pde": interior, "bc": jnp.array([*ends, 2 * u(0.3)])}

    return {
        name: np.array(j @ j.T) for name, j in jax.jit(jax.jacfwd(compute_residuals))(flat).items()
    }


def test_kernels_eigenvalues_and_traces_match_reference(run, kernels):
    actual = pu.diagnostics.ntk(run)
    spectra, traces = pu.diagnostics.ntk_eigenvalues(run), pu.diagnostics.ntk_traces(run)
    for name, kernel in kernels.items():
        tolerance = 1e-5 * np.trace(kernel)
        np.testing.assert_allclose(actual[name], kernel, atol=tolerance)
        np.testing.assert_allclose(spectra[name], np.linalg.svd(kernel)[1], atol=tolerance)
        assert traces[name] == pytest.approx(np.trace(kernel), rel=1e-4)


def test_ntk_scheme_equalizes_traces(problem, run, kernels):
    history = pu.train(problem, resume=run, steps=1).history
    ratio = history["weight/bc"][-1] / history["weight/pde"][-1]
    assert ratio == pytest.approx(np.trace(kernels["pde"]) / np.trace(kernels["bc"]), rel=1e-2)


def test_oversized_kernel_raises_value_error(small_run):
    with pytest.raises(ValueError, match='"pde" would have 5,000 rows, and the limit is 4,096'):
        pu.diagnostics.ntk(small_run, batch=5000)


@pytest.mark.parametrize("row_order", ["ascending", "descending", "periodic"])
def test_trace_of_long_table_does_not_depend_on_row_order(row_order):
    """The scale of the residual, and so each row's share of the trace, varies through the table."""
    scales = np.linspace(0, 10, 2048)
    orders = {"ascending": scales, "descending": scales[::-1], "periodic": scales.reshape(8, -1).T}
    table = pu.Points(x=np.resize([0.0, 0.4, 1.0], 2048), scale=orders[row_order].ravel())
    term = pu.Term("data", table, lambda u, x, scale: scale * u(x))
    run = pu.train(pu.Problem([term], fields=["u(x)"]), pu.MLP(3, 1), steps=0)
    expected = np.trace(pu.diagnostics.ntk(run, batch=2048)["data"])
    assert pu.diagnostics.ntk_traces(run, batch=2048)["data"] == pytest.approx(expected, rel=0.15)

"""Every name, argument and attribute that the README, API page or chapters showed at 374041e.

These lists only grow. A function may gain optional parameters that move none of those listed.
"""

import ast
import inspect
import pkgutil
import subprocess
import sys
from math import inf

import jax.numpy as jnp
import numpy as np
import pytest

import pinn_utils as pu
from tools.setup_cell import ROOT

SIGNATURES = [
    "Box(**intervals)",
    "Points(**columns)",
    "Term(name, region, fn)",
    "Problem(terms, fields=('u',), unknowns=None, exact=None)",
    "equations.klein_gordon(frequency=5)",
    "equations.helmholtz(a=1, b=4)",
    "equations.two_frequencies(fast=30)",
    "equations.cavity(reynolds=100, stream=False, sharpness=50)",
    "equations.cavity_velocity(solution, x, y)",
    "equations.gap_to_ghia(solution)",
    "solve(problem, seed=0, seconds=None, tolerance=1e-06)",
    "train(problem, network=None, weighting=None, optimizer=None, steps=40001, batch=None,"
    " seed=None, resume=None, resample=None, devices=None)",
    "train_seeds(problem, seeds=5, **settings)",
    "load(path, problem, network=None)",
    "MLP(width=50, depth=5, *, fourier=None, normalise=True)",
    "GatedMLP(width=50, depth=5, *, fourier=None, normalise=True)",
    "Fixed(**weights)",
    "Annealing(decay=0.9, every=10, statistic='max', quantile=0.99, weighted=True)",
    "GradNorm(decay=0.9, every=1000)",
    "NTK(decay=0.9, every=1000)",
    "Weighting()",
    "Evidence(anchor, losses, gradients, traces=dict)",
    "diagnostics.gradients(solution, batch=128, seed=0)",
    "diagnostics.imbalance(solution, batch=128, seed=0)",
    "diagnostics.hessian_eigenvalues(solution, count=10, batch=128, seed=0)",
    "diagnostics.ntk(solution, batch=128, seed=0)",
    "diagnostics.ntk_eigenvalues(solution, batch=128, seed=0)",
    "diagnostics.ntk_traces(solution, batch=128, seed=0)",
    "diagnostics.residual(solution, points)",
    "plot.solution(run, /, **at)",
    "plot.fields(runs, field=None, /, **at)",
    "plot.losses(runs)",
    "plot.errors(runs, against='step')",
    "plot.spread(values, label='relative $L^2$ error')",
    "plot.weights(run)",
    "plot.gradient_histograms(run, weighted=False)",
    "plot.spectra(eigenvalues)",
    "plot.use_style()",
    "show_source(*objects)",
    "check(name, value, *, above=-inf, below=inf)",
    "ode.fit(rhs, data, start, guess, *, time=None, t0=None, fit_start=False,"
    " bounds=None, sigma=None, stepper=None)",
    "ode.learn(data, model=None, *, time=None, seed=0, steps=4000, optimizer=None, raw=False)",
    "ode.Rates(*, width=32, depth=1, activation=tanh, stepper=None)",
    "ode.Hybrid(known, guess, *, width=32, depth=1, activation=tanh, stepper=None)",
    "ode.LSTM(width=64, layers=2, h=None)",
    "ode.Euler(h)",
    "ode.RK4(h)",
    "Box.at(self, **values)",
    "Box.where(self, test)",
    "Problem.traced(self)",
    "Solution.save(self, path)",
    "MLP.init(self, key, inputs, outputs)",
    "MLP.__call__(self, layers, h)",
    "Weighting.init(self, names)",
    "Weighting.update(self, weights, evidence)",
    "Annealing.towards(self, weight, target, informed)",
    "Annealing.update(self, weights, evidence)",
    "weighting.annealing_target(anchor, weighted)",
    "networks.glorot(key, inputs, outputs)",
    "jets.Jet.linear(self, weight, bias)",
    "jets.Jet.apply(self, f)",
    "objective.Objective.loss(self, params, batch, name)",
    "objective.Objective.gradients(self, params, batch)",
    "loop.step(objective, recipe, key, state)",
    "ode.Fit.predict(self, times)",
    "ode.Fit.plot(self, until=None)",
    "ode.Learnt.predict(self, times)",
    "ode.Learnt.plot(self, until=None)",
]
NAMES = [
    "Annealing.target",
    "Annealing.weighted",
    "Evidence.anchor",
    "Evidence.gradients",
    "Evidence.losses",
    "Evidence.traces",
    "Solution",
    "Weighting.every",
    "equations.GHIA",
    "ode.Fit",
    "ode.Learnt",
    "plot.RUN_COLOURS",
    "plot.TERM_COLOURS",
]


def parse_parameters(text):
    """Return the parameters of a function whose signature is `text`."""
    return inspect.signature(
        eval(f"lambda {text}: None", {"inf": inf, "tanh": jnp.tanh})
    ).parameters


@pytest.mark.parametrize("signature", SIGNATURES, ids=lambda text: text.partition("(")[0])
def test_released_signature_is_unchanged(signature):
    name, _, arguments = signature.removesuffix(")").partition("(")
    expected = parse_parameters(arguments)
    actual = inspect.signature(pkgutil.resolve_name(f"pinn_utils.{name}")).parameters
    for index, (key, parameter) in enumerate(expected.items()):
        assert (actual[key].kind, actual[key].default) == (parameter.kind, parameter.default), key
        if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD:
            assert list(actual).index(key) == index, key
    for key in actual.keys() - expected.keys():
        assert actual[key].default is not inspect.Parameter.empty, f"{key} is new and required"


@pytest.mark.parametrize("name", NAMES)
def test_released_name_exists(name):
    assert pkgutil.resolve_name(f"pinn_utils.{name}") is not None


def test_chapter_4_sources_are_reachable_after_bare_import():
    """Chapter 4 reaches these modules as attributes, and shows the source of their functions."""
    code = "import inspect, pinn_utils as pu; print(inspect.getsource(pu.loop.step));"
    code += "print(inspect.getsource(pu.weighting.annealing_target))"
    output = subprocess.check_output([sys.executable, "-X", "utf8", "-c", code], cwd=ROOT)
    assert [function.name for function in ast.parse(output).body] == ["step", "annealing_target"]


def test_problem_has_released_attributes(decay):
    assert decay.names == ("ode", "ic") and decay.exact["u"](0.0) == 1
    assert [(term.name, callable(term.fn)) for term in decay.terms] == [("ode", True), ("ic", True)]
    assert decay.terms[1].region == pu.Box(t=(0, 1)).at(t=0)
    orders = {term.name: [call.order for call in term.calls] for term in decay.traced()}
    assert orders == {"ode": [(1,), (0,)], "ic": [(0,)]}


def test_solution_has_released_attributes(small_run):
    assert isinstance(small_run, pu.Solution) and small_run.converged is False
    assert small_run.message == "Finished 200 steps."
    assert np.isnan(small_run.error_estimate) and small_run.stderr == {}
    keys = [f"{kind}/{name}" for kind in ("loss", "weight") for name in ("pde", "ic", "bc")]
    assert list(small_run.history) == ["step", "seconds", *keys, "error"]
    layers = small_run.params.networks[0]
    assert [(W.shape, b.shape) for W, b in layers] == [
        ((6, 2), (6,)),
        ((6, 6), (6,)),
        ((1, 6), (1,)),
    ]
    assert (layers[-1].weight.shape, layers[-1].bias.shape) == ((1, 6), (1,))


TABLE = {"t": [0, 1, 2, 3], "y": [8, 4, 2, 1]}


def test_fit_has_released_attributes():
    fit = pu.ode.fit(lambda t, y, k: -k * y, TABLE, {"y": 8}, {"k": 1})
    assert isinstance(fit, pu.ode.Fit) and fit.converged is True
    assert fit.params == pytest.approx({"k": np.log(2)}, rel=1e-5)
    assert fit.stderr["k"] < 1e-4 and fit.sse < 1e-8 and fit.message.startswith("Converged")
    assert fit.predict([4])["y"] == pytest.approx([0.5], rel=1e-4)


def test_learnt_has_released_attributes():
    model = pu.ode.Hybrid(lambda t, y, k: -k * y, {"k": 1}, width=0)
    learnt = pu.ode.learn(TABLE, model, steps=5)
    assert isinstance(learnt, pu.ode.Learnt)
    assert list(learnt.params) == ["k"] and learnt.losses.shape == (5,)
    errors = learnt.predict(TABLE["t"])["y"] - TABLE["y"]
    assert learnt.rmse == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-4)

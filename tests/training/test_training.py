import itertools
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import pinn_utils as pu
from pinn_utils import Box, Points, Problem, Status, Term
from tests.helpers import (
    SMALL_NETWORK,
    UNIT_INTERVAL,
    assert_same_run,
    create_initial_value_problem,
    record_compilations,
)


def test_train_solves_ode_and_records_history(decay):
    run, t = pu.train(decay, SMALL_NETWORK, steps=8000), np.linspace(0, 1, 10_000)
    error = np.linalg.norm(run["u"](t) - np.exp(-t)) / np.linalg.norm(np.exp(-t))
    assert error < 5e-3
    assert run.history["error"][-1] == pytest.approx(error, rel=1e-3)
    assert list(run.history) == [
        "step",
        "seconds",
        "loss/ode",
        "loss/ic",
        "weight/ode",
        "weight/ic",
        "error",
    ]
    assert {len(column) for column in run.history.values()} == {81}
    assert run.status is Status.COMPLETED and not run.converged


def test_train_estimates_unknown():
    t = np.linspace(0, 1, 10)
    terms = [
        Term("ode", UNIT_INTERVAL, lambda u, t, k: u.t(t) + k * u(t)),
        Term("data", Points(t=t, observed=np.exp(-2 * t)), lambda u, t, observed: u(t) - observed),
    ]
    run = pu.train(
        Problem(terms, unknowns={"k": 1.0}), SMALL_NETWORK, optimizer=optax.adam(3e-3), steps=8000
    )
    assert run["k"] == pytest.approx(2, rel=0.02)


def test_train_is_deterministic_and_does_not_recompile(decay):
    first = pu.train(decay, SMALL_NETWORK, steps=250, seed=5)
    with record_compilations() as compilations:
        repeated = pu.train(
            Problem(decay.terms, exact=decay.exact), SMALL_NETWORK, steps=250, seed=5
        )
        other = pu.train(decay, SMALL_NETWORK, steps=300, seed=6)
    assert compilations == []
    assert_same_run(first, repeated)
    assert other["u"](0.5) != first["u"](0.5)


@pytest.mark.parametrize("first_steps", [0, 137, 200])
def test_resumed_run_equals_uninterrupted_run(decay, first_steps):
    settings = dict(network=SMALL_NETWORK, weighting=pu.Annealing(0.5, every=7), batch=16, seed=3)
    resumed = pu.train(decay, steps=350, resume=pu.train(decay, steps=first_steps, **settings))
    assert_same_run(resumed, pu.train(decay, steps=350, **settings))


@pytest.mark.slow
def test_lbfgs_resumes_adam_run(decay):
    adam = pu.train(decay, SMALL_NETWORK, steps=300)
    options = dict(weighting=pu.Fixed(), optimizer=optax.lbfgs(), resample=False)
    assert pu.train(decay, steps=500, resume=adam, **options).history["error"][-1] < 1e-3


def test_weights_update_at_interval_and_scale_gradient(decay):
    def get_weight(steps):
        return pu.train(decay, SMALL_NETWORK, steps=steps).history["weight/ic"][-1]

    assert get_weight(0) == 1 != get_weight(1) == get_weight(10) != get_weight(11)

    sgd = dict(optimizer=optax.sgd(0.01), weighting=pu.Fixed(ode=0, ic=3))
    before, after = (pu.train(decay, SMALL_NETWORK, steps=n, **sgd) for n in (0, 1))
    bias_change = after.params.networks[0][-1].bias - before.params.networks[0][-1].bias
    assert bias_change == pytest.approx(-0.01 * 3 * 2 * (before["u"](0.0) - 1), rel=1e-5)


@pytest.mark.parametrize("create_value", [float, lambda v: np.array([v, v])])
def test_train_reads_rebound_variable(create_value):
    level = create_value(1.0)
    problem = Problem(
        [
            Term("level", UNIT_INTERVAL.at(t=0), lambda u: u(0.5) - jnp.mean(level)),
            Term("all", UNIT_INTERVAL, lambda u, t: u(t)),
        ]
    )
    first = pu.train(problem, SMALL_NETWORK, steps=0).history["loss/level"][0]
    level = create_value(1.0001)
    second = pu.train(problem, SMALL_NETWORK, steps=0).history["loss/level"][0]
    assert (first, second) == pytest.approx((1, 1.0001**2), rel=1e-6)  # u is 0 in the middle


def test_nan_returns_last_finite_state(caplog):
    terms = [
        Term("offset", UNIT_INTERVAL, lambda u, t: u(t) + 50),
        Term("root", UNIT_INTERVAL, lambda u, t: 1e-3 * jnp.sqrt(u(t) + 3)),
    ]
    run = pu.train(Problem(terms), SMALL_NETWORK, pu.Fixed(), steps=5000)
    last_step = run.history["step"][-1]
    assert run.status is Status.NON_FINITE and 0 < last_step < 5000
    assert f'Stopped at step {last_step + 1:,}: the loss or gradient of "root"' in run.message
    assert run.message in caplog.text
    assert all(np.isfinite(column).all() for column in run.history.values())
    assert_same_run(run, pu.train(Problem(terms), SMALL_NETWORK, pu.Fixed(), steps=last_step))


def test_nan_at_first_step_returns_non_finite_status():
    run = pu.train(
        Problem([Term("log", UNIT_INTERVAL, lambda u, t: jnp.log(u(t) - 99))]), SMALL_NETWORK
    )
    assert run.status is Status.NON_FINITE
    assert 'step 0: the loss or gradient of "log"' in run.message


def interrupt_loop(monkeypatch, call_number):
    """Raise KeyboardInterrupt in this call of the compiled loop, where Ctrl-C would arrive."""
    call_numbers = itertools.count(1)

    def run_or_interrupt(*arguments):
        if next(call_numbers) == call_number:
            raise KeyboardInterrupt
        return pu.loop.run_steps(*arguments)

    monkeypatch.setattr("pinn_utils._training.training.run_steps", run_or_interrupt)


@pytest.mark.parametrize("call_number", [1, 4, 7])
def test_keyboard_interrupt_returns_resumable_run(decay, monkeypatch, call_number):
    interrupt_loop(monkeypatch, call_number)
    run = pu.train(decay, SMALL_NETWORK, steps=900)
    assert run.status is Status.INTERRUPTED and not run.converged
    assert_same_run(
        pu.train(decay, steps=900, resume=run), pu.train(decay, SMALL_NETWORK, steps=900)
    )


def test_train_seeds_equals_separate_runs(decay):
    runs = pu.train_seeds(decay, 2, network=SMALL_NETWORK, steps=30)
    assert_same_run(runs[1], pu.train(decay, SMALL_NETWORK, steps=30, seed=1))
    assert len(runs) == 2 and runs[0]["u"](1) != runs[1]["u"](1)
    with pytest.raises(TypeError, match="call train_seeds"):
        pu.train(decay, seed=[0, 1])


@pytest.mark.parametrize(
    ("options", "pattern"),
    [
        (dict(weighting=pu.Fixed(bc=3)), '"bc", but the terms are ode and ic'),
        (dict(weighting=pu.Fixed), "a scheme such as"),
        (dict(optimizer=optax.adam), r"optax.adam\(1e-3\)"),
        (dict(network=pu.MLP), "network must"),
        (dict(steps=-1), "steps"),
        (dict(batch=0), "batch"),
        (dict(seed=0.5), "seed"),
    ],
)
def test_invalid_argument_raises_error(decay, options, pattern):
    with pytest.raises((TypeError, ValueError), match=pattern):
        pu.train(decay, **options)


def test_interval_below_float32_resolution_raises_value_error():
    epoch = Problem([Term("all", Box(t=(1.7e9, 1.7e9 + 600)), lambda u, t: u(t))])
    with pytest.raises(ValueError, match="float32 cannot resolve t"):
        pu.train(epoch)


def test_integer_overflow_in_term_raises_value_error():
    problem = Problem([Term("pde", UNIT_INTERVAL, lambda u, t: 1000 * 1500**2 * u(t))])
    with pytest.raises(ValueError, match='Term "pde" has an integer that is too large'):
        pu.train(problem)


def test_incompatible_resume_raises_value_error(decay, small_run):
    with pytest.raises(ValueError, match="resume is a run of another problem"):
        pu.train(decay, resume=small_run)
    with pytest.raises(ValueError, match="pass steps=250"):
        pu.train(small_run.problem, resume=small_run, steps=50)
    with pytest.raises(ValueError, match="was trained with MLP"):
        pu.train(small_run.problem, SMALL_NETWORK, resume=small_run)


def test_import_changes_no_jax_setting_and_defers_slow_imports():
    code = (
        "import sys, jax; before = dict(jax.config.values); import pinn_utils;"
        "assert all(jax.config.values[k] == v for k, v in before.items());"
        "assert not {'matplotlib', 'pandas', 'scipy.stats'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_train_seeds_stops_at_keyboard_interrupt(decay, monkeypatch):
    interrupt_loop(monkeypatch, call_number=2)
    runs = pu.train_seeds(decay, 3, network=SMALL_NETWORK, steps=900)
    assert [run.status for run in runs] == [Status.INTERRUPTED]


def test_resume_with_other_optimizer_discards_state_of_same_shapes(decay):
    """Momentum and RMSProp each keep one array per parameter, but only one may be negative."""
    settings = dict(weighting=pu.Fixed(), optimizer=optax.sgd(1e-2, momentum=0.9))
    first = pu.train(decay, SMALL_NETWORK, steps=20, **settings)
    rmsprop = optax.rmsprop(1e-3, decay=0.75, eps=1e-30)
    second = pu.train(decay, optimizer=rmsprop, steps=21, resume=first)
    assert second.status is Status.COMPLETED
    # From a zero state, RMSProp's step is the learning rate over √(1 − decay).
    change = second.params.matrices[-1] - first.params.matrices[-1]
    np.testing.assert_allclose(np.abs(change), 2e-3, rtol=1e-3)


def test_multi_steps_optimizer_accumulates_gradients(decay):
    """On a fixed batch, each pair of accumulated steps equals one step of the inner optimizer."""
    settings = dict(network=SMALL_NETWORK, weighting=pu.Fixed(), resample=False)
    sgd = optax.sgd(1e-2)
    actual = pu.train(decay, optimizer=optax.MultiSteps(sgd, 2), steps=20, **settings)
    expected = pu.train(decay, optimizer=sgd, steps=10, **settings)
    assert actual["u"]([0.1, 0.9]) == pytest.approx(expected["u"]([0.1, 0.9]), rel=1e-5)


def test_prng_keys_in_term_and_optimizer_are_saved_and_resumed(tmp_path):
    key = jax.random.key(7)
    problem = create_initial_value_problem(lambda t, u: jax.random.uniform(key) * u, 1)
    noisy_sgd = optax.noisy_sgd(1e-3, key=jax.random.key(1))
    pu.train(problem, SMALL_NETWORK, optimizer=noisy_sgd, steps=10).save(tmp_path / "run")
    loaded = pu.load(tmp_path / "run", problem)
    resumed = pu.train(problem, optimizer=noisy_sgd, steps=30, resume=loaded)
    assert_same_run(resumed, pu.train(problem, SMALL_NETWORK, optimizer=noisy_sgd, steps=30))
    key = jax.random.key(8)
    with pytest.raises(ValueError, match="another problem"):
        pu.load(tmp_path / "run", problem)


def test_train_reads_mutated_attribute_of_weighting_scheme(decay):
    class Multiplier(pu.Weighting):
        every, factor = 1, 2.0

        def update(self, weights, evidence):
            return {name: self.factor * weight for name, weight in weights.items()}

    scheme = Multiplier()
    for scheme.factor, scheme.every, expected in [(2.0, 1, 16), (3.0, 1, 81), (3.0, 2, 9)]:
        assert pu.train(decay, SMALL_NETWORK, scheme, steps=4).history["weight/ic"][-1] == expected


def test_error_is_correct_when_exact_returns_integer_in_one_branch():
    term = Term("fit", UNIT_INTERVAL, lambda u, t: u(t) - t)
    problem = Problem([term], exact={"u": lambda t: 0 if t < 0.25 else t / 2})
    run, t = pu.train(problem, SMALL_NETWORK, steps=0), np.linspace(0, 1, 10_000)
    exact = np.where(t < 0.25, 0, t / 2)
    expected = np.linalg.norm(run["u"](t) - exact) / np.linalg.norm(exact)
    assert run.history["error"][0] == pytest.approx(expected, rel=1e-4)

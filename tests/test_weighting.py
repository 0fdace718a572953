import jax.numpy as jnp
import optax
import pytest

import pinn_utils as pu

PDE = [jnp.array([[3.0, -12.0]]), jnp.array([[5.0], [1.0], [0.0]])]
BC = [jnp.array([[0.1, -0.3]]), jnp.array([[0.4], [-0.4], [0.4]])]
SCHEMES = [
    *(pu.Annealing(statistic=statistic) for statistic in ("max", "quantile", "log")),
    pu.Annealing(weighted=False),
    pu.GradNorm(),
    pu.NTK(),
]


def update_weights(scheme, weight, pde=PDE, bc=BC):
    traces = {"pde": jnp.sum(pde[0] ** 2) / 0.17, "bc": jnp.sum(bc[0] ** 2) * 40}  # 900 and 4
    evidence = pu.Evidence("pde", {}, {"pde": pde, "bc": bc}, lambda: traces)
    return scheme.update({"pde": 1.0, "bc": weight}, evidence)


def test_annealing_update_matches_arithmetic():
    """The maximum is 12. The layers' means, 0.2 and 0.4, average 0.3, which weighted is 0.6."""
    assert update_weights(pu.Annealing(), 2.0) == pytest.approx(
        {"pde": 1, "bc": 0.9 * 2 + 0.1 * 20}
    )
    assert update_weights(pu.Annealing(decay=0), 2.0)["bc"] == pytest.approx(20)


def test_annealing_converges_to_square_root_of_imbalance():
    weight = 1.0
    for _ in range(80):
        weight = update_weights(pu.Annealing(), weight)["bc"]
    assert weight == pytest.approx((12 / 0.3) ** 0.5, rel=1e-5)


@pytest.mark.parametrize("term", ["pde", "bc"])
def test_annealing_keeps_weight_for_zero_gradient(term):
    assert update_weights(pu.Annealing(), 7.0, **{term: [0 * w for w in BC]})["bc"] == 7


@pytest.mark.parametrize(
    ("call", "pattern"),
    [
        (lambda: pu.Annealing(decay=1), "decay"),
        (lambda: pu.Annealing(decay=-0.1), "decay"),
        (lambda: pu.Annealing(every=0), "every"),
        (lambda: pu.GradNorm(decay=1.5), "decay"),
        (lambda: pu.NTK(every=0.5), "every"),
        (
            lambda: pu.Annealing(statistic="median"),
            "statistic names .median., but the statistics are",
        ),
        (lambda: pu.Annealing(statistic="quantile", quantile=99), "quantile must be"),
        (lambda: pu.Annealing(quantile=0.5), "quantile=0.5 needs statistic=.quantile."),
        (lambda: pu.Fixed(bc=-1), '"bc".*negative'),
        (lambda: pu.Fixed(bc=float("nan")), '"bc".*finite'),
    ],
)
def test_invalid_scheme_argument_raises_value_error(call, pattern):
    with pytest.raises(ValueError, match=pattern):
        call()


def test_annealing_statistics_match_arithmetic():
    """|∇L_r| holds 12, 5, 3, 1 and 0; the weighted |∇L_bc| holds 0.2, 0.6 and 0.8 three times."""
    second_largest = pu.Annealing(decay=0, statistic="quantile", quantile=0.6)
    assert update_weights(second_largest, 2.0)["bc"] == pytest.approx(5 / 0.6)
    geometric = (12 * 5 * 3) ** (1 / 4) / (0.2 * 0.6 * 0.8**3) ** (1 / 5)
    assert update_weights(pu.Annealing(decay=0, statistic="log"), 2.0)["bc"] == pytest.approx(
        geometric
    )
    assert update_weights(pu.Annealing(decay=0, weighted=False), 2.0)["bc"] == pytest.approx(40)


@pytest.mark.parametrize(
    ("scheme", "magnitudes"),
    [(pu.GradNorm(decay=0), (179**0.5, 0.58**0.5)), (pu.NTK(decay=0), (900, 4))],
)
def test_grad_norm_and_ntk_equalize_weighted_magnitudes(scheme, magnitudes):
    weights = update_weights(scheme, 7.0)
    weighted = [weights["pde"] * magnitudes[0], weights["bc"] * magnitudes[1]]
    assert weighted == pytest.approx([sum(magnitudes) / 2] * 2, rel=2e-3)


@pytest.mark.parametrize("scheme", SCHEMES, ids=str)
@pytest.mark.parametrize("pde", [0, 1e-30, 1, 1e30])
@pytest.mark.parametrize("bc", [0, 1e-30, 1, 1e30])
def test_weights_stay_positive_and_finite_for_extreme_gradients(scheme, pde, bc):
    weights = update_weights(scheme, 7.0, [pde * w for w in PDE], [bc * w for w in BC])
    assert all(0 < weight < float("inf") for weight in weights.values())
    assert bc > 0 or weights["bc"] == 7


@pytest.mark.parametrize(
    ("scheme", "network", "optimizer"),
    [
        (pu.Annealing(statistic="log"), pu.GatedMLP(8, 2), optax.adamw(1e-2)),
        (pu.Annealing(statistic="quantile"), pu.MLP(8, 2, fourier=0.5), optax.rmsprop(1e-3)),
        (pu.GradNorm(every=50), pu.MLP(8, 2, normalise=False), optax.adam(1e-2)),
        (pu.NTK(every=50), pu.GatedMLP(8, 2, fourier=(0.3, 1)), optax.adabelief(3e-3)),
    ],
)
def test_schemes_combine_with_networks_and_optimizers_despite_zero_term(
    decay, scheme, network, optimizer, tmp_path
):
    inactive = pu.Term("inactive", decay.regions[0], lambda u, t: jnp.maximum(u(t) - 100, 0))
    problem = pu.Problem([*decay.terms, inactive], exact=decay.exact)
    run = pu.train(problem, network, scheme, optimizer, steps=1500, batch=32)
    assert run.status is pu.Status.COMPLETED and run.history["error"][-1] < 0.05
    assert set(run.history["weight/inactive"]) == {1} and run.history["weight/ic"][-1] != 1
    run.save(tmp_path / "run")
    loaded = pu.load(tmp_path / "run", problem)
    assert loaded["u"].t(0.3) == run["u"].t(0.3)
    assert (loaded.model.network, loaded.checkpoint.settings["weighting"]) == (network, scheme)

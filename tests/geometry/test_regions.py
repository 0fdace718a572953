import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from pinn_utils import Box, Points

BOX = Box(t=(0, 600), x=(-1, 1))


def test_box_sampler_is_uniform_and_keeps_fixed_coordinates():
    points = BOX.trace().create_sampler().draw(jax.random.key(0), 2000)
    assert stats.kstest(points["t"], stats.uniform(0, 600).cdf).pvalue > 0.01
    assert stats.kstest(points["x"], stats.uniform(-1, 2).cdf).pvalue > 0.01
    assert abs(np.corrcoef(points["t"], points["x"])[0, 1]) < 0.06
    assert set(
        np.asarray(BOX.at(x=-1).trace().create_sampler().draw(jax.random.key(0), 9)["x"])
    ) == {-1}


@pytest.mark.parametrize(
    "predicate", [lambda y, x: x**2 + y**2 < 1, lambda x, y: np.hypot(x, y) < 1]
)
def test_where_pool_is_uniform_in_disk(predicate):
    points = Box(x=(-1, 1), y=(-1, 1)).where(predicate).trace().pool
    squared = points["x"] ** 2 + points["y"] ** 2
    assert squared.max() < 1
    assert squared.mean() == pytest.approx(0.5, abs=1e-3)


def test_points_converts_broadcasts_and_copies_columns():
    x = np.array([[1.0], [2.0]])
    points = Points(t=0, x=x, observed=pd.Series([3, 4], index=[7, 5], dtype="Int64"))
    x[0] = 99
    assert {k: list(v) for k, v in points.pool.items()} == {
        "t": [0, 0],
        "x": [1, 2],
        "observed": [3, 4],
    }


@pytest.mark.parametrize(
    ("call", "pattern"),
    [
        (lambda: Box(), "at least one coordinate"),
        (lambda: Box(x=(1, 1)), r"x=\(1, 1\) is empty"),
        (lambda: Box(x=(2, 1)), r"x=\(2, 1\) is reversed"),
        (lambda: Box(x=(0, np.inf)), "interval of x must be a finite number"),
        (lambda: Box(x=1), "x must be an interval.*but is 1"),
        (lambda: BOX.at(x=2), "outside the box, where x runs from -1 to 1"),
        (lambda: BOX.at(z=0), '"z", but the coordinates of the box are t and x'),
        (lambda: BOX.where(lambda z: z > 0), '"z", but the available names are t and x'),
        (lambda: BOX.where(lambda x: x > 2).trace().pool, "has no points"),
        (lambda: BOX.where(lambda x: x + 1).trace().pool, "true or false"),
        (lambda: Points(x=[]), "has no points"),
        (lambda: Points(x=[1, 2], observed=[1, 2, 3]), "x has 2 and observed has 3"),
        (lambda: Points(x=[1, 2], observed=[1, np.nan]), '"observed" holds NaN.*row 1'),
        (lambda: Points(x=[1, None]), '"x" holds NaN'),
        (lambda: Points(x=["1,5"]), '"x" holds text'),
        (lambda: Points(t=pd.to_datetime(["2020-01-01"])), '"t" holds dates'),
    ],
)
def test_invalid_region_raises_value_error(call, pattern):
    with pytest.raises(ValueError, match=pattern):
        call()

import contextlib
import dataclasses
import io
import os

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib import font_manager
from matplotlib.text import Text

import pinn_utils as pu
from pinn_utils import Box, Problem, Term


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_fields_draws_t_horizontally_and_x_vertically_on_one_scale(small_run):
    exact, predicted = (ax.collections[0] for ax in pu.plot.fields(small_run).axes[:2])
    assert exact.get_array()[-1, 0] == pytest.approx(1)  # t = 0, x = 1
    assert exact.get_array()[0, -1] == pytest.approx(0)  # t = 1, x = 0
    assert predicted.get_array()[-1, 0] == pytest.approx(small_run["u"](0, 1), abs=1e-5)
    assert exact.get_clim() == predicted.get_clim()


def test_fields_draws_slice_as_curve(small_run):
    line = pu.plot.fields(small_run, t=0).axes[0].lines[0]
    assert line.get_ydata() == pytest.approx(line.get_xdata())  # u(0, x) = x


def test_curves_equal_history(small_run):
    for figure, panel, line, key in [
        (pu.plot.losses(small_run), 2, 0, "loss/bc"),
        (pu.plot.errors({"a": small_run, "b": small_run}), 0, 1, "error"),
        (pu.plot.weights(small_run), 0, 1, "weight/ic"),
    ]:
        actual = figure.axes[panel].lines[line].get_ydata()
        np.testing.assert_array_equal(actual, small_run.history[key])


def test_several_seeds_are_drawn_as_median_and_range(small_run):
    def scale_error(factor):
        errors = {"error": factor * small_run.history["error"]}
        return dataclasses.replace(small_run, history=small_run.history | errors)

    ax, error = (
        pu.plot.errors([scale_error(f) for f in (1, 9, 2)]).axes[0],
        small_run.history["error"],
    )
    assert ax.lines[0].get_ydata() == pytest.approx(2 * error)
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert (band.min(), band.max()) == pytest.approx((error.min(), 9 * error.max()))
    dots, bar = pu.plot.spread({"a": [9, 1, 2]}).axes[0].lines
    assert list(dots.get_xdata()) == [1, 2, 9] and list(bar.get_xdata()) == [2]


def test_dollar_signs_in_names_are_escaped():
    name = r"$\nonsense$"
    run = pu.train(
        Problem([Term(name, Box(x=(0, 1)), lambda u, x: u(x) - 1)]), pu.MLP(3, 1), steps=1
    )
    for figure in (pu.plot.losses({name: run, "b": run}), pu.plot.gradient_histograms(run)):
        figure.savefig(io.BytesIO())  # would raise if the name were read as mathematics
    assert len(figure.axes) == 2
    with pytest.raises(ValueError, match="exact"):
        pu.plot.errors(run)


def test_solution_draws_field_and_residual_of_slice(small_run):
    field, residual = (ax.lines[0] for ax in pu.plot.solution(small_run, t=0.5).axes)
    x, u = field.get_xdata(), small_run["u"]
    exact = x * np.cos(2.5 * np.pi) + (0.5 * x) ** 3
    source = -25 * np.pi**2 * x * np.cos(2.5 * np.pi) + 3 * x**3 - 0.75 * x + exact**3
    assert field.get_ydata() == pytest.approx(u(0.5, x))
    expected = abs(u.tt(0.5, x) - u.xx(0.5, x) + u(0.5, x) ** 3 - source)
    assert residual.get_ydata() == pytest.approx(expected, abs=1e-3)


@pytest.fixture(scope="module")
def cjk_font():
    for path in font_manager.findSystemFonts():
        with contextlib.suppress(RuntimeError, OSError):  # a format that matplotlib cannot load
            if font_manager.get_font(path).get_char_index(ord("温")):
                return path
    report = pytest.fail if os.environ.get("REQUIRE_BROWSER") else pytest.skip
    return report("No CJK font is installed: apt-get install fonts-noto-cjk")


@pytest.fixture(scope="module")
def chinese_run(cjk_font):
    box = Box(时间=(0, 1), 位置=(0, 1))
    terms = [
        Term("方程", box, lambda 温度, 时间, 位置: 温度.时间(时间, 位置) - 1),
        Term("初值", box.at(时间=0), lambda 温度, 时间, 位置: 温度(时间, 位置) - 位置),
    ]
    problem = Problem(terms, ["温度"], exact={"温度": lambda 时间, 位置: 时间 + 位置})
    return pu.train(problem, pu.MLP(3, 1), steps=1)


CHINESE_TABLE = {"时间": [0, 1, 2], "浓度": [8, 4, 2]}
CHINESE_PLOTS = {
    "fields": lambda run: pu.plot.fields({"加权": run, "普通": run}),
    "solution": pu.plot.solution,
    "slice": lambda run: pu.plot.solution(run, 时间=0.5),
    "losses": lambda run: pu.plot.losses({"加权": run, "普通": [run, run]}),
    "errors": lambda run: pu.plot.errors({"加权": run, "普通": run}),
    "spread": lambda _: pu.plot.spread({"加权": [1, 2], "普通": [3, 4]}, label="相对误差"),
    "weights": pu.plot.weights,
    "gradient_histograms": pu.plot.gradient_histograms,
    "spectra": lambda _: pu.plot.spectra({"方程": np.array([3.0, 1.0])}),
    "ode": lambda _: pu.ode.fit(
        lambda t, 浓度, k: -k * 浓度, CHINESE_TABLE, {"浓度": 8}, {"k": 1}
    ).plot(),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", CHINESE_PLOTS)
def test_chinese_names_have_glyphs(chinese_run, name):
    figure = CHINESE_PLOTS[name](chinese_run)
    figure.savefig(io.BytesIO(), dpi=30)  # matplotlib warns of each missing glyph
    characters = "".join(text.get_text() for text in figure.findobj(Text))
    assert any("\u4e00" <= character <= "\u9fff" for character in characters)

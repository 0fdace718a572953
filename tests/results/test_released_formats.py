"""Files of formats 1 and 2 load with the values, and resume to the values, of the released code.

The files in fixtures/ were written by released versions, and must never be regenerated. Commit
374041e computed released_values.json from them: on loading, and after 60 further steps.
"""

import json
from functools import partial
from pathlib import Path

import numpy as np
import optax
import pytest

import pinn_utils as pu
from tests.helpers import create_cooling_problem, create_disk_problem

FIXTURES = Path(__file__).parents[1] / "fixtures"
RELEASED_VALUES = json.loads((FIXTURES / "released_values.json").read_text("utf8"))
TIMES = np.linspace(0, 1, 12)
NOISY_VALUES = np.exp(-1.4 * TIMES) + 0.01 * np.cos(np.arange(12) ** 2)
PROBLEMS = {
    "solved_v1": create_cooling_problem,
    "trained_v1": create_cooling_problem,
    "solved_v2": partial(create_cooling_problem, t=TIMES, observed=NOISY_VALUES),
    "fourier_v2": create_cooling_problem,
    "disk_v2": create_disk_problem,
    "momentum_v2": create_cooling_problem,
}


def load_fixture(name):
    return pu.load(FIXTURES / f"{name}.npz", PROBLEMS[name]())


def assert_released_values(solution, expected, tolerance):
    position = [[0.1, 0.5, 0.9]] * len(solution.problem.coordinates)
    unknowns = {name: solution[name] for name in solution.problem.unknowns}
    last_row = {key: column[-1] for key, column in solution.history.items() if key != "seconds"}
    assert list(solution["u"](*position)) == pytest.approx(expected["u"], rel=tolerance)
    assert unknowns == pytest.approx(expected["unknowns"], rel=tolerance)
    assert last_row == pytest.approx(expected["last_row"], rel=10 * tolerance)
    assert solution.message == expected["message"]
    np.testing.assert_equal(solution.stderr, expected["stderr"])


@pytest.mark.parametrize("name", PROBLEMS)
def test_released_file_loads_with_same_values(name, tmp_path):
    loaded, expected = load_fixture(name), RELEASED_VALUES[name]["loaded"]
    loaded.save(tmp_path / "current_format")
    is_solved = name.startswith("solved")
    for solution in (loaded, pu.load(tmp_path / "current_format", loaded.problem)):
        assert_released_values(solution, expected, tolerance=1e-12 if is_solved else 1e-5)
        assert solution.status is (pu.Status.CONVERGED if is_solved else pu.Status.COMPLETED)
        np.testing.assert_equal(solution.error_estimate, expected.get("error_estimate", np.nan))


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("trained_v1", {}),
        ("fourier_v2", {}),
        ("disk_v2", {}),
        ("momentum_v2", {"optimizer": optax.sgd(1e-2, momentum=0.9)}),
    ],
)
def test_released_file_resumes_to_same_values(name, settings):
    loaded = load_fixture(name)
    steps = loaded.history["step"][-1] + 60
    resumed = pu.train(loaded.problem, steps=steps, resume=loaded, **settings)
    assert_released_values(resumed, RELEASED_VALUES[name]["resumed"], tolerance=1e-4)


def test_released_file_with_custom_optimizer_requires_it_to_resume():
    loaded = load_fixture("momentum_v2")
    with pytest.raises(ValueError, match="pass it again as optimizer="):
        pu.train(loaded.problem, steps=100, resume=loaded)


@pytest.mark.parametrize(
    ("name", "create_problem"),
    [
        ("trained_v1", partial(create_cooling_problem, rate=2.001)),
        ("solved_v2", partial(create_cooling_problem, t=TIMES, observed=1.001 * NOISY_VALUES)),
        ("disk_v2", partial(create_disk_problem, radius=0.9)),
    ],
)
def test_released_file_with_other_problem_raises_value_error(name, create_problem):
    with pytest.raises(ValueError, match="another problem"):
        pu.load(FIXTURES / f"{name}.npz", create_problem())

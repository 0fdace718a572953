import jax.numpy as jnp
import numpy as np
import pytest

from pinn_utils._core.precision import use_precision
from pinn_utils.ode import RK4, Euler


@pytest.mark.parametrize(("stepper", "order"), [(Euler, 1), (RK4, 4)])
def test_convergence_order_holds_between_grid_points(stepper, order):
    def compute_error(h):
        times = jnp.array([1.777, 3.0])
        path = stepper(h).unroll(
            lambda t, y: jnp.cos(t) * y, 1.0, jnp.ones(1), times, stepper(h).count_steps(2)
        )
        return np.abs(path[:, 0] - np.exp(np.sin(times) - np.sin(1))).max()

    with use_precision(double=True):
        assert np.log2(compute_error(0.02) / compute_error(0.01)) == pytest.approx(order, abs=0.15)


def test_nonpositive_step_raises_value_error():
    with pytest.raises(ValueError, match="h must be positive"):
        Euler(h=0)

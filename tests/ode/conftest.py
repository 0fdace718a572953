import pandas as pd
import pytest


@pytest.fixture(scope="session")
def table():
    return pd.DataFrame(
        {
            "t": [0, 10, 15, 30, 36, 40, 42],
            "x1": [100, 165, 197, 280, 305, 318, 324],
            "x2": [150, 283, 290, 276, 269, 266, 264],
        }
    )

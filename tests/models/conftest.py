import numpy as np
import polars as pl
import pytest
import sklearn.ensemble  # noqa: F401  Only the threads of a library that is loaded can be limited.
from threadpoolctl import threadpool_limits

from tests.cli.conftest import loans, run  # noqa: F401


@pytest.fixture(autouse=True, scope="module")
def _one_thread():
    """On tables this small, OpenMP's threads only wait for each other."""
    with threadpool_limits(1):
        yield


def applicants(n, *, bias=1.5, seed=0, groups=("a", "b"), shares=None):
    """Every group but the first is hired less, by `bias` in log-odds, at the same skill."""
    random = np.random.default_rng(seed)
    group, skill = random.choice(len(groups), n, p=shares), random.normal(size=n)
    return pl.DataFrame(
        {
            "group": pl.Series(groups).gather(group),
            "skill": skill,
            "town": random.choice(["x", "y", "z"], n),
            "hired": 2 * skill - bias * (group > 0) + random.logistic(size=n) > 0,
        }
    )


def with_proxy(n, *, seed=0, groups=("a", "b")):
    """Later groups score lower in the skill test, and the district gives the group half away."""
    random = np.random.default_rng(seed)
    group = random.integers(len(groups), size=n)
    skill = random.normal(size=n) - 0.8 * group / (len(groups) - 1)
    district = np.where(random.random(n) < 0.7, group, random.integers(len(groups), size=n))
    return pl.DataFrame(
        {
            "group": pl.Series(groups).gather(group),
            "skill": skill,
            "district": [f"d{number}" for number in district],
            "hired": 2 * skill + random.logistic(size=n) > 0,
        }
    )

import os
from importlib.util import find_spec

import duckdb
import polars as pl
import pytest
from hypothesis import HealthCheck, settings

from tests import real_tables

# Each core has a worker of its own, and a model's threads would only spin while they wait for it.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "1")

collect_ignore = [] if find_spec("pyspark") else ["spark"]

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile("thorough", settings.get_profile("seeded"), max_examples=1000)
settings.load_profile("seeded")

DATABASE = duckdb.connect()  # In DuckDB 1, a relation does not keep its connection open.
CONTAINERS = {
    "polars": lambda frame: frame,
    "lazy": pl.DataFrame.lazy,
    "pandas": pl.DataFrame.to_pandas,
    "arrow": pl.DataFrame.to_arrow,
    "duckdb": lambda frame: DATABASE.from_arrow(frame.to_arrow()),
}


@pytest.hookimpl(tryfirst=True)  # Before `-m` selects.
def pytest_collection_modifyitems(items):
    """Starting Spark is slow, whatever a test then does with it."""
    for item in items:
        if "spark" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(params=CONTAINERS)
def container(request):
    """Turns a Polars frame into each kind of table that fairframe takes."""
    return CONTAINERS[request.param]


@pytest.fixture
def load():
    """Calls a loader from `real_tables`, or skips the test when its file is absent."""

    def load(loader):
        if "adult" not in loader.__name__ and not real_tables.FOLDER.is_dir():
            pytest.skip("set FAIRFRAME_DATA to the folder of public tables")
        return loader()

    return load

"""Ships a function to the executors. Nothing here may load Polars before its pool is sized."""

import os
import pickle
from collections.abc import Callable
from typing import Any

from pyspark import TaskContext, cloudpickle


def shipped(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """The function, which stays pickled until a worker knows how many cores its task has."""
    pickled = cloudpickle.dumps(function)
    return lambda batches: _unpickled(pickled)(batches)


def _unpickled(function: bytes) -> Any:
    """Left alone, each library in each of an executor's workers would take every core."""
    context = TaskContext.get()
    assert context, "A task runs on an executor."
    os.environ.setdefault("POLARS_MAX_THREADS", str(cores := context.cpus()))

    from fairframe._groups.sql import limit_threads

    limit_threads(cores)
    return pickle.loads(function)

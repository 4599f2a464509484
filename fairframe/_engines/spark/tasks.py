"""Ships a function to the executors. Nothing here may load Polars before its pool is sized."""

import os
import pickle
from collections.abc import Callable
from typing import Any


class Task:
    """A function that stays pickled until the worker knows how many cores its task has.

    Spark inspects what it is given as a plain function, so wrap a task in one.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        from pyspark import cloudpickle

        self._pickled = cloudpickle.dumps(function)
        self._function: Callable[..., Any] | None = None

    def __call__(self, *arguments: Any) -> Any:
        if self._function is None:
            _size_thread_pools()
            self._function = pickle.loads(self._pickled)
        return self._function(*arguments)


def _size_thread_pools() -> None:
    """Left alone, each library in each of an executor's workers would take every core."""
    from pyspark import TaskContext

    context = TaskContext.get()
    assert context, "A task runs on an executor."
    cores = context.cpus()
    os.environ.setdefault("POLARS_MAX_THREADS", str(cores))

    import pyarrow as pa

    from fairframe._groups.sql import limit_threads

    pa.set_cpu_count(cores)
    limit_threads(cores)

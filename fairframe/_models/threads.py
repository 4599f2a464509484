"""Small models gain little from threads of their own, so they are trained side by side."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

import sklearn.ensemble  # noqa: F401  It loads OpenMP, which the controller has to find.
from threadpoolctl import ThreadpoolController

Given = TypeVar("Given")
Result = TypeVar("Result")

one_thread = partial(ThreadpoolController().limit, limits=1)


def at_once(work: Callable[[Given], Result], items: Iterable[Given]) -> list[Result]:
    """Unlike `in_parallel`, it waits even after an error, or a late job would leave its limit."""

    def alone(item: Given) -> Result:
        with one_thread():  # OpenMP's limit belongs to a thread, and BLAS's to the process.
            return work(item)

    with one_thread(), ThreadPoolExecutor() as pool:
        return list(pool.map(alone, items))

"""How kernels are compiled and spread over cores."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from contextvars import ContextVar
from threading import Event
from typing import Any, Generic, TypeVar, cast

import numba
import polars as pl
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., Any])
Job = TypeVar("Job")
Result = TypeVar("Result")

# Kernels allocate nothing, so they go without numba's reference counting, which is slow to run
# and to compile.
_SHARED: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
# For a thread that runs a job: whether anyone still waits for it. If not, its own jobs stop too.
_stops = ContextVar[tuple[Event, ...]]("stops", default=())


class _Cache(FunctionCache):
    """numba's own first imports all of its library, and SciPy. That is 0.3 s, for nothing here."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def kernel(function: Function) -> Function:
    """Compile on first use, and keep the result on disk.

    No fastmath: NaN marks a missing value, and sums must not depend on the processor.
    """
    compiled: Any = numba.njit(**_SHARED, nogil=True)(function)
    with suppress(RuntimeError):  # Neither the package's folder nor the home folder is writable.
        compiled._cache = _Cache(function)
    return cast(Function, compiled)


def step(function: Function) -> Function:
    """A part of a kernel. Python cannot call it, which spares compiling a wrapper."""
    options = {**_SHARED, "no_cpython_wrapper": True, "forceinline": True}
    return cast(Function, numba.njit(**options)(function))


def in_parallel(work: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[Result]:
    """Results in the order of the jobs, with only a few jobs in memory at once.

    Plain threads, as many as Polars uses: numba's own pools abort or hang under forks and threads.
    """
    threads = pl.thread_pool_size()
    pool, running = ThreadPoolExecutor(threads), deque[Future[Result]]()
    stop, outer_stops = Event(), _stops.get()

    def run(job: Job) -> Result:
        if any(outer.is_set() for outer in outer_stops):
            raise CancelledError
        _stops.set((*outer_stops, stop))
        return work(job)

    try:
        for job in jobs:
            running.append(pool.submit(run, job))
            if len(running) > 4 * threads:
                yield _awaited(running.popleft())
        while running:
            yield _awaited(running.popleft())
    finally:
        # No waiting: a reader that stops early leaves this to the collector, on any thread.
        stop.set()
        pool.shutdown(wait=False, cancel_futures=True)


def _awaited(work: Future[Result]) -> Result:
    """In short waits: a Ctrl-C that the system hands to another thread would not end a long one."""
    while not wait([work], timeout=0.1).done:
        pass
    return work.result()


class lazily(Generic[Result]):
    """`cached_property` without its lock, which in Python 3.11 is one for all objects."""

    def __init__(self, compute: Callable[[Any], Result]) -> None:
        self.compute = compute

    def __get__(self, owner: Any, _: type | None = None) -> Result:
        if owner is None:
            return cast(Result, self)
        value = owner.__dict__[self.compute.__name__] = self.compute(owner)
        return value

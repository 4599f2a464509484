"""Keeps a command's start short. Loading its libraries takes as long as reading a million rows."""

import atexit
import gc
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import fairframe as ff

# The last collection would walk every object, only for the process to end.
atexit.register(gc.freeze)


@contextmanager
def collecting_seldom() -> Iterator[None]:
    """Imports make many objects and next to no garbage, and each collection walks them again."""
    usual = gc.get_threshold()
    gc.set_threshold(200_000)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@contextmanager
def loading(command: str) -> Iterator[None]:
    """Loads what a command will need, on another thread, while the block reads its input."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(5e-4)  # Or each of the reader's calls to Polars waits 5 ms for its turn.
    try:
        with ThreadPoolExecutor(1) as thread:
            loaded = thread.submit(_load, command)
            yield
            loaded.result()
    finally:
        sys.setswitchinterval(usual)


def _load(command: str) -> None:
    getattr(ff, command)  # Each command runs the function of its name, which loads on first use.
    if command == "rebalance":
        from fairframe._neighbors.warming import warm_up

        warm_up()

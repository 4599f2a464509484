"""The time and peak memory of a whole process, as a scheduler would see them. POSIX only."""

import os
import subprocess
import sys
import time
from typing import NamedTuple


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_bytes: int


def run_python(*arguments):
    """Call it from a small process: a child's peak memory starts at its parent's."""
    start = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as child:
        messages = child.stderr.read().decode()
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
    seconds = time.perf_counter() - start
    if child.returncode:
        raise RuntimeError(f"{command} failed:\n{messages}")
    unit = 1 if sys.platform == "darwin" else 1024
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * unit)


def best_of(rounds, commands):
    """Each command's quickest run, with its highest peak. They take turns, to share any noise."""
    runs = [[run_python(*command) for command in commands] for _ in range(rounds)]
    return [
        min(costs)._replace(peak_bytes=max(cost.peak_bytes for cost in costs))
        for costs in zip(*runs, strict=True)
    ]

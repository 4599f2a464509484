import subprocess
import sys
from pathlib import Path

import pytest

ENDLESS = """
import itertools, os, signal, sys, time
from fairframe._cli import run
from fairframe._growth.block import Block
from fairframe._neighbors.jit import in_parallel

def search_for_ever(block, most_noise):
    os.kill(os.getpid(), signal.SIGINT)
    list(in_parallel(time.sleep, itertools.repeat(0.01)))

signal.signal(signal.SIGINT, signal.default_int_handler)
Block.density = search_for_ever
sys.argv[1:] = "rebalance loans.parquet -o fair.parquet --sensitive sex --label approved".split()
run()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="It sends a POSIX signal.")
@pytest.mark.slow
def test_ctrl_c_stops_a_search_that_would_never_end(loans):
    result = subprocess.run([sys.executable, "-c", ENDLESS], capture_output=True, timeout=60)
    assert (result.returncode, result.stderr) == (130, b"")
    assert [path.name for path in Path().iterdir()] == ["loans.parquet"]

"""`fairframe register` makes a file that an older DuckDB can use."""

import os
import subprocess

import pytest

OLD_PYTHON = os.environ.get("FAIRFRAME_OLD_DUCKDB")
QUERY = """
import duckdb
connection = duckdb.connect("warehouse.duckdb")
connection.sql("CREATE TABLE t AS SELECT i % 2 AS g, i < 3 AS y FROM range(8) AS r(i)")
audit = connection.sql("SELECT g, n FROM fair_audit('t', ['g'], 'y') ORDER BY g")
print(duckdb.__version__[:3], audit.fetchall())
"""


@pytest.mark.slow
@pytest.mark.skipif(not OLD_PYTHON, reason="Set FAIRFRAME_OLD_DUCKDB to a Python with DuckDB 1.4.")
def test_the_macros_run_in_duckdb_1_4(run):
    run("register warehouse.duckdb")
    done = subprocess.run([OLD_PYTHON, "-c", QUERY], capture_output=True, text=True)
    assert done.stdout == "1.4 [(0, 4), (1, 4)]\n", done.stderr

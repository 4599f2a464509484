import json
import subprocess
import sys
from pathlib import Path

import duckdb
import polars as pl
import pytest

import fairframe as ff

ROOT = Path(__file__).parents[1]


def run_job(table, folder):
    table.write_parquet(folder / "raw.parquet")
    job = [sys.executable, ROOT / "examples" / "etl_job.py", folder / "raw.parquet", folder / "out"]
    return subprocess.run(job, capture_output=True, text=True)


def rates(table):
    rate = (pl.col("income") == ">50K").mean()
    return table.group_by("race", "sex").agg(rate=rate).sort("rate")


@pytest.mark.slow
def test_the_job_publishes_a_balanced_table_until_its_input_gets_worse(tmp_path):
    done = run_job(ff.datasets.adult(), tmp_path)
    assert done.returncode == 0, done.stderr
    rate = rates(pl.read_parquet(tmp_path / "out" / "train.parquet"))["rate"]
    assert rate.min() / rate.max() > 0.98
    assert json.loads((tmp_path / "out" / "_record.json").read_text())["rows"] == 48_842

    before = (tmp_path / "out" / "train.parquet").read_bytes()
    is_lost = (pl.col("sex") == "Female") & (pl.col("income") == ">50K") & (pl.row_index() % 2 == 0)
    done = run_job(ff.datasets.adult().filter(~is_lost), tmp_path)
    assert done.returncode == 1
    assert "Female against Male: the ratio 0.19 is below the baseline" in done.stderr
    assert (tmp_path / "out" / "train.parquet").read_bytes() == before


def test_the_sql_audit(monkeypatch):
    monkeypatch.chdir(ROOT)
    # `.read` belongs to DuckDB's shell, and puts a file's text in its place.
    lines = Path("examples/audit.sql").read_text().splitlines()
    script = "\n".join(
        Path(line.split()[1]).read_text() if line.startswith(".read") else line for line in lines
    )
    with duckdb.connect() as connection:
        statements = connection.extract_statements(script)
        *_, audit, plan = (connection.execute(statement).fetchall() for statement in statements)
    expected = rates(ff.datasets.adult())
    assert [row[:2] for row in audit] == expected.select("race", "sex").rows()
    assert [row[4] for row in audit] == pytest.approx(expected["rate"] / expected["rate"].max())
    planned = ff.plan(ff.datasets.adult(), ["race", "sex"], "income", favorable=">50K")
    assert [row[2] for row in plan] == planned["add_favorable"].to_list()

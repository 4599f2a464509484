"""The dbt project in `examples/`. dbt pins old libraries, so it may have a venv of its own."""

import os
import shutil
import subprocess
from pathlib import Path

import duckdb
import polars as pl
import pytest

import fairframe as ff

DBT = os.environ.get("FAIRFRAME_DBT") or shutil.which("dbt")


@pytest.mark.slow
@pytest.mark.skipif(not DBT, reason="Install dbt-duckdb, or set FAIRFRAME_DBT to its dbt command.")
def test_the_project_passes_on_fair_data_and_fails_on_unfair_data(tmp_path):
    project = shutil.copytree(Path(__file__).parents[1] / "examples" / "dbt", tmp_path / "dbt")
    with duckdb.connect(project / "warehouse.duckdb") as connection:
        ff.register(connection, stored=True)

    def build():
        quiet = {**os.environ, "DO_NOT_TRACK": "1", "DBT_SEND_ANONYMOUS_USAGE_STATS": "false"}
        command = [DBT, "build", "--no-version-check", "--no-use-colors", "--store-failures"]
        return subprocess.run(command, cwd=project, env=quiet, capture_output=True, text=True)

    def read(sql):
        with duckdb.connect(project / "warehouse.duckdb") as connection:
            return connection.sql(sql).fetchall()

    done = build()
    assert done.returncode == 0, done.stdout
    assert "PASS hiring_is_fair" in done.stdout
    assert read("SELECT count(DISTINCT month) FROM audit_by_month") == [(2,)]

    seed = pl.read_csv(project / "seeds" / "applications.csv")
    is_halved = (pl.col("sex") == "Female") & (pl.col("outcome") == "hired")
    is_halved &= pl.col("month") == "2026-01"
    seed.with_columns(pl.col("people") // (1 + is_halved)).write_csv(
        project / "seeds" / "applications.csv"
    )
    done = build()
    assert done.returncode == 1, done.stdout
    assert read("SELECT sex, status FROM main_dbt_test__audit.hiring_is_fair") == [
        ("Female", "fail")
    ]

    # A test's `where` turns its model into a subquery.
    with (project / "models" / "schema.yml").open("a") as schema:
        schema.write("          config:\n            where: month = '2026-02'\n")
    done = build()
    assert done.returncode == 0, done.stdout

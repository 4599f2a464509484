"""The audit's own options, and the scheduled job in the manual."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import openpyxl
import polars as pl
import pytest

import fairframe as ff
from tests.audit.tables import counts

MANUAL = (Path(__file__).parents[2] / "docs" / "cli.md").read_text(encoding="utf-8")


def test_a_small_group_that_is_far_ahead_fails_the_gate(run):
    counts(best=(24, 28), worst=(18, 60)).write_csv("counts.csv")
    line = "audit counts.csv --sensitive g --label y --count N"
    assert "worst: impact_ratio 0.35" in run(f"{line} --fail-under 0.8", code=1).stderr
    run(f"{line} --fail-under 0.8 --reference worst")
    assert "--fail-under" in run(f"{line} --min-rows 30", code=2).stderr
    warned = run(
        "audit counts.csv --sensitive g --label y --weight n --fail-under 0.8 --significant", 1
    )
    assert "pass --count 'n' instead" in warned.stderr


@pytest.mark.slow
def test_the_options_reach_the_audit(run, loans):
    table = loans.with_columns(day=pl.date(2026, 1 + pl.row_index() % 6, 3), id=pl.row_index() // 2)
    table.write_parquet("loans.parquet")
    printed = run(
        "audit loans.parquet --sensitive sex,age --bins age=40 --score income --select 0.3 "
        f"--person id --over day --period quarter --reference Sex={table['sex'][0]} "
        "--reference 'age=>=40' --json"
    )
    options = {"bins": {"age": [40]}, "score": "income", "select": 0.3, "person": "id"}
    options |= {"over": "day", "period": "quarter"}
    audit = ff.audit(
        table, ["sex", "age"], **options, reference={"sex": table["sex"][0], "age": ">=40"}
    )
    ours, theirs = json.loads(printed.stdout), json.loads(audit.to_json())
    assert (ours["options"], ours["findings"]) == (theirs["options"], theirs["findings"])
    assert len(ours["periods"]) == 8
    assert ours["input"]["files"] == [
        {"name": "loans.parquet", "size": Path("loans.parquet").stat().st_size}
    ]
    run("audit loans.parquet --sensitive age --bins age=40 --label approved --reference '>=40'")


def test_an_auditor_gets_a_page_a_workbook_and_the_laws_tables(run):
    printed = run(
        "audit loans.parquet --sensitive sex --label approved --local-law-144 "
        "--title 'Loans, 2026' --html audit.html --excel audit.xlsx"
    )
    assert "Unknown category" in printed.stdout
    page = Path("audit.html").read_text(encoding="utf-8")
    assert "<h1>Loans, 2026</h1>" in page
    assert "<h2>Local Law 144</h2>" in page
    assert openpyxl.load_workbook("audit.xlsx")["Summary"]["A1"].value == "Loans, 2026"


def test_small_categories_can_be_shown_or_left_out_of_the_ratios(run):
    counts(a=(100, 200), b=(1, 3)).write_csv("counts.csv")
    line = "audit counts.csv --sensitive g --label y --count n --local-law-144 --html a.html"
    assert "0.67" in run(line).stdout.split("Local Law 144")[1]
    assert ">33.3%<" not in Path("a.html").read_text(encoding="utf-8")
    assert "under 2%" in run(f"{line} --min-cell 3 --leave-out-under 0.02").stdout
    assert ">33.3%<" in Path("a.html").read_text(encoding="utf-8")


def test_register_stores_the_macros(run):
    run("register warehouse.duckdb")
    with duckdb.connect("warehouse.duckdb") as connection:
        assert len(connection.sql("FROM fair_audit('loans.parquet', ['sex'], 'approved')")) == 2
    assert "not a DuckDB file" in run("register loans.parquet", code=2).stderr


@pytest.mark.skipif(not shutil.which("sh"), reason="The job is a shell script.")
@pytest.mark.slow
def test_the_scheduled_job_publishes_until_womens_approvals_vanish(loans):
    job = re.search(r"## In a scheduled job.*?```sh\n(.*?)```", MANUAL, re.DOTALL)[1]
    script = f'fairframe() {{ "{sys.executable}" -m fairframe "$@"; }}\n{job}'
    published = Path("published", "train.parquet")

    def night(table):
        Path("raw").mkdir(exist_ok=True)
        table.write_parquet("raw/loans.parquet")
        return subprocess.run(["sh", "-c", script], capture_output=True, text=True, env=os.environ)

    fair = loans.with_columns(approved=pl.col("approved").shuffle(0), race=pl.row_index() % 2)
    done = night(fair)
    assert done.returncode == 0, done.stderr
    before = published.read_bytes()
    is_lost = (
        (pl.col("sex") == pl.min("sex")) & (pl.col("approved") == 1) & (pl.row_index() % 20 > 1)
    )
    done = night(fair.filter(~is_lost))
    assert (done.returncode, published.read_bytes()) == (1, before)
    assert "below the baseline by more than chance" in done.stderr

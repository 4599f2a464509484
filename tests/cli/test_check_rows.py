"""`fairframe check-rows`."""

import json
from pathlib import Path

import polars as pl

GROUPS = "--sensitive sex --label approved"


def test_it_checks_what_rebalance_wrote(run):
    run(f"rebalance loans.parquet {GROUPS} -o balanced.csv")
    n_new = pl.read_csv("balanced.csv")["is_synthetic"].sum()
    printed = run(f"check-rows balanced.csv {GROUPS} --html rows.html").stdout
    assert f"{n_new:,} new rows in 2 subgroups" in printed
    assert "How far each column moved" in Path("rows.html").read_text(encoding="utf-8")
    found = json.loads(run(f"check-rows balanced.csv {GROUPS} --json").stdout)
    assert sum(subgroup["n_new"] for subgroup in found["subgroups"]) == n_new


def test_a_table_that_was_not_rebalanced_is_bad_input(run):
    assert "is_synthetic" in run(f"check-rows loans.parquet {GROUPS}", code=2).stderr

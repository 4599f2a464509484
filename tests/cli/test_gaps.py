"""`fairframe gaps` gives what `ff.gaps` does."""

import json
from pathlib import Path

import polars as pl
import pytest

import fairframe as ff
from tests.gaps.tables import CHANCES, guessed

CALL = "gaps loans.parquet --sensitive SEX --outcome income"


def test_the_options_reach_the_library(run, loans):
    flags = "--reference male --explain school,hours --background age --variable debt --strata race"
    printed = run(f"{CALL} {flags} --hours hours --html gaps.html --excel gaps.xlsx").stdout
    options = {"explain": ["school", "hours"], "background": "age", "variable": "debt"}
    expected = ff.gaps(
        loans, "sex", "income", reference="male", strata="race", hours="hours", **options
    )
    assert printed == f"{expected}\n"
    assert "Figures for a pay report" in Path("gaps.html").read_text(encoding="utf-8")
    assert pl.read_excel("gaps.xlsx", sheet_name="pay_report").height == expected.pay_report.height


def test_probabilities_are_named_with_their_columns(run):
    guessed(500).write_csv("guessed.csv")
    record = json.loads(
        run("gaps guessed.csv --sensitive A=p_a,B=P_B,C=p_c --outcome pay --json").stdout
    )
    means = ff.gaps(guessed(500), CHANCES, "pay").groups["mean"].to_list()
    assert [row["mean"] for row in record["groups"]] == pytest.approx(means)


def test_exit_codes(run):
    run(f"{CALL} --fail-over mean_gap 0.5")
    assert "female: median_gap" in run(f"{CALL} --fail-over median_gap 0.001", code=1).stderr
    assert (
        "--outcome 'job' holds String"
        in run("gaps loans.parquet --sensitive sex --outcome job", code=2).stderr
    )
    run(f"{CALL} --excel loans.parquet", code=2)
    assert "Nothing would be checked" in run(f"{CALL} --significant", code=2).stderr

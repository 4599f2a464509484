"""Tables as they leave other systems: blanks for "no", a form's own words, ties and tiny groups."""

import duckdb
import numpy as np
import polars as pl
import pytest

import fairframe as ff
from tests.audit.tables import counts, stratified, with_counts


def said(result):
    return " ".join(str(result).split())


def in_sql(table, query):
    connection = duckdb.connect()
    ff.register(connection)
    connection.register("t", table.to_arrow())
    return connection.sql(query).fetchall()


@pytest.mark.parametrize("option", ["label", "prediction"])
def test_a_decision_that_is_blank_for_no_cannot_pass(option):
    table = with_counts(a=(60, 100), b=(20, 100))
    table = table.with_columns(hired=pl.when(pl.col("y") == 1).then(pl.lit("Yes")))
    with pytest.raises(ff.FairframeError, match=f"{option}='hired' is favorable wherever"):
        ff.audit(table, "g", **{"label": "y", option: "hired"})
    columns = "'hired'" if option == "label" else "'y', prediction := 'hired'"
    with pytest.raises(duckdb.Error, match="favorable or blank"):
        in_sql(table, f"FROM fair_check('t', ['g'], {columns})")


def test_the_words_of_real_forms_mean_unknown():
    unknown = [
        "Decline To Self Identify",
        "I don't wish to answer",
        "I do not wish to self-identify",
        "Patient Refused",
        "Race Not Available",
        "Information not provided by applicant in mail, Internet, or telephone application",
        "Would rather not say",
        "NULL",
    ]
    known = [
        "Not Hispanic or Latino",
        "Prefer to self-describe",
        "Not a veteran",
        "None",
        "-",
        "No",
    ]
    table = with_counts(**dict.fromkeys(unknown + known, (1, 2)))
    groups = ff.audit(table, "g", "y").groups
    assert set(groups.filter("is_unknown")["g"]) == set(unknown)
    found = in_sql(table, "SELECT g FROM fair_audit('t', ['g'], 'y') WHERE is_unknown")
    assert {name for (name,) in found} == set(unknown)


@pytest.mark.parametrize("min_rows", [0, 30])
def test_a_group_that_all_but_vanishes_stops_the_job(min_rows):
    def audit(**groups):
        return ff.audit(counts(a=(600, 1000), c=(600, 1000), **groups), "g", "y", count="n")

    limits = {"baseline": audit(b=(550, 1000)), "min_rows": min_rows}
    with pytest.raises(ff.FairnessCheckError, match=r"no known group went from 0\.0% to 33\.0%"):
        audit(b=(3, 10), unknown=(10, 990)).check(None, **limits)
    with pytest.raises(ff.FairnessCheckError, match=r"b \(n = 10\).* went from 33.3% to 0.5%"):
        audit(b=(5, 10)).check(None, **limits)
    audit(b=(440, 800)).check(None, **limits)


@pytest.mark.slow
def test_the_share_that_ties_select_is_named():
    table = pl.DataFrame({"g": ["a", "b"] * 100, "stars": [5] * 120 + [1] * 80})
    assert "together, so 60% were" in said(ff.audit(table, "g", score="stars", select=0.1))
    assert "Tied" not in said(ff.audit(table, "g", score="stars", select=0.6))


@pytest.mark.parametrize("large", [(400, 3000), (30, 50)], ids=["real", "could be chance"])
def test_a_large_group_leads_the_findings_before_a_handful(large):
    table = counts(best=(40, 50), large=large, handful=(0, 14 if large[1] > 50 else 1))
    assert said(ff.audit(table, "g", "y", count="n")).startswith("large had")


def test_periods_with_nothing_to_compare_give_no_comfort():
    table = with_counts(a=(60, 100), b=(20, 100)).with_row_index("moment")
    assert "in 200 there are no two groups" in said(ff.audit(table, "g", "y", over="moment"))


def test_a_missing_stratum_is_not_called_none():
    table = stratified(a=[(90, 100), (50, 100)], b=[(10, 100), (50, 100)])
    table = table.with_columns(pl.col("dept").replace("A", None))
    assert "where dept is missing" in said(ff.audit(table, "g", "y", count="n", strata="dept"))


@pytest.mark.parametrize("measure", [ff.audit, ff.gaps])
def test_continuous_strata_are_refused_by_their_own_name(measure):
    table = with_counts(a=(30, 50), b=(20, 50)).with_columns(age=np.arange(100) / 4)
    with pytest.raises(ff.FairframeError, match="strata='age' is continuous"):
        str(measure(table, "g", "y", strata="age"))


@pytest.mark.parametrize("measure", [ff.audit, ff.gaps])
@pytest.mark.parametrize(
    "names",
    [["jan", "feb", "apr", None], ["Q4 2024", "Q1 2025"], ["week 2", "week 10"], ["a", "b"]],
)
def test_periods_in_words_keep_the_order_of_time(measure, names):
    table = pl.concat(
        with_counts(a=(9, 10), b=(place + 1, 10)).with_columns(when=pl.lit(name, pl.String))
        for place, name in enumerate(names)
    )
    periods = measure(table, "g", "y", over="when").periods.filter(g="b")
    assert periods["when"].to_list() == names
    assert periods["mean" if measure is ff.gaps else "selection_rate"].is_sorted()


@pytest.mark.slow
def test_a_risk_score_cannot_turn_the_verdict_round_in_sql():
    table = with_counts(a=(150, 200), b=(50, 200))
    table = table.with_columns(risk=np.random.default_rng(0).normal(-table["y"].to_numpy()))
    with pytest.raises(duckdb.Error, match="ranks backwards"):
        in_sql(table, "FROM fair_check('t', ['g'], 'y', score := 'risk')")
    assert in_sql(table, "FROM fair_audit('t', ['g'], 'y', 0, score := 'risk')")
    assert in_sql(table, "FROM fair_audit('t', ['g'], score := 'risk')")

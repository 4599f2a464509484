"""Twelve payslips of one person are no more evidence, and no more cover, than one."""

import json

import numpy as np
import polars as pl
import pytest
import statsmodels.formula.api as smf

import fairframe as ff

OPTIONS = {"reference": "M", "explain": "job", "strata": "job", "variable": "bonus"}


@pytest.fixture(scope="module")
def staff():
    random, n = np.random.default_rng(0), 300
    sex, job = random.choice(["F", "M"], n), random.choice(["a", "b", "c"], n)
    sex[:12], job[:12] = ["F"] * 2 + ["M"] * 10, "x"
    pay = random.lognormal(8, 0.2, n) * np.where(job == "x", 3, 1)
    return pl.DataFrame({"who": range(n), "sex": sex, "job": job, "pay": pay, "bonus": pay / 9})


def test_copies_of_each_person_change_no_interval(staff):
    once = ff.gaps(staff, "sex", "pay", **OPTIONS)
    monthly = ff.gaps(pl.concat([staff] * 12), "sex", "pay", **OPTIONS, person="who")
    for table in ("groups", "strata", "variable"):
        for column in ("mean_gap_low", "p_value", "median_low"):
            found, expected = (getattr(gaps, table)[column].to_list() for gaps in (monthly, once))
            assert found == pytest.approx(expected)
    widths = [
        g.explained.select(pl.col("direct_high") - pl.col("direct_low")) for g in (monthly, once)
    ]
    assert widths[0].item() == pytest.approx(widths[1].item(), rel=0.25)


def test_two_people_are_withheld_however_many_rows_they_have(staff):
    gaps = ff.gaps(pl.concat([staff] * 12), "sex", "pay", **OPTIONS, person="who")
    rows = json.loads(gaps.to_json())["strata"]
    board = next(row for row in rows if (row["stratum"], row["sex"]) == ("x", "F"))
    assert (board["n"], board["mean"], board["is_withheld"]) == (24, None, True)


def test_the_error_is_that_of_a_cluster_sample(staff):
    random = np.random.default_rng(1)
    slips = staff[random.integers(staff.height, size=1_500)].with_columns(
        pl.col("pay") + random.normal(0, 900, 1_500),
        who=pl.when(pl.col("who") % 10 > 0).then("who"),
    )
    women = slips.filter(sex="F").with_columns(pl.col("who").fill_null(-1 - pl.int_range(pl.len())))
    fit = smf.ols("pay ~ 1", women.to_pandas()).fit(
        cov_type="cluster", cov_kwds={"groups": women["who"].rank("dense").to_numpy().astype(int)}
    )
    own = ff.gaps(slips, "sex", "pay", person="who").groups.row(0, named=True)
    assert own["mean_high"] - own["mean"] == pytest.approx(1.97 * fit.bse.item(), rel=0.01)


@pytest.mark.parametrize("spelling", [pl.col("who") + 4_000, pl.format("E-{}", "who")])
def test_payslips_are_noticed_with_no_option(staff, spelling):
    slips = pl.concat([staff.with_columns(who=spelling, month=month) for month in range(12)])
    gaps = ff.gaps(slips.lazy(), "sex", "pay", **OPTIONS)
    assert str(gaps) == str(ff.gaps(slips, "sex", "pay", **OPTIONS, person="who"))


def test_people_who_only_share_a_first_name_are_not_one_person(staff):
    named = staff.with_columns(first_name=pl.format("{}-{}", "sex", pl.col("who") % 60))
    assert "clustered" not in str(ff.gaps(named, "sex", "pay"))

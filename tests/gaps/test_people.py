"""Twelve payslips of one person are no more evidence, and no more cover, than one."""

import json

import numpy as np
import polars as pl
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st

import fairframe as ff

OPTIONS = {"reference": "M", "explain": "job", "strata": "job"}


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
    for table in ("groups", "strata"):
        for column in ("mean_gap_low", "p_value", "median_low"):
            found, expected = (getattr(gaps, table)[column].to_list() for gaps in (monthly, once))
            assert found == pytest.approx(expected)
    widths = [
        g.explained.select(pl.col("direct_high") - pl.col("direct_low")) for g in (monthly, once)
    ]
    assert widths[0].item() == pytest.approx(widths[1].item(), rel=0.05)


def test_two_people_are_withheld_however_many_rows_they_have(staff):
    gaps = ff.gaps(pl.concat([staff] * 12), "sex", "pay", **OPTIONS, person="who")
    rows = json.loads(gaps.to_json())["strata"]
    board = next(row for row in rows if (row["stratum"], row["sex"]) == ("x", "F"))
    assert (board["n"], board["n_people"], board["mean_gap"], board["is_withheld"]) == (
        24,
        2,
        None,
        True,
    )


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
    assert ff.gaps(named, "sex", "pay").groups["n_people"].sum() == 300


def payslips(n, random):
    """Twelve for each person, with overtime, and no true gap."""
    who = np.arange(n).repeat(12)
    pay = random.lognormal(8, 0.3, n)[who] + random.exponential(900, 12 * n)
    return pl.DataFrame({"who": who, "sex": np.array(["F", "M"])[who % 2], "pay": pay})


@pytest.mark.parametrize(
    ("n", "name", "spelling"),
    [
        (2, "employee", pl.format("E{}", "who").cast(pl.Enum(["E0", "E1"]))),
        (40, "employee_id", pl.col("who") + 1),
        (15, "Personalnummer", pl.col("who") * 7 + 1_000),
    ],
)
def test_people_are_found_however_few_and_however_their_pay_varies(n, name, spelling):
    slips = payslips(n, np.random.default_rng(0)).select("sex", "pay", spelling.alias(name))
    found = ff.gaps(slips, "sex", "pay")
    assert found.groups["n_people"].sum() == n
    assert ("withheld" in str(found)) == (n == 2)
    assert ff.gaps(slips, "sex", "pay", person=False).groups["n_people"].sum() == 12 * n


@pytest.mark.slow
def test_payslips_with_no_true_gap_seldom_show_one():
    slips = payslips(40 * 200, np.random.default_rng(0)).with_columns(draw=pl.col("who") // 40)
    found = ff.gaps(slips, "sex", "pay", reference="M", person="who", over="draw").periods
    assert (found["p_value"] < 0.05).mean() < 0.08


def test_five_people_are_small_however_many_rows_they_have():
    random = np.random.default_rng(0)
    rest = pl.DataFrame({"who": range(100, 300), "sex": ["F", "M"] * 100})
    rest = rest.with_columns(pay=random.normal(100, 10, 200))
    few = pl.DataFrame({"who": range(5), "sex": "X", "pay": [70.0, 90, 110, 130, 150]})
    found = ff.gaps(pl.concat([rest, *[few] * 12]), "sex", "pay", person="who").groups
    assert found["n", "n_people", "is_small", "is_reference"].row(2) == (60, 5, True, False)


@pytest.mark.parametrize("pooled", [True, False])
def test_the_errors_of_the_split_are_cluster_robust(pooled):
    random, who = np.random.default_rng(0), np.arange(400).repeat(12)
    overtime, own = random.normal(10, 6, 4_800) + who % 2, random.normal(0, 2, 400)[who]
    # The month's overtime hides most of what makes a person's rows alike.
    pay = 100 + 3 * overtime + own + random.normal(0, 0.5, 4_800)
    rows = pl.DataFrame(
        {"who": who, "sex": np.array(["M", "F"])[who % 2], "x": overtime, "pay": pay}
    )
    options = {"reference": "M", "explain": "x", "person": "who", "pooled": pooled}
    found = ff.gaps(rows.sample(fraction=1, shuffle=True, seed=0), "sex", "pay", **options)
    found = found.explained.row(0, named=True)
    levels, logs = (
        smf.ols(f"{y} ~ sex + x", rows.to_pandas()).fit(
            cov_type="cluster", cov_kwds={"groups": who}
        )
        for y in ("pay", "np.log(pay)")
    )
    assert found["log_error"] == pytest.approx(logs.bse["sex[T.M]"], rel=0.005)
    assert (found["direct_high"] - found["direct"]) / 1.97 == pytest.approx(
        levels.bse["sex[T.M]"], rel=0.02
    )


def test_a_cluster_is_never_worth_more_than_as_many_strangers():
    table = payslips(60, np.random.default_rng(0)).with_columns(x=pl.row_index() % 3)
    table = table.with_columns(pl.col("pay") - pl.mean("pay").over("who") + 9_000)
    together, apart = (
        ff.gaps(table, "sex", "pay", reference="M", explain="x", person=person).explained[
            "log_error"
        ]
        for person in ("who", False)
    )
    assert together.item() == pytest.approx(apart.item())


SPELLINGS = [
    pl.col("who"),
    pl.col("who").cast(pl.Float64),
    pl.col("who").cast(pl.Decimal(9, 0)),
    pl.format("E-{}", "who").cast(pl.Categorical),
    pl.format("E-{}", "who").cast(pl.Binary),
    pl.format("E-{}{}", "who", pl.lit(pl.Series(["", " ", "\t"])).gather(pl.row_index() % 3)),
]


@pytest.mark.slow
@settings(max_examples=12)
@given(st.sampled_from(SPELLINGS), st.integers(0, 99))
def test_audit_gaps_and_split_count_the_same_people(spelling, seed):
    random = np.random.default_rng(seed)
    who = random.integers(0, 60, 300)
    table = pl.DataFrame({"who": who, "sex": who % 2, "y": random.integers(0, 2, 300)})
    table = table.with_columns(id=pl.when(pl.row_index() % 50 > 0).then(spelling))
    strangers = table.filter(pl.col("id").is_null())
    known = table.drop_nulls("id")
    expected = [
        known.filter(sex=s)["who"].n_unique() + strangers.filter(sex=s).height for s in (0, 1)
    ]
    for measure in (ff.audit, ff.gaps):
        assert measure(table, "sex", "y", person="id").groups["n_people"].to_list() == expected
    train, test = (
        side.drop_nulls("id")["who"] for side in ff.split(table, "sex", "y", person="id")
    )
    assert train.n_unique() + test.n_unique() == known["who"].n_unique()

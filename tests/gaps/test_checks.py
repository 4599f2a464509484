"""What passes: live, against a baseline, and from a saved file."""

import json
import re
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import fairframe as ff
from tests.gaps.tables import failure, opened, paid, said, staff

PAY = np.linspace(90, 110, 40)
TABLES = ["groups", "quartiles", "explained", "contributions", "strata", "periods", "variable"]
VERSION_1, VERSION_2 = (Path(__file__).with_name(f"gaps_v{n}.json") for n in (1, 2))


def test_each_gap_is_held_in_either_direction():
    assert not failure(ff.gaps(paid(M=PAY, F=PAY - 4.9), "sex", "pay"))
    for shift, shown in {-5: "5.0%", 6: "-6.0%"}.items():
        found = ff.gaps(paid(M=PAY, F=PAY + shift), "sex", "pay", reference="M")
        assert f"F against M: mean_gap {shown} is not within 5%" in failure(found)
    noisy = ff.gaps(paid(M=PAY, F=PAY, X=[40, 60, 90, 120, 140]), "sex", "pay")
    assert not failure(noisy, significant=True) + failure(noisy, min_rows=6)
    assert "median_gap 10.0%" in failure(noisy, None, median_gap=0.05)


def test_checks_agree_with_the_tables():
    found = ff.gaps(staff(300), "sex", "pay", strata="site", explain="grade")
    rows = found.checks(median_gap=0.2, adjusted_gap=0.2, mean_difference=5, strata_gap=0.1)
    assert "mean_gap" not in rows["measure"]
    rows = pl.concat([rows.filter(pl.col("measure") != "strata_gap"), found.checks()]).filter(
        sex="F"
    )
    own = rows.filter(pl.col("within").is_null())
    tables = found.groups[:1].hstack(found.explained["adjusted_gap",])
    assert dict(own["measure", "value"].rows()) == pytest.approx(
        {m: tables[m].item() for m in own["measure"]}
    )
    assert own["status"].to_list() == ["pass", "pass", "fail", "fail"]
    strata, ends = found.strata.filter(sex="F"), rows.filter(measure="strata_gap")
    assert ends["within"].to_list() == strata["stratum"].to_list()
    assert ends["low"].to_list() == pytest.approx(strata["mean_gap_low"].to_list())


@pytest.mark.parametrize("option", ["strata", "over"])
def test_gaps_that_cancel_in_the_whole_table_still_fail(option):
    table = pl.concat(paid(M=PAY, F=PAY + shift).with_columns(site=shift) for shift in (-9, 9))
    assert "F in site -9 against M" in failure(
        ff.gaps(table, "sex", "pay", reference="M", **{option: "site"})
    )


@pytest.mark.parametrize("option", ["strata", "over"])
@pytest.mark.parametrize("reference", ["M", None])
def test_a_part_that_lacks_the_reference_is_judged_among_its_groups(option, reference):
    parts = [paid(M=PAY, F=PAY - 1, X=PAY - 1)] * 9 + [paid(F=PAY - 8, X=PAY + 4), paid(F=PAY)]
    table = pl.concat(rows.with_columns(site=max(at, 8)) for at, rows in enumerate(parts))
    found = ff.gaps(table, "sex", "pay", reference=reference, **{option: "site"})
    stops = found.checks().filter("stops")
    assert stops["within", "value"].rows() == [("site 9", pytest.approx(12 / 104, abs=0.015))]


def test_a_reference_of_one_person_has_no_interval():
    found = ff.gaps(paid(M=[120], F=PAY), "sex", "pay", reference="M")
    rows = found.checks(median_gap=0.05).filter(sex="F")
    assert rows["low", "status"].rows() == [(None, "fail")] * 2


def test_a_check_needs_evidence():
    assert "cannot be checked" in failure(ff.gaps(paid(M=PAY), "sex", "pay"))
    blank = ff.gaps(paid(M=PAY, F=PAY, X=[None] * 50), "sex", "pay")
    assert "X (n = 0): mean_gap cannot be checked" in failure(blank, min_rows=30)
    apart = paid(M=PAY, F=PAY).with_columns(site="sex")
    assert "strata_gap cannot be checked" in failure(ff.gaps(apart, "sex", "pay", strata="site"))


def test_a_gap_among_those_of_unknown_race_fails_by_sex_and_leads_the_findings():
    parts = {"White": paid(M=PAY, F=PAY), "Black": paid(M=PAY, F=PAY), None: paid(F=PAY - 30)}
    table = pl.concat(
        rows.with_columns(race=pl.lit(race, pl.String)) for race, rows in parts.items()
    )
    found = ff.gaps(table, ["race", "sex"], "pay")
    assert found.checks().filter("stops")["by", "sex"].rows() == [("sex", "F")]
    assert said(found).startswith("By sex. The mean pay is 90.00 for F, against 100.00 for M")
    assert set(ff.gaps(table, ["race", "sex"], "pay", intersect=False).checks()["by"]) == {
        "race",
        "sex",
    }


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"meen_gap": 0.1}, "Closest match: 'mean_gap'"),
        ({"mean_gap": None}, "nothing to check"),
        ({"mean_gap": 5}, "from 0 to 1"),
        ({"adjusted_gap": 0.1}, "needs explain="),
        ({"strata_gap": 0.1}, "needs strata="),
        ({"mae": 3}, "needs prediction="),
        ({"baseline": 3}, "gaps or their JSON"),
        ({"baseline": Path(__file__)}, "not a whole result"),
    ],
)
@pytest.mark.parametrize("method", [ff.Gaps.check, ff.Gaps.checks])
def test_a_bad_limit_names_its_cause(method, limits, message):
    with pytest.raises(ff.FairframeError, match=message):
        method(ff.gaps(paid(M=PAY, F=PAY), "sex", "pay"), **limits)


@st.composite
def dirty(draw):
    """Gaps near the limit, other spellings, unknown groups and blanks."""
    random, n = (
        np.random.default_rng(draw(st.integers(0, 2**32))),
        draw(st.sampled_from([150, 600])),
    )
    sex = random.choice(["F", "f ", "M", "X", "n/a"], n, p=[0.35, 0.05, 0.45, 0.1, 0.05])
    site, race = random.choice(["a", "b"], n), random.choice(["A", "B", "?"], n, p=[0.5, 0.3, 0.2])
    shift = draw(st.sampled_from([0, 3, 6])) * random.normal(size=2)
    pay = random.normal(100 + shift[0] * (sex == "M") + shift[1] * (sex == "X") * (site == "a"), 3)
    table = pl.DataFrame({"sex": sex, "race": race, "site": site, "pay": pay.round(2)})
    return table.with_columns(pl.when(pl.row_index() % 17 > 0).then("pay"))


LIMITS = st.fixed_dictionaries(
    {"min_rows": st.sampled_from([0, 10]), "significant": st.booleans()},
    optional={"median_gap": st.just(0.04), "mean_difference": st.just(4)},
)
OPTIONS = st.fixed_dictionaries(
    {"reference": st.sampled_from([None, {"sex": "M"}]), "strata": st.sampled_from([None, "site"])}
)


@pytest.mark.slow
@settings(max_examples=5)
@given(dirty(), OPTIONS, LIMITS)
def test_one_more_sensitive_column_never_turns_a_fail_into_a_pass(table, options, limits):
    alone, crossed = (
        ff.gaps(table, by, "pay", **options).checks(**limits) for by in ("sex", ["race", "sex"])
    )
    assert_frame_equal(crossed.filter(by="sex").drop("race"), alone)


@pytest.mark.slow
@settings(max_examples=10)
@given(dirty(), OPTIONS, LIMITS, st.integers(1, 6), st.sampled_from([50, 97, 100, 103, 200]))
def test_one_more_small_group_never_turns_a_fail_into_a_pass(table, options, limits, n, pay):
    few = table.drop_nulls()[:n].with_columns(sex=pl.lit("Z"), pay=pay + pl.row_index() / 10)
    before, after = (
        ff.gaps(rows, "sex", "pay", **options).checks(**limits).filter(status="fail")
        for rows in (table, table.vstack(few))
    )
    # Only a group that is itself no larger can gain from there being one more to allow for.
    before = before.filter((pl.col("n") > 6) | (not limits["significant"]))
    assert set(before["sex", "measure", "within"].rows()) <= set(
        after["sex", "measure", "within"].rows()
    )


@pytest.mark.parametrize("options", [{}, {"prediction": "guess"}])
def test_a_baseline_with_nothing_withheld_gives_the_same_checks_once_saved(options, tmp_path):
    then, now = (
        ff.gaps(rows.with_columns(guess=pl.col("pay") + pl.col("grade")), by, "pay", **options)
        for rows, by in [(staff(900), ["sex", "site"]), (staff(900, 1), ["site", "sex"])]
    )
    assert_frame_equal(now.checks(baseline=opened(then, tmp_path)), now.checks(baseline=then))
    assert not now.checks(baseline=then).filter("stops", measure="baseline").height


def test_a_withheld_gap_fails_without_its_figure_and_never_passes_once_saved(tmp_path):
    found = ff.gaps(paid(M=PAY, F=PAY, X=[61.7]), "sex", "pay", reference="M")
    assert "withheld are not listed" in failure(found)
    assert "X" not in failure(found)
    with pytest.raises(ff.FairframeError, match="Measure them again"):
        opened(found, tmp_path).check(min_rows=5)


@pytest.mark.slow
def test_a_baseline_lets_a_known_gap_and_a_general_rise_through(tmp_path):
    base = ff.gaps(staff(4_000), ["sex", "site"], "pay")
    base.to_json(path := tmp_path / "base.json")

    def tonight(change):
        table = staff(4_000, seed=1).with_columns(change)
        return failure(ff.gaps(table, "sex", "pay"), None, baseline=path)

    is_woman = pl.col("sex") == "F"
    assert not tonight(pl.col("pay") * 1.3)
    assert not tonight(pl.col("pay") * (1 + 0.05 * is_woman))
    assert "F (n = 1,8" in tonight(pl.col("pay") * (1 - 0.04 * is_woman))
    assert "without an outcome" in tonight(pl.when(pl.row_index() % 3 > 0).then("pay"))
    assert "no known group" in tonight(pl.when(pl.row_index() % 3 > 0).then("sex"))
    for options, message in [
        ({"outcome": "bonus"}, "outcome was"),
        ({"sensitive": "month"}, "is by"),
    ]:
        with pytest.raises(ff.FairframeError, match=message):
            ff.gaps(staff(99), **{"sensitive": "sex", "outcome": "pay"} | options).check(
                baseline=base
            )


def test_rounded_columns_of_a_saved_baseline_still_serve(tmp_path):
    table = staff(4_000).vstack(staff(1).with_columns(site=pl.lit("east")))
    base = opened(ff.gaps(table, ["sex", "site"], "pay"), tmp_path)
    assert {row["mean"] for row in json.loads(base.to_json())["by"][0]["groups"]} == {None}
    assert not failure(ff.gaps(staff(4_000, 1), "sex", "pay"), None, baseline=base)
    fallen = staff(4_000, 1).with_columns(pl.col("pay") - 5 * (pl.col("sex") == "F"))
    assert "fell behind M" in failure(ff.gaps(fallen, "sex", "pay"), None, baseline=base)


def test_version_1_opens_whole_and_serves_as_a_baseline(tmp_path):
    stored, old = json.loads(VERSION_1.read_text(encoding="utf-8")), ff.Gaps.from_json(VERSION_1)
    assert json.loads(old.to_json()) == stored
    for name in [*TABLES, "pay_report"]:
        assert getattr(old, name).to_dicts() == stored[name]
    assert all(sentence in said(old) for sentence in stored["findings"])
    old.to_html(tmp_path / "old.html")
    old.to_excel(tmp_path / "old.xlsx")
    assert not failure(ff.gaps(staff(500, 1), "sex", "pay"), None, baseline=VERSION_1)
    fallen = staff(500, 1).with_columns(pl.col("pay") - 20 * (pl.col("sex") == "F"))
    assert "fell behind" in failure(ff.gaps(fallen, "sex", "pay"), None, baseline=VERSION_1)


def test_version_2_opens_whole_and_serves_as_a_baseline(tmp_path):
    stored, old = json.loads(VERSION_2.read_text(encoding="utf-8")), ff.Gaps.from_json(VERSION_2)
    assert json.loads(old.to_json()) == stored
    for name in [*TABLES, "pay_report", "errors"]:
        assert getattr(old, name).to_dicts() == stored[name]
    assert all(sentence in said(old) for sentence in stored["findings"])
    old.to_html(tmp_path / "old.html")
    old.to_excel(tmp_path / "old.xlsx")

    def tonight(women):
        miss = pl.col("grade") * pl.when(sex="F").then(women).otherwise(1)
        table = staff(600, 1).with_columns(guess=pl.col("pay") + miss)
        return failure(ff.gaps(table, "sex", "pay", prediction="guess"), mae=99, baseline=VERSION_2)

    assert not tonight(1)
    assert "fell behind M" in tonight(2)


def test_the_tables_keep_every_figure_of_version_1():
    stored = json.loads(VERSION_1.read_text(encoding="utf-8"))
    options = {"variable": "bonus", "strata": "site", "explain": ["grade", "site"], "over": "month"}
    found = ff.gaps(staff(120), "sex", "pay", reference="M", **options)
    assert stored["options"].items() <= json.loads(found.to_json())["options"].items()
    for name in TABLES:
        for old, new in zip(stored[name], getattr(found, name).to_dicts(), strict=True):
            old = {k: v for k, v in old.items() if v is not None and k != "is_withheld"}
            assert {key: new[key] for key in old} == pytest.approx(old)


@pytest.mark.parametrize(
    ("name", "typical", "digits"),
    [
        ("log_pay", 50_000, 12),
        ("LnWage", 18, 2),
        ("hourly_rate", 18, 12),
        ("y", 50_000, 2),
        ("salary", 50_000, 1),
    ],
)
def test_a_logarithm_never_passes_as_an_amount(name, typical, digits):
    pay = np.random.default_rng(0).lognormal(np.log(typical), 0.4, 500)
    logs = paid(M=np.log(pay), F=np.log(0.9 * pay)).select("sex", pl.col("pay").round(digits))
    found = ff.gaps(logs.rename({"pay": name}), "sex", name)
    gap = re.search(r"logarithms: if they are natural ones, the gap is ([\d.]+)%", said(found))
    assert float(gap[1]) == pytest.approx(10, abs=0.3)
    assert "logarithms" in failure(found)
    assert not failure(found, mean_difference=0.11)


def test_small_plain_amounts_are_not_taken_for_logarithms():
    wages = np.random.default_rng(0).normal(12, 0.5, 500)
    table = paid(M=wages.round(2), F=wages.round(2) - 0.3)
    assert not failure(ff.gaps(table.rename({"pay": "hourly_pay"}), "sex", "hourly_pay"))
    assert not failure(ff.gaps(table.with_columns(hours=1), "sex", "pay", hours="hours"))
    assert not failure(ff.gaps(paid(M=[3, 4.5, 5] * 9, F=[3, 4, 5] * 9), "sex", "pay"))
    counts = paid(M=[9, 10, 11] * 9, F=[9, 10, 11] * 9).rename({"pay": "log_ins"})
    assert not failure(ff.gaps(counts, "sex", "log_ins"))


@pytest.mark.parametrize("shift", [-99.9, -100, -110, -200])
def test_signed_amounts_are_compared_in_units(shift):
    table = paid(M=PAY + shift, F=PAY + shift - 2.7)
    found = ff.gaps(table, "sex", "pay")
    assert "2.70 lower (95% interval" in said(found)
    assert "% lower" not in said(found)
    assert "limit mean_difference instead" in failure(found)
    assert "mean_difference -2.7" in failure(found, mean_difference=2)
    assert not failure(found, mean_difference=3)
    ff.register(connection := duckdb.connect())
    connection.register("payroll", table.to_arrow())
    in_sql = connection.sql("FROM fair_gaps('payroll', ['sex'], 'pay')").pl()
    assert_frame_equal(found.groups, in_sql, check_column_order=False)


def test_a_few_refunds_leave_a_percentage():
    found = ff.gaps(paid(M=[*PAY, -30], F=[*(0.9 * PAY), -27]), "sex", "pay")
    assert found.groups["mean_gap"][0] == pytest.approx(0.1)


@pytest.mark.parametrize("column", ["pay", "guess"])
@pytest.mark.parametrize(
    ("women", "men", "stops"),
    [(0.04, 0, False), (0.2, 0.2, False), (0.45, 0, True), (0, 0.45, True), (0.9, 0.9, True)],
)
def test_lost_rows_are_told_and_stop_a_check_that_they_could_turn(column, women, men, stops):
    pay, miss = np.random.default_rng(0).normal([[100], [0]], [[20], [1]], (2, 1_000))
    table = paid(F=pay, M=pay).with_columns(guess=np.tile(pay + miss, 2))
    is_kept = pl.row_index() % 1_000 >= 1_000 * pl.when(sex="F").then(women).otherwise(men)
    table = table.with_columns(pl.when(is_kept).then(column))
    found = ff.gaps(table, "sex", "pay", prediction="guess" if column == "guess" else None)
    assert ("could make it fail" in failure(found)) == bool(failure(found)) == stops
    assert f"ows without {column}, left out" in said(found)
    assert (f"{max(women, men):.1%} of the rows of" in said(found)) == (women != 0.04)


@pytest.mark.parametrize("limits", [{}, {"median_gap": 0.05, "mean_difference": 5}])
def test_the_message_quotes_the_report_and_tells_nothing_of_one_person(limits):
    def message(own):
        sites = {"a": paid(M=PAY, F=PAY - 12, X=[own]), "b": paid(M=PAY, F=PAY)}
        table = pl.concat(rows.with_columns(site=pl.lit(site)) for site, rows in sites.items())
        return failure(ff.gaps(table, "sex", "pay", reference="M", strata="site"), 0.05, **limits)

    assert message(60) == message(100)
    assert "F in a against M: strata_gap of about 12% is not within 5% (n = 40)" in message(60)

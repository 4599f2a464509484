"""One verdict, whichever columns are named and wherever it is worked out."""

import json
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from pytest import approx  # noqa: PT013

import fairframe as ff
from tests.audit.tables import counts, stratified, with_counts
from tests.audit.test_verdicts import audit_of, passes

DATABASE = duckdb.connect()
ff.register(DATABASE)


def in_sql(macro, table, sensitive, **options):
    DATABASE.register("t", table.to_arrow())
    named = "".join(f', "{name}" := ?' for name in options)
    return DATABASE.sql(f"FROM {macro}('t', ?{named})", params=[sensitive, *options.values()]).pl()


def by_sex_and_race(*groups):
    """A table for `count="n"` from rows of sex, race, favorable rows and rows."""
    rows = [(s, r, y, k if y else n - k) for s, r, k, n in groups for y in (1, 0)]
    return pl.DataFrame(rows, ["sex", "race", "y", "n"], orient="row")


def failure(audit, *limit, **limits):
    with pytest.raises(ff.FairnessCheckError) as raised:
        audit.check(*limit, **limits)
    return str(raised.value)


WITHHELD = by_sex_and_race(("M", "W", 500, 1000), ("F", "W", 50, 100), ("F", None, 90, 900))
FEW = by_sex_and_race(
    ("M", "W", 500, 1000), ("F", "W", 500, 1000), ("M", "B", 2, 28), ("F", "B", 2, 28)
)


@pytest.mark.parametrize(
    ("table", "by", "who"), [(WITHHELD, "sex", ("F", None)), (FEW, "race", (None, "B"))]
)
@pytest.mark.parametrize("intersect", [True, False])
def test_a_column_that_fails_alone_fails_beside_another(table, by, who, intersect):
    options = {"label": "y", "count": "n", "intersect": intersect}
    audit = ff.audit(table, ["sex", "race"], **options)
    for rows in (
        audit.checks(min_rows=30),
        in_sql("fair_check", table, ["sex", "race"], **options, min_rows=30, every=True),
    ):
        assert rows.filter(status="fail").select("by", "sex", "race").rows() == [(by, *who)]
        assert ("sex, race" in rows["by"]) == intersect
    assert str(audit).startswith(f"{who[0] or who[1]} had")


def test_a_pair_of_columns_is_judged_among_three():
    table = by_sex_and_race(
        ("M", "W", 60, 100), ("F", "W", 40, 100), ("M", "B", 40, 100), ("F", "B", 60, 100)
    )
    veterans = counts(yes=(50, 100), no=(50, 100)).select("y", "n", veteran="g")
    table = pl.concat([table, veterans], how="diagonal")
    rows = ff.audit(table, ["sex", "race", "veteran"], "y", count="n").checks()
    assert set(rows.filter(status="fail")["by"]) == {"sex, race"}


def test_a_lucky_handful_in_the_baseline_hides_no_fall():
    baseline = audit_of(M=(5_000, 10_000), F=(4_500, 10_000), X=(9, 10))
    for women in (2_500, 4_100):
        tonight = audit_of(M=(5_000, 10_000), F=(women, 10_000), X=(9, 10))
        assert "F against M" in failure(tonight, None, baseline=baseline)
    assert passes(
        audit_of(M=(5_000, 10_000), F=(4_480, 10_000), X=(4, 10)), None, baseline=baseline
    )


def test_a_named_reference_that_falls_fails_the_baseline():
    def audit(men):
        return ff.audit(counts(M=(men, 1_000), F=(500, 1_000)), "g", "y", count="n", reference="M")

    assert "M against F" in failure(audit(50), baseline=audit(500))


def test_a_group_that_catches_up_fails_nobody():
    baseline = audit_of(a=(600, 1_000), b=(300, 1_000), c=(300, 1_000))
    assert passes(audit_of(a=(600, 1_000), b=(300, 1_000), c=(600, 1_000)), None, baseline=baseline)


NIGHT = with_counts(F=(100, 1_000), M=(500, 1_000)).with_columns(p=pl.col("y"))
MOST = pl.row_index() % 10 < 7
REFUSALS = pl.row_index().is_between(100, 899)


@pytest.mark.parametrize(
    ("tonight", "cause"),
    [
        (NIGHT.with_columns(pl.when(~MOST).then("g")), "no known group went from 0.0% to 70.0%"),
        (NIGHT.with_columns(pl.when(~MOST).then("y")), "without an outcome went from 0.0% to 70"),
        (
            NIGHT.with_columns(pl.when(~REFUSALS).then("p")),
            "without an outcome went from 0.0% to 80",
        ),
        (NIGHT.filter(~REFUSALS), "share of the rows went from 50.0% to 16.7%"),
        (NIGHT.with_columns(p=1), "nearly everyone gets the same decision"),
    ],
)
def test_lost_rows_fail_the_baseline_and_are_named(tonight, cause):
    options = {"label": "y", "prediction": "p"}
    baseline = ff.audit(NIGHT, "g", **options)
    assert cause in failure(ff.audit(tonight, "g", **options), None, baseline=baseline)
    DATABASE.register("accepted", in_sql("fair_audit", NIGHT, ["g"], **options).to_arrow())
    rows = in_sql("fair_check", tonight, ["g"], **options, impact_ratio=None, baseline="accepted")
    assert rows.filter(status="fail")["note"].str.contains(cause, literal=True).any()


@pytest.mark.parametrize("weight", [None, "w"])
def test_a_baseline_in_sql_covers_each_column_alone(weight):
    def night(women):
        table = by_sex_and_race(
            *(("M", "W", 500, 1000), ("F", "W", 50, 100), ("M", "B", 50, 100)),
            *(("F", "B", 50, 100), ("F", None, women, 900)),
        )
        return table.with_columns(w=pl.when(pl.col("race") == "B").then(2.5).otherwise(1))

    options = {"sensitive": ["sex", "race"], "label": "y", "count": "n", "weight": weight}
    DATABASE.register("accepted", in_sql("fair_audit", night(450), **options).to_arrow())
    rows = in_sql("fair_check", night(200), **options, impact_ratio=None, baseline="accepted")
    python = ff.audit(night(200), **options).checks(None, baseline=ff.audit(night(450), **options))
    assert rows.select("by", "sex").rows() == [("sex", "F")]
    assert rows["limit"].item() == approx(python.filter("stops")["limit"].item(), abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("sensitive", [["sex"], ["sex", "race"]])
def test_a_weighted_baseline_of_release_0_2_still_serves_in_sql(sensitive):
    def night(women):
        table = by_sex_and_race(
            *(("M", "W", 500, 1000), ("F", "W", women, 1000)),
            *(("M", "B", 200, 400), ("F", "B", 40, 400)),
        )
        return table.with_columns(w=pl.when(race="B").then(9).otherwise(1) + pl.col("y") / 4)

    def check(women, baseline):
        DATABASE.register("accepted", baseline.to_arrow())
        limits = {"impact_ratio": None, "baseline": "accepted", "every": True}
        rows = in_sql("fair_check", night(women), sensitive, **options, **limits)
        return rows.filter(by=", ".join(sensitive)), rows["stops"].any()

    options = {"label": "y", "count": "n", "weight": "w"}
    new = in_sql("fair_audit", night(900), sensitive, **options)
    old = new.drop("n_undecided", "n_people", "n_effective", "weight_share")
    for women in (900, 50):
        rows, stops = check(women, old)
        assert_frame_equal(rows, check(women, new)[0])
        assert stops == (women == 50)


def test_a_small_group_is_not_excused_by_others_like_it():
    groups = {"a": (500, 1_000), "b": (500, 1_000), "few": (1, 12)}
    others = {f"c{i}": (7, 14) for i in range(5)}
    for audit in (audit_of(**groups), audit_of(**groups, **others)):
        assert audit.checks(significant=True).filter("stops")["g"].to_list() == ["few"]


def test_a_baseline_of_another_decision_is_refused():
    table = NIGHT.with_columns(score=pl.col("y") + pl.row_index() / 1e4)
    tenth, most = (ff.audit(table, "g", score="score", select=share) for share in (0.1, 0.7))
    with pytest.raises(ff.FairframeError, match=r"select was 0\.1, and now it is 0\.7"):
        most.check(baseline=tenth)
    with pytest.raises(ff.FairframeError, match="kind of decision was 'score'"):
        ff.audit(table, "g", risk="score", select=0.1).check(baseline=tenth)


def version_1(tmp_path, **changes):
    stored = json.loads(Path(__file__).with_name("audit_v1.json").read_text(encoding="utf-8"))
    stored["options"] |= changes.pop("options")
    (tmp_path / "old.json").write_text(json.dumps(stored | changes))
    return tmp_path / "old.json"


def test_a_score_did_not_decide_in_a_baseline_of_version_1(tmp_path):
    table = NIGHT.select(sex="g", repaid="y", score=pl.col("y") + pl.row_index() / 1e4)
    baseline = version_1(tmp_path, options={"prediction": None})
    with pytest.raises(ff.FairframeError, match="kind of decision was 'label or prediction'"):
        ff.audit(table, "sex", "repaid", score="score").check(baseline=baseline)


def test_the_strata_of_version_1_can_be_checked(tmp_path):
    table = stratified(F=[(30, 100), (10, 50)], M=[(50, 100), (20, 50)]).rename({"g": "sex"})
    live = ff.audit(table, "sex", "y", count="n", strata="dept")
    path = version_1(tmp_path, options={"strata": "dept"}, strata=live.strata.to_dicts())
    limits = {"impact_ratio": None, "conditional_parity_difference": 0.1}
    same = ["value", "low", "high", "status"]
    assert_frame_equal(ff.Audit.from_json(path).checks(**limits)[same], live.checks(**limits)[same])


def undecided(**groups):
    """From each group's favorable rows, unfavorable rows and rows without a decision."""
    rows = [
        (g, y, n) for g, sizes in groups.items() for y, n in zip((1, 0, None), sizes, strict=True)
    ]
    return pl.DataFrame(rows, {"g": pl.String, "y": pl.Int8, "n": pl.Int64}, orient="row")


@pytest.mark.parametrize(
    ("table", "holds"),
    [
        (undecided(a=(500, 500, 0), b=(500, 500, 0), c=(0, 0, 1_000)), False),
        (undecided(a=(500, 500, 0), b=(100, 100, 800)), False),
        (undecided(a=(50, 500, 450), b=(100, 900, 0)), False),
        (undecided(a=(180, 720, 100), b=(170, 720, 110)), True),
        (undecided(a=(500, 500, 0), b=(500, 500, 0), c=(0, 0, 12)), True),
    ],
)
def test_undecided_rows_bring_no_pass_about(table, holds):
    assert passes(ff.audit(table, "g", "y", count="n"), min_rows=30) == holds
    assert in_sql("fair_check", table, ["g"], label="y", count="n", min_rows=30).is_empty() == holds


@pytest.mark.parametrize(("n_top", "holds"), [(200, False), (120, False), (24, True)])
def test_a_top_share_that_ties_swamp_cannot_pass(n_top, holds):
    table = pl.DataFrame({"g": ["a", "b"] * 100, "stars": [5] * n_top + [1] * (200 - n_top)})
    options = {"score": "stars", "select": 0.1}
    assert passes(ff.audit(table, "g", **options)) == holds
    assert in_sql("fair_check", table, ["g"], **options).is_empty() == holds


@pytest.mark.parametrize(
    "table",
    [
        stratified(a=[(900, 1_000), (0, 0), (1, 1)], b=[(0, 0), (100, 1_000), (1, 1)]),
        stratified(a=[(900, 1_000), (0, 1)], b=[(1, 1), (100, 1_000)]),
    ],
)
def test_groups_that_hardly_share_a_stratum_cannot_pass(table):
    audit = ff.audit(table, "g", "y", count="n", strata="dept")
    assert "share a stratum" in failure(audit, None, conditional_parity_difference=0.15)


def test_a_group_that_is_excused_is_no_reference():
    audit = audit_of(a=(300, 1_000), b=(290, 1_000), lucky=(10, 10))
    assert not passes(audit)
    assert audit.checks(min_rows=30).select("against", "stops").rows()[:2] == [
        (None, False),
        ("a", False),
    ]


def test_counts_as_weights_fail_live_saved_and_in_sql(tmp_path):
    table = counts(a=(200, 1_000), b=(600, 1_000))
    with pytest.warns(ff.FairframeWarning):
        audit = ff.audit(table, "g", "y", weight="n")
    audit.to_json(tmp_path / "audit.json")
    assert not passes(audit, significant=True)
    assert not passes(ff.Audit.from_json(tmp_path / "audit.json"), significant=True)
    assert in_sql("fair_check", table, ["g"], label="y", weight="n", significant=True).height


def visits(seed, n_people=300):
    """Twelve rows for each customer, who nearly always gets the same decision."""
    random = np.random.default_rng(seed)
    person = np.repeat(np.arange(n_people), 12)
    chance = random.beta(0.1, 0.1, n_people)[person]
    columns = {"customer_id": person + 4_000, "g": np.where(person % 2, "F", "M")}
    return pl.DataFrame(columns | {"y": random.random(len(person)) < chance})


@pytest.mark.slow
def test_an_audit_finds_people_as_the_rest_do():
    found, named = (
        ff.audit(visits(0), "g", "y"),
        ff.audit(visits(0), "g", "y", person="customer_id"),
    )
    assert_frame_equal(found.groups, named.groups)
    assert found.groups["n_people"].to_list() == [150, 150]
    assert "clustered by customer_id" in " ".join(str(found).split())
    assert ff.audit(visits(0), "g", "y", person=False).groups["n_people"].to_list() == [1_800] * 2
    assert all(passes(ff.audit(visits(s), "g", "y"), None, baseline=found) for s in range(1, 13))


def test_a_few_people_with_many_rows_are_small():
    audit = ff.audit(
        visits(0, 10).with_columns(y=pl.row_index() % 2), "g", "y", person="customer_id"
    )
    assert audit.groups.select("n", "n_people", "is_small").rows() == [(60, 5, True)] * 2


def test_a_label_of_three_values_needs_its_favorable_one_everywhere():
    table = pl.DataFrame({"g": list("aabbab"), "y": [0, 1, 2] * 2})
    with pytest.raises(ff.FairframeError, match="Say which"):
        ff.audit(table, "g", "y")
    for macro in ("fair_audit", "fair_pairs", "fair_check"):
        with pytest.raises(duckdb.Error, match="say which"):
            in_sql(macro, table, ["g"], label="y")


def test_whole_numbers_as_strata_are_codes():
    table = with_counts(a=(90, 300), b=(150, 300)).with_columns(job=1_000 + pl.row_index() % 50)
    audit = ff.audit(table, "g", "y", strata="job")
    assert audit.strata["stratum"].n_unique() == 50
    assert "Within the same job" in str(audit)


@pytest.mark.slow
def test_the_pooled_interval_covers_where_one_group_is_small():
    """Sato's variance needs no common rate. That under the null hypothesis missed 28 in 100."""
    random, n_missed = np.random.default_rng(0), 0
    for _ in range(100):
        large, small = random.binomial(1_000, 0.92, 2), random.binomial(50, 0.6, 2)
        table = stratified(a=[(k, 1_000) for k in large], b=[(k, 50) for k in small])
        pairs = ff.audit(table, "g", "y", count="n", strata="dept").pairs
        low, high = pairs.select("^conditional_parity_difference_.*$").row(0)
        n_missed += not low < -0.32 < high
    assert n_missed <= 10


@pytest.mark.parametrize(
    "word", ["Opt Out", "Not Declared", "Undeclared", "Did not disclose", "PREFER_NOT_TO_SAY"]
)
def test_more_ways_to_withhold_a_group_are_unknown(word):
    assert audit_of(a=(1, 2), **{word: (1, 2)}).groups.filter("is_unknown")["g"].item() == word


def test_a_saved_audit_grows_with_its_groups_and_not_with_their_pairs(tmp_path):
    def saved(n_groups):
        audit = audit_of(**{f"g{i}": (10 + i % 7, 40) for i in range(n_groups)})
        return len(audit.to_json(tmp_path / "audit.json"))

    assert saved(330) < 3.2 * saved(110)
    assert ff.Audit.from_json(tmp_path / "audit.json").pairs.height == 110 * 109 // 2


@st.composite
def dirty_tables(draw):
    """Counts by three columns, with stray spellings, unknown groups and missing decisions."""
    outcome = st.sampled_from([0, 1] * 5 + [None])
    row = st.tuples(
        st.sampled_from(["F", "M", "F", "M", "f ", None]),
        st.sampled_from(["A", "B", "A", "B", "C", "Declined"]),
        st.sampled_from([1, 2, 1, 2, None]),
        outcome,
        outcome,
        st.sampled_from("xy"),
        st.one_of(st.integers(1, 12), st.integers(20, 300)),
    )
    both = [("F", "A", 1, 0, 0, "x", 1), ("M", "B", 2, 1, 1, "y", 1)]
    rows = both + draw(st.lists(row, min_size=6, max_size=40))
    return pl.DataFrame(rows, ["sex", "race", "site", "y", "p", "job", "n"], orient="row")


LIMITS = st.fixed_dictionaries(
    {
        "impact_ratio": st.sampled_from([0.8, 0.3]),
        "min_rows": st.sampled_from([0, 30]),
        "significant": st.booleans(),
        "equalized_odds_difference": st.sampled_from([None, 0.5]),
        "conditional_parity_difference": st.sampled_from([None, 0.4]),
    }
)
OPTIONS = {"label": "y", "prediction": "p", "count": "n", "strata": "job"}


def failing(table, sensitive, baseline, limits):
    earlier = ff.audit(baseline, sensitive, **OPTIONS)
    rows = ff.audit(table, sensitive, **OPTIONS).checks(**limits, baseline=earlier)
    return rows.filter(status="fail")


@pytest.mark.slow
@settings(max_examples=12)
@given(dirty_tables(), dirty_tables(), st.sampled_from([["sex"], ["sex", "race"]]), LIMITS)
def test_one_more_column_never_turns_a_fail_into_a_pass(table, baseline, fewer, limits):
    same = [*fewer, "by", "measure"]
    before, after = (failing(table, s, baseline, limits)[same] for s in (fewer, [*fewer, "site"]))
    assert set(before.rows()) <= set(after.rows())


@pytest.mark.slow
@settings(max_examples=20)
@given(dirty_tables(), dirty_tables(), st.integers(0, 12), st.integers(0, 12), LIMITS)
def test_one_more_small_group_never_turns_a_fail_into_a_pass(table, baseline, k, m, limits):
    few = pl.DataFrame({"race": "X", "y": [1, 0], "p": [1, 0], "job": "x", "n": [k, m]})
    before = failing(table, "race", baseline, limits)
    tables = (pl.concat([rows, few], how="diagonal_relaxed") for rows in (table, baseline))
    after = failing(next(tables), "race", next(tables), limits)
    assert set(before["race", "measure"].rows()) <= set(after["race", "measure"].rows())


@pytest.mark.slow
@settings(max_examples=8)
@given(
    dirty_tables(), LIMITS, st.booleans(), st.sampled_from([{}, {"weight": "w", "person": "id"}])
)
def test_the_checks_are_the_same_live_saved_and_in_sql(
    tmp_path_factory, table, limits, intersect, more
):
    table = table.with_columns(w=0.5 + pl.row_index() % 3, id=pl.row_index() // 2)
    options = {"sensitive": ["sex", "race"], "intersect": intersect, **OPTIONS, **more}
    audit, path = ff.audit(table, **options), tmp_path_factory.mktemp("saved") / "audit.json"
    audit.to_json(path)
    live = audit.checks(**limits)
    assert_frame_equal(ff.Audit.from_json(path).checks(**limits), live)
    found = in_sql("fair_check", table, **options, **limits, every=True)
    assert_frame_equal(found.drop("against"), live.drop("against"), check_row_order=False)


UNLABELLED = NIGHT.with_columns(
    y=pl.when(pl.row_index() % 2 == 0).then("y"), s=pl.col("p") + pl.row_index() / 1e4
)


def test_missing_labels_raise_no_alarm_against_a_baseline_of_release_0_2_in_sql():
    options = {"label": "y", "prediction": "p"}
    saved = in_sql("fair_audit", UNLABELLED, ["g"], **options)
    saved = saved.drop("n_undecided", "n_people", "n_effective", "weight_share")
    DATABASE.register("accepted", saved.to_arrow())
    limits = {"impact_ratio": None, "baseline": "accepted"}
    assert in_sql("fair_check", UNLABELLED, ["g"], **options, **limits).is_empty()


def test_missing_labels_raise_no_alarm_against_a_scored_baseline_of_version_2(tmp_path):
    audit = ff.audit(UNLABELLED, "g", "y", score="s")
    stored = json.loads(audit.to_json()) | {"format_version": 2}
    for group in stored["groups"]:
        for name in ("n_undecided", "n_people", "n_effective", "weight_share"):
            del group[name]
    (tmp_path / "old.json").write_text(json.dumps(stored))
    audit.check(None, baseline=tmp_path / "old.json")

"""The rows behind `check`, baselines, and saved audits."""

import json
from datetime import date
from itertools import pairwise
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from pytest import approx  # noqa: PT013

import fairframe as ff
from tests.audit.tables import counts, random_table
from tests.audit.test_verdicts import audit_of, passes

VERSION_1 = Path(__file__).with_name("audit_v1.json")
VERSION_2 = Path(__file__).with_name("audit_v2.json")
VERSION_3 = Path(__file__).with_name("audit_v3.json")


def test_each_measure_and_group_has_a_row():
    audit = audit_of(a=(600, 1_000), b=(400, 1_000), c=(1, 4), unknown=(0, 50))
    rows = audit.checks(demographic_parity_difference=0.25, min_rows=30)
    assert rows.select("measure", "g", "against", "limit", "status", "stops").rows() == [
        ("impact_ratio", "a", None, 0.8, "pass", False),
        ("impact_ratio", "b", "a", 0.8, "fail", True),
        ("impact_ratio", "c", "a", 0.8, "too few", False),
        ("demographic_parity_difference", "a", None, 0.25, "pass", False),
        ("demographic_parity_difference", "b", "a", 0.25, "pass", False),
        ("demographic_parity_difference", "c", "a", 0.25, "too few", False),
    ]
    ends = rows.filter(g="b").select("value", "low", "high").rows()
    pair = audit.pairs.filter(pl.col("n_unprivileged") == 1_000)
    assert ends[0] == approx(pair.select("^disparate_impact.*$").row(0))
    assert ends[1] == approx(pair.select("^demographic_parity_difference.*$").row(0))


def test_every_difference_fails_just_below_its_widest_gap():
    table = random_table(600).with_columns(d=pl.col("w") > 1.5)
    audit = ff.audit(table, "a", "y", prediction="p", weight="w", strata="d")
    for name, widest in audit.summary.select("^.*_difference$").row(0, named=True).items():
        assert passes(audit, None, **{name: widest + 1e-9}), name
        assert not passes(audit, None, **{name: widest - 1e-9}), name


def test_there_must_be_something_to_check():
    with pytest.raises(ff.FairframeError, match="nothing to check"):
        audit_of(a=(1, 2), b=(1, 2)).check(None)


def test_a_named_reference_is_the_one_that_groups_are_held_against():
    table = counts(White=(50, 100), Asian=(70, 100), Black=(45, 100), unknown=(1, 2))
    audit = ff.audit(table, "g", "y", count="n", reference="white ")
    assert audit.groups["impact_ratio"].to_list() == approx([1.4, 0.9, 1, 1])
    assert "The reference group is itself below four fifths" in str(audit)
    audit.check()
    for wrong, message in [("Green", "Choose from 'Asian'"), ("unknown", "not known")]:
        with pytest.raises(ff.FairframeError, match=message):
            ff.audit(table, "g", "y", reference=wrong)


@pytest.mark.parametrize("tall", [True, "true"])
def test_a_reference_of_several_columns_is_a_dict(tall):
    table = random_table(300).with_columns(tall=pl.col("b") == 1)
    options = {"sensitive": ["tall", "w", "a"], "label": "y", "bins": {"w": [2]}}
    audit = ff.audit(table, **options, reference={"a": "x", "w": "<2", "tall": tall})
    assert audit.groups.filter("is_reference").row(0)[:3] == (True, "<2", "x")
    assert audit.by("a").groups.filter("is_reference")["a"].item() == "x"
    with pytest.raises(ff.FairframeError, match="one value for each column"):
        ff.audit(table, **options, reference="x")


@pytest.mark.parametrize(
    ("tonight", "failing"),
    [
        ({"F": (290, 1_000), "M": (610, 1_000)}, []),
        ({"F": (150, 1_000), "M": (300, 1_000)}, []),  # Both fall alike.
        ({"F": (500, 1_000), "M": (490, 1_000)}, []),  # The gap closes.
        ({"F": (200, 1_000), "M": (600, 1_000)}, ["F"]),
        ({"F": (300, 1_000), "M": (900, 1_000)}, ["F"]),
        ({"F": (0, 100), "M": (60, 100)}, ["F"]),
        ({"F": (300, 1_000), "M": (150, 1_000)}, ["M"]),
        ({"f": (300, 1_000), "M": (600, 1_000), "X": (0, 3)}, []),
        ({"F": (300, 1_000), "M": (600, 1_000), "X": (300, 500)}, ["X"]),
        ({"M": (600, 1_000)}, ["M", "F"]),
    ],
)
def test_a_baseline_stops_a_group_that_got_worse_came_or_went(tonight, failing, tmp_path):
    baseline = audit_of(F=(300, 1_000), M=(600, 1_000))
    baseline.to_json(tmp_path / "baseline.json")
    rows = audit_of(**tonight).checks(None, baseline=baseline)
    assert rows.filter("stops")["g"].to_list() == failing
    assert_frame_equal(audit_of(**tonight).checks(None, baseline=tmp_path / "baseline.json"), rows)
    assert passes(audit_of(**tonight), None, baseline=baseline) == (not failing)


@pytest.mark.slow
@pytest.mark.parametrize(
    "groups",
    [
        {"a": (0.3, 400), "b": (0.3, 400)},
        {"a": (0.2, 5_000), "b": (0.5, 3_000), "c": (0.5, 200), "d": (0.4, 25), "e": (0.3, 4)},
    ],
)
def test_on_unchanged_data_the_baseline_fails_at_most_5_nights_in_100(groups):
    random = np.random.default_rng(0)
    nights = [
        audit_of(**{g: (int(random.binomial(n, p)), n) for g, (p, n) in groups.items()})
        for _ in range(61)
    ]
    failed = [not passes(now, None, baseline=then) for then, now in pairwise(nights)]
    assert sum(failed) <= 3


def test_a_baseline_is_not_fooled_by_rebalancing(tmp_path):
    def rebalanced(hired):
        real = counts(F=(hired, 1_000), M=(500, 1_000)).with_columns(is_synthetic=False)
        new = counts(F=(1_000 - 2 * hired,) * 2).with_columns(is_synthetic=True)
        return ff.audit(pl.concat([real, new]), "g", "y", count="n")

    rebalanced(400).to_json(baseline := tmp_path / "baseline.json")
    assert rebalanced(40).summary["impact_ratio"].item() == 1
    assert passes(rebalanced(390), baseline=baseline)
    assert not passes(rebalanced(40), baseline=baseline)


def test_a_baseline_of_the_opposite_outcome_is_refused():
    table = counts(F=(300, 1_000), M=(600, 1_000))
    usual, same, opposite = (
        ff.audit(table, "g", "y", count="n", favorable=v) for v in (None, 1, 0)
    )
    same.check(None, baseline=usual)
    with pytest.raises(ff.FairframeError, match="other values of 'y' for favorable"):
        opposite.check(None, baseline=usual)


@pytest.mark.slow
def test_a_baseline_matches_groups_by_column_and_value(tmp_path):
    table = random_table(900).with_columns(day=pl.date(2026, 1, 1 + pl.col("b")))
    options = {"label": "y", "bins": {"w": [2]}}
    ff.audit(table, ["day", "w", "a"], **options).to_json(path := tmp_path / "baseline.json")
    rows = ff.audit(table, ["a", "day", "w"], **options).checks(None, baseline=path)
    assert (set(rows["status"]), rows["day"].min()) == ({"pass"}, date(2026, 1, 1))
    ff.audit(table, "a", "y").check(None, baseline=path)
    with pytest.raises(ff.FairframeError, match="same sensitive columns"):
        ff.audit(table, "b", "y").check(baseline=path)


def full_audit():
    table = random_table(240).with_columns(
        grade=pl.col("y") + pl.col("p"), month=pl.row_index() % 2, d=pl.col("w") > 1.5
    )
    table = table.with_columns(s=(4 * pl.col("s")).round() / 4)
    return ff.audit(table, "b", "grade", favorable=2, score="s", strata="d", over="month")


@pytest.mark.slow
def test_a_saved_audit_has_every_table_and_checks_alike(tmp_path):
    audit = full_audit()
    text = audit.to_json(tmp_path / "audit.json")
    opened = ff.Audit.from_json(tmp_path / "audit.json")
    for name in (
        "summary",
        "groups",
        "pairs",
        "calibration",
        "curve",
        "strata",
        "periods",
        "classes",
    ):
        assert getattr(opened, name).rows() == getattr(audit, name).rows(), name
    limits = {"conditional_parity_difference": 0.01, "equalized_odds_difference": 0.1}
    assert_frame_equal(opened.checks(**limits), audit.checks(**limits))
    assert (str(opened), opened.to_json()) == (str(audit), text)


@pytest.mark.parametrize("path", [VERSION_1, VERSION_2, VERSION_3], ids=lambda path: path.stem)
def test_every_version_opens_whole(path, tmp_path):
    stored, opened = json.loads(path.read_text(encoding="utf-8")), ff.Audit.from_json(path)
    assert opened.summary.row(0, named=True) == stored["summary"]
    for name in ("groups", "pairs", "calibration"):
        assert getattr(opened, name).to_dicts() == stored[name]
    assert all(
        " ".join(said.split()) in " ".join(str(opened).split()) for said in stored["findings"]
    )
    assert json.loads(opened.to_json()) == {"format": "fairframe-audit", **stored}
    opened.check(None, baseline=path)
    opened.to_html(tmp_path / "audit.html")
    opened.to_excel(tmp_path / "audit.xlsx")
    assert not passes(opened, 1)


def test_the_counts_of_version_3_give_its_tables_again(tmp_path):
    """It has bands, weights, people, strata and periods."""
    stored = json.loads(VERSION_3.read_text(encoding="utf-8"))
    emptied = dict.fromkeys(["pairs", "strata", "periods"]) | {"by": {}}
    (tmp_path / "counts.json").write_text(json.dumps(stored | emptied))
    again, whole = ff.Audit.from_json(tmp_path / "counts.json"), ff.Audit.from_json(VERSION_3)
    for ours, theirs in [
        *((getattr(again, name), getattr(whole, name)) for name in ("pairs", "strata", "periods")),
        (again.by("age").groups, whole.by("age").groups),
    ]:
        assert_frame_equal(ours, theirs[ours.columns], check_dtypes=False)


def test_a_wrong_verdict_of_version_1_is_not_repeated(tmp_path):
    """There, missing race could be the reference."""
    stored = json.loads(VERSION_1.read_text(encoding="utf-8"))
    woman, man = stored["groups"]
    stored["groups"] = [woman, woman | {"sex": "X"}, man | {"sex": None}]
    (tmp_path / "audit.json").write_text(json.dumps(stored))
    assert ff.Audit.from_json(tmp_path / "audit.json").checks()["value"].to_list() == [1, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a whole"),
        ('{"format_version": 1, "options": {}, "groups": []}', "not a whole"),
        ('{"format": "fairframe-plan", "format_version": 1}', "fairframe-plan"),
        ('{"format_version": 4}', "Upgrade fairframe"),
    ],
)
def test_other_files_are_refused(text, message, tmp_path):
    (tmp_path / "other.json").write_text(text)
    with pytest.raises(ff.FairframeError, match=message):
        audit_of(a=(1, 2), b=(1, 2)).check(baseline=tmp_path / "other.json")


@pytest.mark.parametrize(("option", "who"), [("risk", "everybody"), ("score", "nobody")])
def test_a_cutoff_beyond_every_score_stops_the_check(option, who):
    table = pl.DataFrame({"sex": ["F", "M"] * 100, "p": np.linspace(0, 1, 200)})
    ff.register(connection := duckdb.connect())
    connection.register("loans", table.to_arrow())
    for cutoff, n_stops in {30: 2, 0.5: 0}.items():
        audit = ff.audit(table, "sex", cutoff=cutoff, **{option: "p"})
        live = audit.checks(None, demographic_parity_difference=0.1).filter("stops")
        sql = f"FROM fair_check('loans', ['sex'], {option} := 'p', cutoff := {cutoff})"
        for rows in (live, connection.sql(sql).pl()):
            assert rows["note"].str.contains(f"30 selects {who}").to_list() == [True] * n_stops


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_fall_in_accuracy_needs_a_limit_beside_the_baseline(n_classes):
    def month(n_wrong):
        y = pl.col("row") % n_classes
        is_wrong = pl.col("row") < pl.when(sex="F").then(n_wrong).otherwise(60)
        table = pl.DataFrame({"sex": ["F"] * 600 + ["M"] * 600, "row": [*range(600)] * 2})
        table = table.with_columns(y=y, guess=(y + is_wrong) % n_classes)
        return ff.audit(table, "sex", "y", prediction="guess")

    rows = month(300).checks(baseline=month(60), equalized_odds_difference=0.1).filter("stops")
    assert set(rows["sex", "measure"].rows()) >= {("F", "equalized_odds_difference")}
    assert "baseline" not in rows["measure"]

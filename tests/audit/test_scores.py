"""A score as the decision."""

from math import ceil

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from pytest import approx  # noqa: PT013

import fairframe as ff
from fairframe._groups.tally import SCORE_STEPS
from tests.audit.tables import random_table
from tests.audit.test_verdicts import passes

TABLE = random_table(3 * SCORE_STEPS + 7)


def assert_decides(audit, table, decision, **options):
    expected = ff.audit(table.with_columns(d=decision), "a", "y", prediction="d", **options).groups
    assert_frame_equal(audit.groups.select(expected.columns), expected)


def test_a_cut_off_selects_from_that_score_up():
    cutoff = TABLE["s"][5]
    assert_decides(
        ff.audit(TABLE, "a", "y", score="s", cutoff=cutoff), TABLE, pl.col("s") >= cutoff
    )
    single = pl.DataFrame({"g": ["a", "b"], "s": pl.Series([0.7, 0.6], dtype=pl.Float32)})
    assert ff.audit(single, "g", score="s", cutoff=0.7).groups["n_selected"].to_list() == [1, 0]


@pytest.mark.parametrize("share", [0.013, 0.7])
def test_a_share_is_exact_however_many_scores(share):
    rank = pl.col("s").rank(descending=True)
    audit = ff.audit(TABLE, "a", "y", score="s", select=share)
    assert_decides(audit, TABLE, rank <= ceil(share * TABLE.height))


def test_a_share_and_the_median_go_by_weight():
    table = TABLE.sort("s", descending=True)
    ahead, own = ((pl.col("w").cum_sum() - less) / pl.sum("w") for less in (pl.col("w"), 0))
    options = {"score": "s", "weight": "w"}
    assert_decides(ff.audit(table, "a", "y", **options, select=0.3), table, ahead < 0.3, weight="w")
    assert_decides(ff.audit(table, "a", "y", **options), table, own <= 0.5, weight="w")


def test_tied_scores_are_selected_together_and_a_null_has_no_decision():
    table = pl.DataFrame({"g": list("aabbb"), "s": [3, 2, 2, 1, None]})
    groups = ff.audit(table, "g", score="s", select=0.5).groups
    assert groups.select("n", "n_selected", "n_missing").rows() == [(2, 2, 0), (2, 1, 1)]
    assert not {"base_rate", "tpr", "auc"} & set(groups.columns)


def test_with_a_score_alone_the_verdict_is_about_the_score():
    fair_labels = TABLE.with_columns(y=pl.row_index() % 2)
    audit = ff.audit(fair_labels, "a", "y", score="s")
    assert_decides(audit, fair_labels, pl.col("s") > pl.median("s"))
    assert str(audit).startswith("x had a s above the median")
    assert audit.summary["impact_ratio"].item() == audit.summary["scoring_ratio"].item() < 0.5
    assert not passes(audit)


def test_the_curve_shows_a_score_that_passes_at_the_median_and_fails_at_the_top():
    random = np.random.default_rng(0)
    table = pl.DataFrame({"g": ["a", "b"] * 4_000, "s": random.normal(0, [0.6, 1] * 4_000)})
    audit = ff.audit(table, "g", score="s")
    assert passes(audit)
    assert "the clearest gap is at" in str(audit)
    assert audit.curve["cutoff"].n_unique() == 100
    for cutoff, share, rate, ratio in (
        audit.curve.filter(g="a")[::9]
        .select("cutoff", "share", "selection_rate", "impact_ratio")
        .rows()
    ):
        a, b = ((table.filter(g=g)["s"] >= cutoff).mean() for g in "ab")
        assert (share, rate, ratio) == approx(((a + b) / 2, a, a / max(a, b)))


def test_with_few_scores_the_curve_has_every_one():
    table = TABLE.with_columns(s=(10 * pl.col("s")).cast(int))
    curve = ff.audit(table, "a", score="s", weight="w").curve
    assert curve["cutoff"].unique().to_list() == list(range(10))
    expected = ff.audit(table, "a", score="s", weight="w", cutoff=7).groups
    shared = [name for name in curve.columns if name in expected.columns]
    assert_frame_equal(curve.filter(cutoff=7).select(shared), expected.select(shared))


def test_a_score_that_ranks_backwards_is_named():
    table = TABLE.with_columns(risk=1 - pl.col("s"))
    with pytest.raises(ff.FairframeError, match=r"lower for favorable rows \(its AUC is 0\.2"):
        ff.audit(table, "a", "y", score="risk")
    with pytest.warns(ff.FairframeWarning, match="lower for favorable rows"):
        assert "lower for favorable rows" in str(
            ff.audit(table, "a", "y", score="risk", prediction="p")
        )


def test_subgroups_are_those_of_the_scores_decision():
    table = TABLE.select("a", "b", s=pl.col("s") - 0.2 * pl.col("b"))
    scored = ff.audit(table, "a", score="s", select=0.3)
    decided = table.select(
        "a", "b", d=pl.col("s").rank(descending=True) <= ceil(0.3 * table.height)
    )
    assert_frame_equal(scored.subgroups(), ff.audit(decided, "a", "d").subgroups())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "label=, score= or risk="),
        ({"label": "y", "cutoff": 0.5}, "needs a score"),
        ({"score": "s", "cutoff": 0.5, "select": 0.5}, "Give one"),
        ({"label": "y", "prediction": "p", "score": "s", "cutoff": 0.5}, "Give one"),
        ({"score": "s", "select": 70}, "between 0 and 1"),
        ({"score": "s", "cutoff": "0.5"}, "a number"),
        ({"score": "s", "favorable": 0}, "needs a label"),
    ],
)
def test_the_decision_must_be_clear(options, message):
    with pytest.raises(ff.FairframeError, match=message):
        ff.audit(TABLE, "a", **options)

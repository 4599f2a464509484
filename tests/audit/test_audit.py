import subprocess
import sys
from datetime import date

import polars as pl
import pytest
from hypothesis import given, settings
from polars.testing import assert_frame_equal

from fairframe._audit.api import audit
from fairframe._errors import FairframeError, FairnessCheckError
from tests import real_tables
from tests.audit.tables import decisions, random_table, with_counts


def column(result, name):
    return result.groups[name].to_list()


def test_four_fifths_is_strict_and_exact():
    result = audit(with_counts(a=(60, 100), b=(45, 100), c=(48, 100), d=(51, 100)), "g", "y")
    assert column(result, "impact_ratio") == [1, 0.75, 0.8, 0.85]
    assert column(result, "is_flagged") == [False, True, False, False]
    assert result.pairs["is_flagged"].sum() == 1


def test_the_worked_example_of_the_thesis():
    """Deiana (2024), section 3.3.3: a gap of 0.3 is to shrink by at least 0.1."""
    positives = with_counts(p=(80, 100), u=(50, 100)).select("g", p="y", y=1)
    table = pl.concat([positives, pl.DataFrame({"g": "u", "p": 0, "y": 0})], how="vertical_relaxed")
    pair = audit(table, "g", "y", prediction="p", opportunity_gap=0.2).pairs
    assert pair["unprivileged"].item() == {"g": "u"}
    assert pair["equal_opportunity_difference"].item() == pytest.approx(-0.3)
    assert pair.select("^tp_to_.*$").row(0) == pytest.approx((10, 50, 10, 50))


def test_a_tiny_lucky_group_is_shown_but_is_not_the_reference():
    result = audit(with_counts(a=(40, 100), b=(50, 100), rare=(2, 2)), "g", "y")
    assert column(result, "is_reference") == [False, True, False]
    rare = result.groups.row(2, named=True)
    assert (rare["n"], rare["is_small"], rare["impact_ratio"]) == (2, True, 2)
    assert rare["selection_rate_low"] < 0.4 < 1 == rare["selection_rate_high"]


def test_a_small_group_is_the_reference_when_only_it_is_ever_selected():
    assert column(audit(with_counts(a=(0, 100), b=(9, 10)), "g", "y"), "impact_ratio") == [0, 1]


def test_undefined_rates_are_null():
    table = pl.DataFrame({"g": list("aabb"), "y": [0, 0, 1, 0], "p": [1, 0, 0, 0]})
    result = audit(table, "g", "y", prediction="p")
    assert (column(result, "tpr"), column(result, "ppv")) == ([None, 0], [0, None])
    pair = result.pairs.row(0, named=True)
    assert pair["disparate_impact"] is pair["equalized_odds_difference"] is None
    assert pair["is_flagged"]


@pytest.mark.parametrize(
    ("value", "favorable", "rate"), [(1, None, 1), (False, None, 0), ("no", "hired", 0)]
)
def test_everyone_may_get_the_same_outcome(value, favorable, rate):
    result = audit(pl.DataFrame({"g": list("aab"), "y": value}), "g", "y", favorable=favorable)
    assert column(result, "selection_rate") == [rate, rate]
    assert column(result, "impact_ratio") == [rate or None] * 2
    assert str(result).startswith("Everybody" if rate else "Nobody")
    assert set(result.checks()["status"]) == {"pass" if rate else "too few"}


def test_null_groups_and_spellings_are_the_same_from_every_container(container):
    table = pl.DataFrame({"g": ["F", "F", "f ", "M", None, ""], "y": [1, 0, 0, 1, 0, 1]})
    result = audit(container(table), "g", "y")
    assert result.groups.select("g", "n").rows() == [("F", 3), ("M", 1), (None, 2)]


def test_rejected_applicants_without_a_label_still_count_as_rejected():
    table = pl.DataFrame(
        {"g": list("aaaabbc"), "y": [1, None, None, None, 1, 0, 1], "p": [1, 0, 0, 0, 1, 1, None]}
    )
    groups = audit(table, "g", "y", prediction="p").groups
    assert groups.select("n", "n_missing", "selection_rate", "ppv").rows() == [
        (4, 3, 0.25, 1),
        (2, 0, 1, 0.5),
        (0, 1, None, None),
    ]


@pytest.mark.parametrize(
    ("labels", "favorable", "predictions"),
    [
        (["good", "bad", "bad"], "good", ["good", " GOOD", "bad"]),
        (["good", "bad", "bad"], "good", [1, 1, 0]),
        (["good", "bad", "bad"], "good", [True, True, False]),
        (["good", "good", "good"], "good", ["good", "good", "bad"]),
        (["yes", "no", "no"], None, [1.0, 1.0, 0.0]),
        (["no", "yes", "yes"], "no", ["no", "no", "yes"]),
        ([0, 1, 1], 0, [0.0, 0.0, 1.0]),
        ([False, True, True], False, [False, False, True]),
        ([2, 1, 1], 2, [2, 2, 1]),
        ([2, 1, 1], 2, [1, 1, 0]),
        ([2, 1, 0], 2, [True, True, False]),
        (["a", "b", "c"], ["a", "b"], ["b", "a", "c"]),
    ],
)
def test_predictions_are_spelled_like_the_label_or_as_0_and_1(labels, favorable, predictions):
    table = pl.DataFrame({"g": list("abc"), "y": labels, "p": predictions})
    result = audit(table, "g", "y", favorable=favorable, prediction="p")
    assert column(result, "selection_rate") == [1, 1, 0]


@pytest.mark.parametrize(
    ("labels", "favorable", "predictions", "reason"),
    [
        ([0, 1, 1], 0, [True, True, False], "ambiguous"),
        (["no", "yes", "yes"], "no", [1, 1, 0], "ambiguous"),
        ([2, 1, 0], 2, [1, 1, 0], "ambiguous"),
        ([0, 1, 1], None, [0.2, 0.9, 1.0], "pass a probability as score"),
        (["good", "bad", "bad"], "good", ["good", "bad", "awful"], "awful"),
        ([0, 1, 1], None, [None, None, None], "only nulls"),
    ],
)
def test_other_predictions_are_refused(labels, favorable, predictions, reason):
    table = pl.DataFrame({"g": list("abc"), "y": labels, "p": predictions})
    with pytest.raises(FairframeError, match=f"^prediction='p' .*{reason}"):
        audit(table, "g", "y", favorable=favorable, prediction="p")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prediction": "P"}, "Closest match: 'p'"),
        ({"prediction": [0, 1]}, "not a column's name"),
        ({"prediction": "s"}, "too many for decisions.*ff.gaps"),
        ({"score": "a"}, "not numbers"),
        ({"score": "infinite"}, "infinite"),
        *[({"weight": name}, "0 or more") for name in ("negative", "holed", "infinite", "zero")],
        ({"strata": "a"}, "is sensitive"),
        ({"favorable": 2}, "not a value"),
        ({"beta": 0}, "above 0"),
        ({"min_share": 2}, "between 0 and 1"),
    ],
)
def test_bad_options_are_named(options, message):
    first = pl.int_range(pl.len()) == 0
    table = random_table(200).with_columns(
        zero=0,
        negative=pl.when(first).then(-1).otherwise("w"),
        holed=pl.when(~first).then("w"),
        infinite=pl.when(first).then(float("inf")).otherwise("w"),
    )
    with pytest.raises(FairframeError, match=message):
        audit(table, "a", "y", **options)


@settings(max_examples=8)
@given(decisions())
@pytest.mark.slow
def test_by_equals_an_audit_of_those_columns(table):
    options = {"prediction": "p", "score": "s", "weight": "w"}
    rolled, direct = (audit(table, names, "y", **options) for names in (["a", "b"], "b"))
    assert_frame_equal(rolled.by("b").groups, direct.groups)
    assert not direct.groups.select(pl.col(pl.Float64).is_nan().any()).max_horizontal().item()


@pytest.mark.slow
def test_the_table_is_read_once():
    rows_read = []

    def counting(batch):
        rows_read.append(batch.height)
        return batch

    table = random_table(100).with_columns(d=pl.col("s") > 0.5).lazy().map_batches(counting)
    result = audit(table, ["a", "b"], "y", prediction="p", weight="w", strata="d", person=False)
    result.to_json(), str(result), result.by("b", "a").pairs
    assert sum(rows_read) == 100


def test_conditional_parity_sees_through_simpsons_paradox():
    easy = with_counts(F=(16, 20), M=(64, 80)).with_columns(school=pl.lit("easy"))
    hard = with_counts(F=(16, 80), M=(6, 20)).with_columns(
        school=pl.Series(["hard"] * 99 + ["Hard"])
    )
    result = audit(pl.concat([easy, hard]), "g", "y", strata="school")
    assert result.strata["demographic_parity_difference"].to_list() == pytest.approx(
        [0, -0.1, 0, 0]
    )
    gaps = ("demographic_parity_difference", "conditional_parity_difference")
    assert result.pairs.select(gaps).row(0) == pytest.approx((-0.38, -0.05))
    result.check(None, conditional_parity_difference=0.05)


def test_keys_keep_their_types():
    days = [date(2020, 1, 1), date(2020, 1, 2)] * 2
    table = pl.DataFrame({"day": days, "age": [20, 30, 40, 50], "y": [1, 0, 0, 1]})
    result = audit(table, ["day", "age"], "y", bins={"age": [35]})
    assert result.groups.row(0)[:2] == (days[0], "<35")
    assert result.summary["worst_group"].item() == "day 2020-01-01 / age >=35"


def test_check_lists_the_failing_groups():
    result = audit(with_counts(a=(600, 1000), b=(4799, 10_000), c=(48, 100), d=(1, 4)), "g", "y")

    def failing(**options):
        with pytest.raises(FairnessCheckError) as failure:
            result.check(**options)
        return [line.strip() for line in str(failure.value).splitlines()[1:]]

    b = "b: impact_ratio 0.7998 is below 0.8 (n = 10,000)"
    assert failing() == ["d: impact_ratio 0.42 is below 0.8 (n = 4)", b]
    assert failing(min_rows=5) == failing(significant=True) == [b]
    assert failing(impact_ratio=None, demographic_parity_difference=0.3) == [
        "d against a: demographic_parity_difference -0.350 is beyond 0.3 (n = 4)"
    ]
    result.check(0.4)
    with pytest.raises(FairframeError, match="prediction="):
        result.check(equal_opportunity_difference=0.1)
    with pytest.raises(FairframeError, match="between 0 and 1"):
        result.check(80)


def test_too_many_pairs_are_refused_but_the_groups_work(tmp_path):
    result = audit(pl.DataFrame({"g": range(1_002), "y": [0, 1] * 501}), "g", "y")
    assert result.summary["n_flagged"].item() == 501
    assert "982 more" in str(result)
    assert '"pairs": null' in result.to_json()
    with pytest.raises(FairframeError, match="at most 1,000"):
        result.pairs  # noqa: B018


@pytest.mark.slow
def test_compas_gives_propublicas_error_rates(load):
    """Of those who did not reoffend, 44.85% and 23.45% were rated above low risk."""
    case = load(real_tables.compas)
    table = case.data.with_columns(high=(pl.col("score_text") != "Low").cast(int))
    groups = audit(table, **case.options, prediction="high").by("race").groups
    fnr = dict(groups.select("race", "fnr").rows())
    assert (fnr["African-American"], fnr["Caucasian"]) == pytest.approx((0.4485, 0.2345), abs=1e-4)


@pytest.mark.slow
def test_an_audit_loads_no_library_that_it_does_not_need():
    program = (
        "import sys, fairframe as ff; from fairframe._audit.api import audit;"
        "a = audit(ff.datasets.adult()[:300], 'sex', 'income', favorable='>50K');"
        "str(a), a.to_json(), a.proxies(), a.subgroups();"
        "print({'numba', 'matplotlib', 'jinja2', 'scipy', 'sklearn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"


def test_decisions_that_are_all_alike_are_not_passed_off_as_fair():
    table = pl.DataFrame({"g": ["a", "b"] * 50, "y": [0, 0, 1, 1] * 25})
    nobody = audit(table.with_columns(p=0), "g", "y", prediction="p")
    with pytest.raises(FairnessCheckError, match="nobody got the favorable outcome"):
        nobody.check(impact_ratio=0.8)
    nearly_all = audit(table.with_columns(p=pl.row_index() >= 2), "g", "y", prediction="p")
    assert str(nearly_all).startswith("Nearly everyone gets the same decision: 98%")

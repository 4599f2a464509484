import json
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from fairframe import FairframeError
from fairframe._audit.api import audit
from fairframe._decisions.api import thresholds
from fairframe._decisions.rule import DecisionRule
from tests.decisions.tables import METHODS, expected_rates, scored
from tests.lazy import LAZY_ERROR

DATA = scored(900, shifts=(0.3, 0, -0.3))
FIXTURE = Path(__file__).with_name("rule_v1.json")


def fit(data=DATA, method="equalized_odds", **options):
    return thresholds(
        data, **{"sensitive": "g", "label": "y", "score": "s", **options}, method=method
    )


def predictions(rule, data, **options):
    return rule.apply(data, **options).lazy().collect()["prediction"].to_list()


def respelled(column, values):
    return DATA.with_columns(values.gather(DATA[column].rank("dense") - 1).alias(column))


@pytest.fixture
def reloaded(tmp_path):
    def reloaded(rule):
        rule.to_json(tmp_path / "rule.json")
        return DecisionRule.from_json(tmp_path / "rule.json")

    return reloaded


@pytest.fixture(scope="module")
def rule():
    return fit()


def test_every_container_gives_the_same_decisions(container, rule):
    assert predictions(fit(container(DATA)), container(DATA.drop("y"))) == predictions(rule, DATA)


@pytest.mark.parametrize("method", METHODS)
def test_a_saved_rule_decides_alike_in_lazy_batches(method, reloaded, monkeypatch):
    monkeypatch.setattr("fairframe._tables.table._BATCH_ROWS", 250)
    rule = fit(method=method)
    lazy, eager = reloaded(rule).apply(DATA.lazy()), rule.apply(DATA)
    assert_frame_equal(lazy.collect(), eager)
    assert_frame_equal(lazy.filter(g="b").collect(), eager.filter(g="b"))
    assert_frame_equal(rule.apply(DATA.clear()), eager.clear())


@pytest.mark.parametrize("dtype", [pl.Float64, pl.String, pl.Decimal(38, 0), pl.Decimal(20, 2)])
def test_the_seed_and_an_identifier_fix_the_lottery(rule, dtype):
    assert predictions(fit(seed=1), DATA) != predictions(rule, DATA)
    people = DATA.with_row_index("id")
    whole = rule.apply(people, identifier="id")
    some = people.with_columns(pl.col("id").cast(dtype)).sample(fraction=0.9, shuffle=True, seed=0)
    assert predictions(rule, some, identifier="id") == list(
        whole["prediction"][some["id"].cast(int)]
    )


def test_rows_that_come_one_at_a_time_draw_separately(rule):
    group = rule.groups.sort("chance_above").row(0, named=True)
    assert group["chance_above"] < 0.95
    rows = pl.DataFrame({"g": group["g"], "s": np.linspace(0.99, 1, 40)})
    assert {predictions(rule, row)[0] for row in rows.iter_slices(1)} == {0, 1}


@pytest.mark.parametrize(
    ("labels", "favorable"),
    [
        ([1, 0], 0),
        ([True, False], False),
        (["yes", "no"], "no"),
        (["lo", "hi"], "hi"),
        ([2.0, 1.0], 1),
    ],
)
def test_predictions_are_spelled_as_the_label(labels, favorable, rule, reloaded):
    data = respelled("y", pl.Series(labels))
    decided = reloaded(fit(data, favorable=favorable)).apply(data)
    assert decided["prediction"].to_list() == [labels[p] for p in predictions(rule, DATA)]
    rates = audit(decided, "g", "y", favorable=favorable, prediction="prediction").groups
    plain = rule.apply(DATA).group_by("g").agg(pl.mean("prediction")).sort("g")["prediction"]
    np.testing.assert_allclose(rates["selection_rate"], plain)


def test_a_label_of_many_values_gives_true_for_favorable(rule):
    data = DATA.with_columns(y=(1 - pl.col("y")) * (1 + pl.int_range(pl.len()) % 2))
    decided = fit(data, favorable=0).apply(data)
    assert decided["prediction"].dtype == pl.Boolean
    assert decided["prediction"].to_list() == predictions(rule, DATA)
    rates = audit(decided, "g", "y", favorable=0, prediction="prediction").groups
    assert rates["accuracy"].min() > 0.6


@pytest.mark.parametrize(
    ("fitted", "applied"),
    [
        (pl.Series(["F", "M", None]), pl.Series([" f", "m ", ""], dtype=pl.Categorical)),
        (pl.Series(list("zyx"), dtype=pl.Enum(list("zyx"))), pl.Series(list("ZYX"))),
        (pl.Series([1, 2, None]), pl.Series([1.0, 2.0, np.nan])),
        (pl.Series([1.0, 2.0, np.nan]), pl.Series([1, 2, None], dtype=pl.Int8)),
        (pl.Series([1, 2, 3]), pl.Series(["1", "2", "3"])),
        (pl.Series(["1", "2", "3"]), pl.Series([1, 2, 3])),
        (pl.Series([True, False, None]), pl.Series([1, 0, None])),
        (pl.Series([2**60, 2**60 + 1, 0], dtype=pl.Int128), None),
        (pl.Series([0.1, 0.2, np.inf], dtype=pl.Float32), None),
        (pl.Series([Decimal("1.10"), Decimal("1.25"), None]), None),
        (pl.Series([date(2020, 1, day) for day in (1, 2, 3)]), None),
        (pl.Series([datetime(2020, 1, day, tzinfo=UTC) for day in (1, 2, 3)]), None),
        (pl.Series([time(hour) for hour in (1, 2, 3)]), None),
        (pl.Series([timedelta(days) for days in (1, 2, 3)]), None),
        (pl.Series([b"\xff", b"a", b"A"]), None),
    ],
)
def test_groups_match_in_any_dtype_and_spelling(fitted, applied, rule, reloaded):
    saved = reloaded(fit(respelled("g", fitted)))
    data = respelled("g", fitted if applied is None else applied)
    assert predictions(saved, data) == predictions(rule, DATA)


@pytest.mark.parametrize(
    ("fitted", "edge", "applied"),
    [
        ([20, 30, None], np.int64(25), [24.9, 25.0, np.nan]),
        ([date(1990, 1, 1), date(2001, 1, 1), None], date(2000, 1, 1), [date.min, date.max, None]),
    ],
)
def test_bands_take_values_that_the_rule_never_saw(fitted, edge, applied, rule, reloaded):
    saved = reloaded(fit(respelled("g", pl.Series(fitted)), bins={"g": [edge]}))
    assert predictions(saved, respelled("g", pl.Series(applied))) == predictions(rule, DATA)


def test_column_names_stay_text(rule, reloaded):
    data = DATA.rename({"g": "low", "y": "^a$", "s": "*"}).with_columns(pl.lit(1).alias('"k.'))
    saved = reloaded(fit(data, sensitive=["low", '"k.'], label="^a$", score="*"))
    assert saved.groups.columns[:2] == ["low_", '"k.']
    assert predictions(saved, data) == predictions(rule, DATA)
    assert predictions(saved, data.lazy()) == predictions(rule, DATA)


@pytest.mark.parametrize(
    ("fitted", "applied"),
    [(list("abc"), "d"), (list("abc"), None), ([1.5, 2.5, None], 1), (["a", "b", None], date.min)],
)
def test_an_unseen_group_is_named(fitted, applied):
    rule = fit(respelled("g", pl.Series(fitted)))
    for data in (rows := pl.DataFrame({"g": [applied], "s": [0.5]}), rows.lazy()):
        with pytest.raises(LAZY_ERROR, match=f"never saw '{applied}' in 'g'"):
            predictions(rule, data)


@pytest.mark.parametrize("method", ["parity", "calibrated_odds"])
def test_a_missing_score_counts_for_nothing_and_gets_no_decision(method):
    data = pl.concat(
        [DATA, pl.DataFrame({"g": "a", "y": 1, "s": [None, np.nan] * 20})], how="vertical_relaxed"
    )
    rule = fit(data, method)
    assert_frame_equal(rule.groups, fit(DATA, method).groups)
    assert set(rule.apply(data).tail(40).drop(DATA.columns).null_count().row(0)) == {40}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "party"}, "Closest match: 'parity'"),
        ({"score": "g"}, "not numbers"),
        ({"cost_fp": 0}, "above 0"),
        ({"equalize": "tpr"}, "'fnr', 'fpr' or 'weighted'"),
        ({"data": DATA.with_columns(pl.col("s") * 9), "method": "cost"}, "needs probabilities"),
        ({"data": DATA.with_columns(pl.col("s") / 0)}, "infinite"),
        ({"data": DATA.with_columns(y=1)}, "one value"),
    ],
)
def test_a_bad_fit_is_refused(options, message):
    with pytest.raises(FairframeError, match=message):
        fit(**options)


def test_a_bad_table_is_refused():
    rule = fit(method="cost")
    for data, message in [
        (DATA.drop("g"), "sensitive='g' is not a column"),
        (DATA.with_columns(prediction=1), "already has a column"),
        (DATA.with_columns(pl.col("s") * 100), "needs probabilities"),
    ]:
        with pytest.raises(FairframeError, match=message):
            rule.apply(data)


def test_version_1_is_read_and_written_and_draws_as_it_did(tmp_path):
    rule = DecisionRule.from_json(FIXTURE)
    rule.to_json(tmp_path / "rule.json")
    assert json.loads((tmp_path / "rule.json").read_text()) == json.loads(FIXTURE.read_text())
    rows = pl.DataFrame({"sex": "F", "age": 20, "s": [0.1, 0.9, *[0.5] * 10], "id": range(12)})
    for identifier, drawn in [(None, "nyynyynyyynn"), ("id", "nynnnnyynyyy")]:
        assert "".join(p[0] for p in predictions(rule, rows, identifier=identifier)) == drawn


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format_version": 1', '"format_version": 2', "Upgrade fairframe"),
        ('"groups"', "", "not a whole decision rule"),
        ("fairframe-rule", "fairframe-record", "not a whole decision rule"),
        ('"chance_between": 0.5', '"chance_between": 50', "chances from 0 to 1"),
    ],
)
def test_a_damaged_file_is_refused(old, new, message, tmp_path):
    (tmp_path / "rule.json").write_text(FIXTURE.read_text().replace(old, new))
    with pytest.raises(FairframeError, match=message):
        DecisionRule.from_json(tmp_path / "rule.json")


@pytest.mark.parametrize("method", METHODS)
def test_a_weight_counts_as_so_many_copies_on_any_scale(method):
    copies = np.random.default_rng(2).integers(4, size=DATA.height)
    weighted = fit(DATA.with_columns(w=copies / 1_000), method, weight="w")
    repeated = fit(DATA[np.repeat(np.arange(DATA.height), copies)], method)
    assert_frame_equal(weighted.groups.drop("n"), repeated.groups.drop("n"), abs_tol=1e-5)
    assert weighted.groups["n"].sum() == np.count_nonzero(copies)


@pytest.mark.parametrize("method", METHODS)
def test_a_risk_gives_the_rule_of_the_opposite_score(method, reloaded):
    coarse = DATA.with_columns(pl.col("s").round(2))  # Some lie right on a threshold.
    risky = coarse.with_columns(s=(1 - pl.col("s")).round(2))
    by_score = fit(coarse, method, cost_fp=3, cost_fn=2)
    by_risk = reloaded(fit(risky, method, score=None, risk="s", cost_fp=3, cost_fn=2))
    theirs, ours = expected_rates(by_score, coarse), expected_rates(by_risk, risky)
    assert_frame_equal(ours, theirs, check_row_order=False, abs_tol=1e-5)
    if method == "calibrated_odds":
        one, other = (
            rule.apply(rows.with_row_index(), identifier="index")["adjusted_score"]
            for rule, rows in ((by_score, coarse), (by_risk, risky))
        )
        assert other.to_list() == pytest.approx((1 - one).to_list())


def test_a_score_given_as_a_risk_is_refused():
    with pytest.raises(FairframeError, match=r"risk='s' is higher for favorable rows.*as score="):
        fit(score=None, risk="s")
    with pytest.raises(FairframeError, match="not both"):
        fit(risk="s")

"""`rules`, `carry`, `key`, `person` and `weight`."""

import json
import uuid

import numpy as np
import polars as pl
import pytest
from polars import col

import fairframe as ff
from tests.rebalance.planted import table_with
from tests.rebalance.test_valid_rows import copies, new_rows, scrambler

pytestmark = pytest.mark.filterwarnings("ignore:The favorable share moves")

N = 1_000
TABLE, _ = table_with([], N, seed=0)
OUTSIDE = "free0 * free0 + free1 * free1 > 0.5"


@pytest.mark.parametrize("method", ["dbscan", "dbscan-strict", "adasyn", "duplicate", scrambler])
@pytest.mark.parametrize("rule", [OUTSIDE, pl.sql_expr(OUTSIDE)], ids=["sql", "polars"])
def test_every_new_row_meets_a_rule_that_real_rows_break(method, rule):
    n_broken = TABLE.filter(~pl.sql_expr(OUTSIDE)).height
    with pytest.warns(ff.FairframeWarning, match=f"broken by {n_broken} of the table's 1,000 rows"):
        new = new_rows(TABLE.lazy(), method=method, rules=[rule, "free2 < 99"])
    assert new.select(pl.sql_expr(OUTSIDE).all()).item()
    assert new.height == new_rows(TABLE).height
    assert method == "duplicate" or copies(new, TABLE) < 0.01


def test_rows_that_break_a_rule_may_fill_whole_blocks(tmp_path):
    options = {"rules": "free0 > 0", "block_rows": 20, "record": tmp_path / "record.json"}
    with pytest.warns(ff.FairframeWarning, match="broken by"):
        assert new_rows(TABLE.sort("free0"), **options)["free0"].min() > 0
    rules = json.loads(options["record"].read_text())["rules"]
    assert rules == [{"text": "free0 > 0", "rows_breaking": (TABLE["free0"] <= 0).sum()}]


@pytest.mark.filterwarnings("ignore:The rule")
def test_a_rule_may_use_a_selector():
    rule = pl.sum_horizontal(pl.selectors.float().abs()) > 2
    assert new_rows(TABLE, rules=rule).select(rule.all()).item()


def test_a_column_s_name_is_no_pattern_to_a_rule():
    assert new_rows(TABLE.rename({"free1": "^free.*$", "free2": ""}), rules="free0 < 99").height


def test_a_null_breaks_no_rule():
    table = TABLE.with_columns(pl.when(col("free0") > 0).then("free0"))
    assert new_rows(table, rules=col("free0") > 0)["free0"].has_nulls()


@pytest.mark.filterwarnings("ignore:The rule")
@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("free9 > 0", "reads 'free9'.*Closest match"),
        ("free0 >", "not an SQL condition"),
        ("free0 + 1", "true or false for each row"),
        (col("free0").max() > 0, "true or false for each row"),
        (col("sex").dt.year() > 0, "cannot be run"),
        (lambda row: True, "holds a function"),
        ("sex = 'a'", "No real row meets every rule.*'b'"),
        ("free2 IS NOT NULL", "No new row can meet"),
    ],
)
def test_a_faulty_rule_is_named(rule, message):
    with pytest.raises(ff.FairframeError, match=message):
        new_rows(TABLE, rules=[rule], ignore="free2")


@pytest.mark.parametrize("method", ["dbscan", "dbscan-strict", "fair-smote"])
@pytest.mark.filterwarnings("ignore:method='fair-smote'")
def test_a_carried_column_is_the_parent_s_and_has_no_say(method):
    table = TABLE.with_columns(note=pl.row_index().cast(pl.String))
    new = new_rows(table, carry=["note", "free2"], method=method, provenance=True, target="max")
    assert new["note", "free2"].equals(table["note", "free2"][new["parent_row"]])
    if method != "fair-smote":
        assert new["free0"].equals(
            new_rows(TABLE.drop("free2"), method=method, target="max")["free0"]
        )


KEYS = {
    "numbers": (pl.Series(range(N, 0, -1), dtype=pl.UInt16), 1_001),
    "floats": (pl.Series(np.arange(N) * 2.0), 1_999.0),
    "padded": (pl.Series([f"L-{n:05}" for n in range(N)]), "L-01000"),
    "words": (pl.Series(["synthetic-7", *(f"{n}x" for n in range(1, N))]), "synthetic-8"),
    "uuids": (
        pl.Series([str(uuid.UUID(int=(n + 1) << 100)) for n in range(N)]),
        "00000000-0000-4000-8000-000000000001",
    ),
    "bytes": (pl.Series([n.to_bytes(16) for n in range(N)]), bytes(14) + b"\x10\x00"),
}


@pytest.mark.parametrize("name", KEYS)
def test_a_key_is_fresh_and_in_the_table_s_own_form(name):
    keys, first = KEYS[name]
    table = TABLE.with_columns(id=keys)
    result = ff.rebalance(table.lazy(), "sex", "good", key="id", block_rows=100).collect()
    assert result["id"].dtype == keys.dtype
    assert result["id"].drop_nulls().n_unique() == result.height > N
    assert name == "bytes" or result["id"][N] == first


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (pl.Series(range(64_500, 64_500 + N), dtype=pl.UInt16), "wider type"),
        (pl.Series([2.0**60] * N), "wider type"),
        (pl.Series(range(N)).cast(pl.Date), "must be numbers, text or bytes"),
    ],
)
def test_a_key_that_cannot_count_on_is_refused(keys, message):
    with pytest.raises(ff.FairframeError, match=message):
        new_rows(TABLE.with_columns(id=keys), key="id")


def test_a_person_is_never_given_a_new_row():
    assert new_rows(TABLE.with_columns(who=pl.row_index() % 5), person="who")["who"].count() == 0


@pytest.mark.parametrize("method", ["dbscan", "smote", "borderline", "duplicate"])
def test_weighted_ratios_end_equal_and_a_row_has_its_parent_s_weight(method):
    table = TABLE.with_columns(w=(col("free0") + ((col("sex") == "a") & col("good"))).exp())
    result = ff.rebalance(table, "sex", "good", weight="w", method=method, provenance=True)
    shares = result.group_by("sex").agg((col("w") * col("good")).sum() / col("w").sum())["w"]
    assert shares.min() / shares.max() > 0.99
    new = result.filter("is_synthetic")
    assert new["w"].equals(table["w"][new["parent_row"]])


def test_the_rebalancer_takes_them_too():
    features = TABLE.drop("good").with_row_index("id").with_columns(w=2.0)
    sampler = ff.Rebalancer("sex", key="id", carry="free2", weight="w", rules="free0 < 99")
    rows, _ = sampler.fit_resample(features, TABLE["good"])
    assert rows["id"].to_list() == list(range(len(rows)))
    assert set(rows["free2"]) == set(features["free2"])
    assert len(rows) > N

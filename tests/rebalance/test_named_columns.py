"""`rules`, `carry`, `key`, `person` and `weight`."""

import json
import uuid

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


def uuids(numbers):
    return [uuid.UUID(int=n << 100, version=4) for n in numbers]


KEYS = {
    "signed": lambda numbers: pl.Series(numbers),
    "unsigned": lambda numbers: pl.Series(numbers, dtype=pl.UInt64),
    "hashed": lambda numbers: pl.Series(numbers).hash().reinterpret(signed=True),
    "floats": lambda numbers: pl.Series(numbers, dtype=pl.Float64),
    "decimals": lambda numbers: pl.Series(numbers).cast(pl.Decimal(38, 0)),
    "text": lambda numbers: pl.Series([f"L-{n:05}" for n in numbers]),
    "uuids": lambda numbers: pl.Series(map(str, uuids(numbers))),
    "bytes": lambda numbers: pl.Series([each.bytes for each in uuids(numbers)]),
    "objects": lambda numbers: pl.Series(uuids(numbers), dtype=pl.Object),
}


def keys_of(table, key="id", **options):
    return ff.rebalance(table, "sex", "good", key=key, block_rows=100, **options)


@pytest.mark.parametrize("kind", KEYS)
def test_a_key_clashes_with_no_key_of_any_night_and_a_rerun_repeats_it(kind):
    real = KEYS[kind](range(N))
    table, seen = TABLE.with_columns(id=real), set(real)
    other_values = table.head(900).with_columns(col("free0") + 1)
    for night, seed in [(table.head(900), 0), (table, 0), (table, 1), (other_values, 0)]:
        keys = keys_of(night, seed=seed)["id"]
        fresh = keys.to_list()[night.height :]
        assert keys.dtype == real.dtype
        assert len(set(fresh) - seen - {None}) == len(fresh) > 0
        seen |= set(fresh)
    assert keys_of(night.lazy()).collect()["id"].to_list() == keys.to_list()
    assert kind != "uuids" or uuid.UUID(fresh[0]).version == 8


@pytest.mark.parametrize("dtype", [pl.Int16, pl.UInt16, pl.Int32, pl.Float32, pl.Decimal(9, 2)])
def test_a_narrow_key_is_unique_in_its_table_and_warned_of(dtype):
    with pytest.warns(ff.FairframeWarning, match="'id' has too narrow a dtype"):
        keys = keys_of(TABLE.with_columns(id=pl.row_index().cast(dtype)))["id"]
    assert keys.drop_nulls().n_unique() == len(keys) > N


def test_of_several_key_columns_those_that_name_someone_are_fresh():
    row = pl.row_index().cast(pl.Int64)
    table = TABLE.with_columns(order_id=row // 4, line=row % 4, day=(row % 9).cast(pl.Date))
    result = keys_of(table, ["day", "order_id", "line"], provenance=True)
    new = result.filter("is_synthetic")
    assert result.select("order_id", "line").n_unique() == result.height
    assert new["order_id"].max() < 0
    assert new["day", "line"].equals(table["day", "line"][new["parent_row"]])


@pytest.mark.filterwarnings("ignore:The key")
@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (pl.Series(range(N), dtype=pl.UInt16) * 65 + 590, "wider type"),
        (pl.Series(range(N)).cast(pl.Date), "must be numbers, text or bytes"),
    ],
)
def test_a_key_without_room_is_refused(keys, message):
    with pytest.raises(ff.FairframeError, match=message):
        new_rows(TABLE.with_columns(id=keys), key="id", target=4)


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
    features = TABLE.drop("good").with_columns(id=pl.int_range(N), w=2.0)
    sampler = ff.Rebalancer("sex", key="id", carry="free2", weight="w", rules="free0 < 99")
    rows, _ = sampler.fit_resample(features, TABLE["good"])
    assert rows["id"].drop_nulls().n_unique() == len(rows)
    assert set(rows["free2"]) == set(features["free2"])
    assert len(rows) > N

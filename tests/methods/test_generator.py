import threading

import polars as pl
import pytest

import fairframe as ff

pytestmark = pytest.mark.filterwarnings("ignore:The favorable share moves")

TABLE = pl.DataFrame(
    {
        "email": [f"{n}@example.org" for n in range(12)],
        "age": [20, 22, 21, 23, 24, 19, 18, 20, 40, 50, 60, 70],
        "debts": [1, 4, 2, 2, 3, 1, 1, 2, 3, 1, 2, 2],
        "tags": [[n] for n in range(12)],
        "good": [1, 1, 0, 0, 0, 0, 0, 0, 1, 1, 0, 0],
    }
)


def grow(generator, **options):
    options |= {
        "bins": {"age": [25]},
        "ignore": "email",
        "method": generator,
        "target": 1,
        "keep": "tags",
    }
    return ff.rebalance(TABLE, "age", "good", **options)[len(TABLE) :]


def test_it_is_given_a_block_without_identifiers_on_the_caller_s_thread():
    calls = []

    def generator(rows, quota):
        calls.append((rows.to_dict(as_series=False), quota, threading.current_thread()))
        return rows[[0] * quota].to_pandas()

    new = grow(generator, provenance=True)
    block = TABLE.head(2).drop("email").to_dict(as_series=False)
    assert calls == [(block, 4, threading.current_thread())]
    assert new.rows() == [(None, 20, 1, [0], 1, True, None, None)] * 4


def test_its_rows_are_rounded_and_kept_in_their_subgroup():
    made = {"age": [21, 90, None, 22], "debts": [1.9, 2.2, None, 3.0], "good": 0, "email": "x"}
    new = grow(lambda rows, quota: pl.DataFrame(made))
    assert new["debts"].to_list() == [2, 2, None, 3]
    assert new["age"].is_between(20, 22).all(ignore_nulls=False)
    assert new["age"][0] == 21
    assert new.select("email", "tags", "good").unique().rows() == [(None, None, 1)]


def test_the_seed_reaches_it():
    def generator(rows, quota, seed):
        return pl.DataFrame({"debts": [seed] * quota})

    assert grow(generator)["debts"][0] == grow(generator)["debts"][0]
    assert grow(generator)["debts"][0] != grow(generator, seed=1)["debts"][0]


@pytest.mark.parametrize(
    ("generator", "message"),
    [
        (lambda rows: rows, r"must take \(rows, quota\)"),
        (lambda rows, quota: rows, "asked for 4 rows and gave 2"),
        (lambda rows, quota: None, "must give back a table"),
        (lambda rows, quota: pl.DataFrame({"age": [20] * quota}), "lack 'debts'"),
        (lambda rows, quota: pl.DataFrame({"debts": ["many"] * quota}), "'debts' does not fit"),
    ],
)
def test_a_faulty_generator_is_named(generator, message):
    with pytest.raises(ff.FairframeError, match=message):
        grow(generator)

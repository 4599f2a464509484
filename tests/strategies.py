"""Hypothesis tables: a few groups, a 0/1 label, and features of every dtype, with nulls."""

from datetime import date, datetime, timedelta
from decimal import Decimal

import polars as pl
from hypothesis import strategies as st

_MOMENTS = st.datetimes(datetime(1700, 1, 1), datetime(2200, 1, 1))
_WORDS = st.sampled_from(["red", "green", "blue", "Red ", ""])


def _decimals(precision, scale):
    digits = st.integers(1 - 10**precision, 10**precision - 1)
    return digits.map(lambda n: Decimal(f"{n}e-{scale}"))


NUMBERS = [
    (pl.Float64, st.floats()),
    (pl.Float64, st.integers(-5, 5).map(float)),
    (pl.Float32, st.floats(width=32)),
    (pl.Float16, st.floats(width=16)),
    (pl.Int8, st.integers(-128, 127)),
    (pl.UInt8, st.integers(0, 3)),
    (pl.Int64, st.integers(-(2**63), 2**63 - 1)),
    (pl.Int64, st.sampled_from([0, 2**62, 2**62 + 1, 2**62 + 5])),
    (pl.UInt64, st.integers(0, 2**64 - 1)),
    (pl.Int128, st.integers(-(2**127), 2**127 - 1)),
    (pl.UInt128, st.integers(0, 2**128 - 1)),
    (pl.Decimal(6, 2), _decimals(6, 2)),
    (pl.Decimal(38, 20), _decimals(38, 20)),
    (pl.Date, st.dates(date(1900, 1, 1), date(2100, 1, 1))),
    (pl.Datetime("ns"), _MOMENTS),
    (pl.Datetime("us", "UTC"), _MOMENTS),
    (pl.Duration("us"), st.timedeltas(timedelta(days=-999), timedelta(days=999))),
    (pl.Time, st.times()),
]
CATEGORIES = [
    (pl.String, _WORDS),
    (pl.Categorical, _WORDS),
    (pl.Enum(["low", "mid", "high"]), st.sampled_from(["low", "mid", "high"])),
    (pl.Boolean, st.booleans()),
]
OTHERS = [
    (pl.List(pl.Int64), st.lists(st.integers(0, 9), max_size=2)),
    (pl.Array(pl.Int8, 2), st.tuples(st.integers(0, 9), st.integers(0, 9))),
    (pl.Struct({"x": pl.Int64}), st.fixed_dictionaries({"x": st.integers(0, 9)})),
    (pl.Binary, st.binary(max_size=2)),
    (pl.Null, st.none()),
]


@st.composite
def tables(draw, kinds=(*NUMBERS, *CATEGORIES, *OTHERS)):
    """Columns `group`, `label`, and features named f0, f1 and so on. Group "a" has both labels."""
    extra = st.tuples(st.sampled_from(["a", "b", "b", "c", None]), st.sampled_from([0, 1, 1, None]))
    keys = [("a", 0), ("a", 1), ("b", 0)] * 2 + draw(st.lists(extra, min_size=4, max_size=24))
    columns = pl.DataFrame(keys, ["group", "label"], orient="row").get_columns()
    for number, (dtype, values) in enumerate(draw(st.lists(st.sampled_from(kinds), max_size=4))):
        values = values | st.none() if draw(st.booleans()) else values
        cells = draw(st.lists(values, min_size=len(keys), max_size=len(keys)))
        columns.append(pl.Series(f"f{number}", cells, dtype=dtype))
    return pl.DataFrame(columns)

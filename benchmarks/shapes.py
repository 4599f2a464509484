"""Tables of awkward shapes. Each has `race`, `sex` and `approved`, then its own features."""

import numpy as np
import polars as pl

from benchmarks.synthetic import people

KEYS = ["race", "sex", "approved"]


def _floats(n, width):
    """Columns that share three hidden factors, as measurements of one person do."""
    random = np.random.default_rng(1)
    values = random.normal(size=(n, 3)) @ random.normal(size=(3, width))
    return pl.DataFrame(values + random.normal(size=(n, width)))


def _as_text(numbers):
    return pl.DataFrame({c.name: "level " + c.round().cast(int).cast(str) for c in numbers})


def wide(n):
    numbers = _floats(n, 297)
    return people(n).select(KEYS).hstack(numbers[:, :150]).hstack(_as_text(numbers[:, 150:]))


def many_groups(n):
    return people(n).with_columns(race=(pl.row_index() % 1000).cast(pl.String))


def all_text(n):
    return people(n).select(KEYS).hstack(_as_text(_floats(n, 20)))


def all_floats(n):
    return people(n).select(KEYS).hstack(_floats(n, 20))


def half_nulls(n):
    table, random = people(n), np.random.default_rng(2)
    return table.with_columns(
        pl.when(pl.Series(random.random(n) < 0.5)).then(name)
        for name in table.columns
        if name not in KEYS
    )


def sparse(n, width):
    random = np.random.default_rng(3)
    values = random.random((n, width)) * (random.random((n, width)) < 0.02)
    return people(n).select(KEYS).hstack(pl.DataFrame(values))


def duplicates(n):
    return people(1000).sample(n, with_replacement=True, seed=0)


SHAPES = {
    "200 rows": (people, 200),
    "5M rows": (people, 5_000_000),
    "300 columns": (wide, 50_000),
    "2,000 groups": (many_groups, 200_000),
    "all text": (all_text, 200_000),
    "all floats": (all_floats, 200_000),
    "half nulls": (half_nulls, 200_000),
    "duplicates": (duplicates, 200_000),
}

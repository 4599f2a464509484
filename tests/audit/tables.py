"""Tables for the audit's tests."""

import numpy as np
import polars as pl
from hypothesis import strategies as st


def with_counts(**groups):
    """A table from each group's (favorable rows, rows)."""
    rows = [(name, int(i < k)) for name, (k, n) in groups.items() for i in range(n)]
    return pl.DataFrame(rows, ["g", "y"], orient="row")


def random_table(n, seed=0):
    """Two sensitive columns, a label, and a model's score and prediction, with weights."""
    random = np.random.default_rng(seed)
    a, b = random.integers(0, 3, n), random.integers(0, 2, n)
    score = random.beta(2 + a, 3)
    return pl.DataFrame(
        {
            "a": np.array(["x", "y", "z"])[a],
            "b": b,
            "y": (random.random(n) < score).astype(int),
            "p": (score + random.normal(0, 0.2, n) > 0.5).astype(int),
            "s": score,
            "w": random.uniform(0.2, 3, n),
        }
    )


@st.composite
def decisions(draw):
    """Small tables with ties and, unless `complete` is applied, groups that lack an outcome."""
    row = st.tuples(
        st.sampled_from("xyz"),
        st.integers(0, 1),
        st.integers(0, 1),
        st.integers(0, 1),
        st.integers(0, 20).map(lambda step: step / 20 * 0.99),
        st.sampled_from([0.25, 1.0, 1.3, 7.0]),
    )
    return pl.DataFrame(draw(st.lists(row, min_size=1, max_size=60)), list("abypsw"), orient="row")


def complete(table):
    """Adds a row of each kind to every group, since the peers call an undefined rate 0."""
    kinds = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0, 1, 0, 1], "s": 0.5, "w": 1.0})
    groups = pl.DataFrame({"a": list("xxyyzz"), "b": [0, 1] * 3})
    return pl.concat([table, groups.join(kinds, how="cross")])


def counts(**groups):
    """The same as `with_counts`, as a table for `count="n"`."""
    rows = [(g, y, k if y else n - k) for g, (k, n) in groups.items() for y in (1, 0)]
    return pl.DataFrame(rows, ["g", "y", "n"], orient="row")


def stratified(**groups):
    """A table for `count="n"` from each group's (favorable rows, rows) in strata A, B and so on."""
    return pl.concat(
        counts(**dict(zip(groups, sizes, strict=True))).with_columns(dept=pl.lit(dept))
        for dept, *sizes in zip("ABCDEFGH", *groups.values(), strict=False)
    )


# Graduate admissions in 1973, from Bickel, Hammel and O'Connell (1975).
BERKELEY = stratified(
    men=[(512, 825), (353, 560), (120, 325), (138, 417), (53, 191), (22, 373)],
    women=[(89, 108), (17, 25), (202, 593), (131, 375), (94, 393), (24, 341)],
)

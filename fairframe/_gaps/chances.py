"""Each group's mean, where a row's group is known only as probabilities (Elzayn et al. 2023).

The mean is what a least-squares fit of the outcome on the probabilities gives for a row that is
certainly in the group.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from fairframe._errors import FairframeError, listing
from fairframe._gaps.design import ONE, OUTCOME, Design, Floats, Rows
from fairframe._gaps.fits import LeastSquares, Moments, Reader
from fairframe._gaps.places import Places
from fairframe._gaps.subject import Question
from fairframe._groups.tally import as_score
from fairframe._tables.base import AnyTable

_ROUNDING = 0.02  # Probabilities that were rounded to two decimals may miss 1 by this much.


def count_chances(table: AnyTable, subject: Question) -> pl.DataFrame:
    """By the keys: each group's expected rows with and without an outcome, once all are checked."""
    keys, weights = subject.keys(table), subject.weights(table)
    by = [key.meta.output_name() for key in keys]
    given = {f"p{i}": as_score(table.column(c)) for i, c in enumerate(subject.chances.values())}
    p, y, w = pl.col(given), pl.col("y"), pl.col("weight")
    has_none = pl.all_horizontal(p.is_null())
    is_whole = pl.all_horizontal(p.fill_null(0).is_between(0, 1)) & (
        (pl.sum_horizontal(p) - 1).abs() <= _ROUNDING + 1e-6
    )
    sums = {
        "_ff_n": pl.len().cast(pl.Int64),
        "_ff_w2": (w * w).sum(),
        "n_faulty": (~is_whole & ~has_none).cast(pl.Int64).sum(),
        "n_unplaced": has_none.cast(pl.Int64).sum(),
        "n_infinite": y.is_infinite().cast(pl.Int64).sum(),
        "n_not_binary": ((y != 0) & (y != 1)).cast(pl.Int64).sum(),
    }
    counted = [
        (p * y.is_not_null()).sum().name.prefix("n_"),
        (p * y.is_null()).sum().name.prefix("n_missing_"),
    ]
    columns = [
        *keys,
        subject.amount(table).alias("y"),
        *(c.alias(name) for name, c in given.items()),
    ]
    cells = table.tally(
        [*columns, (pl.lit(1.0) if weights is None else weights).alias("weight")],
        lambda rows: (
            rows.filter(w != 0).group_by(by).agg(*counted, **sums).collect(engine="streaming")
        ),
    )
    if n_faulty := cells["n_faulty"].sum():
        raise FairframeError(
            f"In {n_faulty:,} of {cells['_ff_n'].sum():,} rows, "
            f"{listing(subject.chances.values())} are not probabilities from 0 to 1 that add up to "
            "1. Name a column for every group, with one for everyone else if need be, and divide "
            "percentages by 100."
        )
    if cells["n_infinite"].sum():
        raise FairframeError(f"{subject.noun} has infinite values. Use null for an unknown amount.")
    return cells


def compare_chances(
    table: AnyTable, places: Places, cells: pl.DataFrame
) -> dict[str, pl.DataFrame]:
    """`Places.views_compared`, plus `weighted_mean`. The table is read twice for each view."""
    subject = places.subject
    keys, names = subject.keys(table), list(subject.chances)
    by = [key.meta.output_name() for key in keys]
    numbers = dict(places.groups.cells.select("key0", "group").rows())
    cells = cells.join(places.numbers, by, nulls_equal=True)
    counts = pl.concat(
        cells.select(
            "^in_.*$",
            group=pl.lit(numbers[name], pl.Int64),
            n=f"n_p{i}",
            n_missing=f"n_missing_p{i}",
        )
        for i, name in enumerate(names)
    )
    given = [
        as_score(table.column(subject.chances[name]))
        for name in sorted(names, key=numbers.__getitem__)
    ]
    total = pl.sum_horizontal(given)
    outcome = pl.when(total > 0).then(subject.amount(table)).alias("y")
    shares = [(p.fill_null(0) / total).alias(f"x{i}") for i, p in enumerate(given)]
    terms = [pl.repeat(1.0, pl.len()), pl.col("y"), *(pl.col(f"x{i}") for i in range(len(given)))]
    design = Design([outcome, *shares], terms, [], [], np.arange(len(terms)))
    reader = Reader(table, keys, subject.weights(table), places.numbers, design)
    amounts = {
        view: _amounts(replace(reader, groups=places.numbers.select(*by, group=f"in_{view}")))
        for view in places.views
    }
    on = ["part", "group"]
    return {
        view: rows.join(
            amounts[view].select("weighted_mean", part="_ff_part", group="_ff_group"),
            on,
            how="left",
            maintain_order="left",
        )
        for view, rows in places.views_compared(amounts, counts).items()
    }


def _amounts(reader: Reader) -> pl.DataFrame:
    """The rows of `_fair_amounts`. The reader's groups are the parts, and its terms the chances."""
    n_parts, n_terms = reader.groups["group"].n_unique(), len(reader.design.owners)
    moments, _ = Moments.read(reader, n_parts)
    terms = np.arange(OUTCOME + 1, n_terms)
    means, residuals, levers, spare = map(
        np.array, zip(*(_fit(moments, part, terms) for part in range(n_parts)), strict=True)
    )
    shape = (n_parts, len(terms), len(terms))

    def add(sums: Floats, rows: Rows) -> None:
        part = rows.group
        pulls = moments.per_weight[part] + moments.centred(rows, levers[part])
        moved = pulls * moments.centred(rows, residuals[part]) * rows.weights
        sums.reshape(shape)[part] += moved @ moved.T

    spare = np.where(spare > 0, spare, np.nan)
    covariances = reader.add_up(int(np.prod(shape)), add).reshape(shape)
    covariances *= (moments.n / spare)[:, None, None]
    sizes = moments.n[:, None] * moments.means[:, terms]
    spread = np.array([moments.scatter(part)[OUTCOME, OUTCOME] for part in range(n_parts)])
    deviations = np.sqrt(spread * moments.per_weight * moments.n / np.maximum(moments.n - 1, 1))
    totals = moments.products[:, ONE, terms]
    part, group = np.indices(means.shape).reshape(2, -1)
    amounts = pl.DataFrame(
        {
            "_ff_part": part,
            "_ff_group": group,
            "n": sizes.ravel(),
            "mean": means.ravel(),
            "variance": covariances[part, group, group],
            "covariances": np.nan_to_num(covariances[part, group]).tolist(),
            "freedom": np.minimum(np.maximum(sizes.ravel() - 1, 1), spare[part]),
            "deviation": deviations[part],
            "weighted_mean": (
                moments.products[:, OUTCOME, terms] / np.where(totals > 0, totals, np.nan)
            ).ravel(),
        }
    )
    none = pl.lit(None, pl.Float64)
    amounts = amounts.with_columns(pl.when(pl.col("mean").is_not_nan()).then("variance"))
    return amounts.fill_nan(None).with_columns(median=none, median_low=none, median_high=none)


def _fit(moments: Moments, part: int, terms: np.ndarray) -> tuple[Floats, Floats, Floats, float]:
    """One part's means, its residual, each mean's lever, and the rows to spare."""
    centre, scatter = moments.means[part], moments.scatter(part)
    solver, unit = LeastSquares.of(scatter, terms), np.eye(len(centre))
    residual = solver.refit(unit[OUTCOME])
    certain = np.zeros((len(terms), len(centre)))  # A sure member of each group, less the mean row.
    certain[:, terms] = np.eye(len(terms)) - centre[terms]
    levers = solver.solve(certain.T).T
    # Probabilities that never vary, or only together, say nothing of their groups.
    is_told = np.abs(levers @ scatter - certain)[:, terms].max(axis=1) < 1e-6
    means = np.where(is_told, centre[OUTCOME] - certain @ residual, np.nan)
    return means, residual[None], levers, moments.n[part] - 1 - solver.rank

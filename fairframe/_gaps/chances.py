"""Each group's mean, where a row's group is known only as probabilities.

`_verdicts/chances.py` has the estimator. One fit is made for each part, and in it for each group
of any ordinary sensitive columns. A second read gives the robust errors (HC1).
"""

import numpy as np
import polars as pl

from fairframe._gaps.amounts import CELL
from fairframe._gaps.question import Reader
from fairframe._verdicts.chances import Chances, invert

_PLACED = "_ff_placed"


def count_chances(reader: Reader, amount: pl.Expr, chances: Chances) -> pl.DataFrame:
    """Sums by the keys, and by whether a row has probabilities. Faulty ones are refused.

    Each cell is there once for every group, with its expected `n` and `n_missing`.
    """
    by, p, y = [*reader.keys, _PLACED], pl.col(reader.chances), pl.col("y")
    w = pl.col("weight") * y.is_not_null()

    def count(rows: pl.LazyFrame) -> pl.DataFrame:
        cells = rows.group_by(by).agg(
            (p * y.is_not_null()).sum().name.prefix("n_"),
            (p * y.is_null()).sum().name.prefix("missing_"),
            (p * w * y).sum().name.prefix("sum_"),
            **chances.products("pp", w),
            _ff_n=pl.len().cast(pl.Int64),
            _ff_w2=(pl.col("weight") ** 2).sum(),
            size=(w * y.abs()).sum(),
            top_highest=(w * y.abs()).max(),
            not_binary=((y != 0) & (y != 1)).cast(pl.Int64).sum(),
        )
        return cells.collect(engine="streaming")

    cells = reader.tally(amount, count, beside=[*reader.chances, _PLACED])
    chances.require_whole(cells)
    cells = cells.with_columns(pl.col("_ff_n", "size") / len(chances.columns))
    return pl.concat(
        cells.with_columns(pl.lit(name).alias(reader.guessed), n=f"n_{p}", n_missing=f"missing_{p}")
        for name, p in zip(chances.columns, reader.chances, strict=True)
    )


def fit_chances(
    reader: Reader, amount: pl.Expr, numbers: pl.DataFrame, cells: pl.DataFrame, chances: Chances
) -> pl.DataFrame:
    """What `Amounts.summary` gives, with a `weighted_mean` and no medians."""
    by, order = [*reader.keys, _PLACED], {name: at for at, name in enumerate(chances.columns)}
    numbers = numbers.with_columns(pl.lit(True).alias(_PLACED)).with_columns(
        place=pl.col(reader.guessed).replace_strict(order),
        fit=pl.struct("_ff_part", pl.min("group").over(by)).rank("dense").cast(pl.Int64) - 1,
    )
    fits = numbers.select(*by, "fit").unique()
    cells = cells.unique(by).drop(reader.guessed).with_columns(pl.col("size") * len(order))
    by_fit = fits.join(cells, by, "left", nulls_equal=True).drop(by).group_by("fit")
    sums = by_fit.agg(pl.exclude("top_highest").sum(), pl.max("top_highest")).sort("fit")

    products, totals = chances.matrices(sums, "pp"), sums.select("^sum_p.*$").to_numpy()
    inverse, is_told = invert(products)
    means, masses = np.einsum("fgh,fh->fg", inverse, totals), products.sum(axis=2)
    sizes = sums.select("^n_p.*$").to_numpy()
    with np.errstate(all="ignore"):  # A fit may have no rows, or none to spare.
        n, mass = sizes.sum(axis=1), masses.sum(axis=1)
        centres = totals.sum(axis=1) / mass
        noise = _residuals(reader, amount, chances, fits, np.column_stack([means, centres]))
        spare = (n - np.einsum("fgh,fhg->f", inverse, products)).round()
        covariances = inverse @ chances.matrices(noise, "rr") @ inverse
        covariances *= np.where(spare > 0, chances.rows_each * n / spare, np.nan)[:, None, None]
        rows = numbers.select(*CELL, "fit", "place").unique(CELL)
        f, g = rows["fit"].to_numpy(), rows["place"].to_numpy()
        mean = np.where(is_told, means, np.nan)[f, g]
        figures = {
            "n": sizes[f, g],
            "mean": mean,
            "magnitude": np.abs(mean * (sums["size"].to_numpy() / totals.sum(axis=1))[f]),
            "variance": np.where(is_told[f, g], covariances[f, g, g], np.nan),
            "freedom": np.minimum(np.maximum(sizes[f, g] - 1, 1), spare[f]),
            "deviation": np.sqrt(noise["spread"].to_numpy() / mass * n / (n - 1))[f],
            "weighted_mean": (totals / masses)[f, g],
            "_ff_top": sums["top_highest"].to_numpy()[f] / masses[f, g],
            "_ff_pull": noise["pull_highest"].to_numpy()[f] / masses[f, g],
        }
    return rows.with_columns(**figures).with_columns(
        pl.when(pl.col(figures).is_finite()).then(pl.col(figures)).name.keep(),
        **dict.fromkeys(["median", "median_low", "median_high"], pl.lit(None, pl.Float64)),
        covariances=pl.Series(np.nan_to_num(covariances[f, g]).tolist()),
        place=pl.col("place") + 1,  # DuckDB counts from 1.
        own_deviation="deviation",
        has_fractions=True,
        n_people=pl.col("n") / chances.rows_each,
        _ff_rows_each=float(chances.rows_each),
    )


def _residuals(
    reader: Reader, amount: pl.Expr, chances: Chances, fits: pl.DataFrame, means: np.ndarray
) -> pl.DataFrame:
    """One row per fit. `means` has each fit's means of the groups, and then that of everyone."""
    names, y, w = reader.chances, pl.col("y"), pl.col("weight")
    fitted = pl.DataFrame(means, [*(f"mean_{p}" for p in names), "centre"], orient="row")
    known, by = fits.hstack(fitted[fits["fit"]]), [*reader.keys, _PLACED]
    miss = w * (y - pl.sum_horizontal(pl.col(p) * pl.col(f"mean_{p}") for p in names))

    def count(rows: pl.LazyFrame) -> pl.DataFrame:
        rows = rows.join(known.lazy(), by, nulls_equal=True)
        sums = (rows.with_columns(miss=miss).group_by("fit")).agg(
            **chances.products("rr", pl.col("miss") ** 2),
            spread=(w * (y - pl.col("centre")) ** 2).sum(),
            pull_highest=pl.col("miss").abs().max(),
        )
        return sums.collect(engine="streaming")

    sums = reader.tally(amount, count, beside=[*names, _PLACED], by=["fit"])
    return fits.select("fit").unique().join(sums, "fit", "left").sort("fit").fill_null(0)

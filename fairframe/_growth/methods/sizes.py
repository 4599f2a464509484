"""Plans for the methods that do more than add rows up to the target. See sql/methods.sql."""

import numpy as np
import polars as pl

from fairframe._errors import warn
from fairframe._groups.census import Census
from fairframe._groups.sql import query

_LEAST_ROWS = 30
_NOTABLE_RATIO = 0.9


def warn_of_gap(method: str, census: Census, sizes: np.ndarray) -> None:
    """For a method that does not promise equal shares. `sizes` are the result's, by subgroup."""
    counts = sizes.reshape(-1, 2)
    groups = np.flatnonzero((counts.sum(axis=1) >= _LEAST_ROWS) & ~np.asarray(census.is_unknown))
    shares = counts[groups, 1] / counts[groups].sum(axis=1)
    if len(groups) and shares.min() < _NOTABLE_RATIO * shares.max():
        low, high = census.names(pl.Series(groups[[shares.argmin(), shares.argmax()]]))
        warn(
            f"method={method!r} leaves a gap in the table: the favorable share is "
            f"{shares.min():.1%} for {low} and {shares.max():.1%} for {high}. "
            "The default method closes it."
        )


def shrunk(plan: pl.DataFrame, census: Census) -> pl.DataFrame:
    return query("FROM _fair_shrunk('plan')", plan=plan)


def independent(plan: pl.DataFrame, census: Census) -> pl.DataFrame:
    return query("FROM _fair_independent('plan')", plan=plan)


def relabeled(plan: pl.DataFrame, census: Census) -> pl.DataFrame:
    return query("FROM _fair_relabeled('plan')", plan=plan)


def largest(plan: pl.DataFrame, census: Census) -> pl.DataFrame:
    return query("FROM _fair_largest('plan')", plan=plan)

"""The methods that only copy or drop rows, and their plans. See also sql/methods.sql."""

from collections.abc import Callable
from itertools import combinations

import numpy as np
import polars as pl

from fairframe._errors import FairframeError, warn
from fairframe._groups.census import Census
from fairframe._groups.sql import query
from fairframe._growth.block import Block, Draft
from fairframe._growth.picks import PlannedTable, RowPicks

_LEAST_ROWS = 30  # A smaller group's share is too unsteady to warn of.
_NOTABLE_RATIO = 0.9  # Of the lowest share to the highest: halfway to the four-fifths rule.
_SMALL_REGION, _TOLERANCE_TENTHS = 30, 3  # As Lin et al. have them.
_MOST_ATTRIBUTES = 10  # Each one doubles the number of subsets.

_P, _U = pl.col("p"), pl.col("u")


def copy(block: Block, random: np.random.Generator) -> Draft:
    """Rows that a method has drawn itself are copied whatever they weigh."""
    parents = block.parents(random)
    return Draft.of_copies(
        block, block.weighed(parents, random) if block.draws is None else parents
    )


def drop_at_random(table: PlannedTable) -> RowPicks:
    return RowPicks(dropped=table.pick(table.by_subgroup("drop")) > 0)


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


def in_sql(macro: str) -> Callable[[pl.DataFrame, Census], pl.DataFrame]:
    return lambda plan, _: query(f"FROM {macro}('plan')", plan=plan)


def remedy(plan: pl.DataFrame, census: Census) -> pl.DataFrame:
    """Lin et al. (2024): copies for each region whose ratio strays from its neighbours'."""
    attributes = census.groups.aliases
    if len(attributes) > _MOST_ATTRIBUTES:
        raise FairframeError(
            f'method="remedy" visits every subset of the sensitive columns, so it takes at most '
            f"{_MOST_ATTRIBUTES} of them, not {len(attributes)}. Name fewer, or use another method."
        )
    u, p = (plan["n"].gather_every(2, side).cast(pl.Float64) for side in (0, 1))
    counts = census.encoded[plan["_ff_group"].gather_every(2)].with_columns(u=u, p=p)
    for size in range(len(attributes), 0, -1):
        for subset in combinations(attributes, size):
            counts = _repair(counts, subset)
    sizes = pl.Series(counts.select("u", "p").to_numpy().ravel())
    by_subgroup = (
        census.subgroups["n"].clone().scatter(2 * plan["_ff_group"] + plan["class"], sizes)
    )
    warn_of_gap("remedy", census, by_subgroup.to_numpy())
    added = sizes.cast(pl.Int64) - plan["n"]
    return plan.with_columns(aim=sizes, add=added, is_reference=False, note=pl.lit(None, pl.String))


def _repair(counts: pl.DataFrame, subset: tuple[str, ...]) -> pl.DataFrame:
    """A region is the groups that agree on `subset`. Its neighbours differ in one of those."""

    def around(count: pl.Expr) -> pl.Expr:
        lines = ([name for name in subset if name != free] for free in subset)
        totals = [count.sum().over(line) if line else count.sum() for line in lines]
        return pl.sum_horizontal(total - count.sum().over(subset) for total in totals)

    def grown(count: pl.Expr, in_region: pl.Expr, wanted: pl.Expr) -> pl.Expr:
        """The region's copies, shared among its groups in proportion to their rows."""
        copies, running = (wanted - in_region).round(), count.cum_sum().over(subset)
        share = (running / in_region * copies).floor() - (
            (running - count) / in_region * copies
        ).floor()
        is_possible = (in_region > 0) & copies.is_finite() & (copies > 0)
        return count + pl.when(is_biased & is_possible).then(share).otherwise(0)

    p, u, near_p, near_u = map(pl.col, ("region_p", "region_u", "near_p", "near_u"))
    # |p / u - near_p / near_u| > 0.3, in whole numbers.
    strays = 10 * (p * near_u - near_p * u).abs() > _TOLERANCE_TENTHS * u * near_u
    is_biased = (p + u > _SMALL_REGION) & (near_u > 0) & strays
    return counts.with_columns(
        region_p=_P.sum().over(subset),
        region_u=_U.sum().over(subset),
        near_p=around(_P),
        near_u=around(_U),
    ).with_columns(p=grown(_P, p, u * near_p / near_u), u=grown(_U, u, p * near_u / near_p))

"""People who were refused, though those most like them in the reference group were not.

This is situation testing (Luong, Ruggieri and Turini 2011). It lists by the reference group's share
alone: the gap to a person's own group is mostly noise when only some labels are biased.
"""

from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairframe._audit.alike import Alike
from fairframe._audit.counts import Counts
from fairframe._audit.features import RealRows
from fairframe._errors import FairframeError
from fairframe._options import Names, require_share
from fairframe._tables.table import Table
from fairframe._verdicts.breakdown import is_synthetic

_NEIGHBORS = 16
_BANDS = 64
_PRIOR_ROWS = 20  # Pulls the rate of a rare category towards everyone's.
_LEAST_WEIGHT = 0.05  # A number that tells nothing alone may still matter together with another.


def look_alikes(
    table: Table, counts: Counts, at_least: float, ignore: Names, seed: int
) -> pl.DataFrame:
    require_share("at_least", at_least)
    frame = table.rows.collect()  # One read serves every step: a second might change the order.
    table = replace(table, rows=frame.lazy())
    people = RealRows.of(table, counts, ignore, seed)
    real = frame.select(pl.int_range(pl.len()).filter(~is_synthetic(table))).to_series()
    people = replace(people, rows=people.rows.with_columns(row=real))
    alike = Alike.of(people, seed, "_ff_group", "row")
    selected, groups, places = (alike.rows[c].to_numpy() for c in ("selected", "_ff_group", "row"))

    known = counts.groups.filter(~pl.col("is_unknown"))
    in_reference = np.isin(groups, counts.groups.filter("is_reference")["group"])
    if in_reference.sum() <= _NEIGHBORS:
        raise FairframeError(
            f"look_alikes needs a reference group of more than {_NEIGHBORS} people. "
            "Use fewer sensitive columns, or name a larger group with reference=."
        )
    for place, column in enumerate(alike.points):
        column[:] = _weighed(column, place < len(people.numbers), in_reference, selected)
    refused = np.flatnonzero(np.isin(groups, known["group"]) & ~in_reference & ~selected)
    near = alike.nearest(refused, _NEIGHBORS, among=in_reference)
    shares = selected[near.rows].mean(axis=1)
    is_listed = shares >= at_least
    listed, own_shares = refused[is_listed], np.full(int(is_listed.sum()), np.nan)
    for group in np.unique(groups[listed]):
        is_asked = groups[listed] == group
        own = alike.nearest(listed[is_asked], _NEIGHBORS, among=groups == group).rows
        own_shares[is_asked] = selected[own].mean(axis=1) if own.size else np.nan
    found = {
        "row": places[listed],
        "reference_share": shares[is_listed],
        "own_share": pl.Series(own_shares).fill_nan(None),
        "distance": near.distances[is_listed].mean(axis=1, dtype=float),
        "reference_rows": pl.Series(places[near.rows[is_listed]]).cast(pl.List(pl.Int64)),
    }
    ranked = pl.DataFrame(found).sort(-pl.col("reference_share"), "distance", "row")
    return ranked.rename(table.spare_name).hstack(frame[ranked["row"]])


def _weighed(
    column: NDArray[np.float32],
    is_number: bool,
    in_reference: NDArray[np.bool_],
    selected: NDArray[np.bool_],
) -> NDArray[np.float64]:
    """A column on the scale of what it tells about the reference group's outcomes.

    Otherwise a few columns that tell nothing would decide who is alike. A category becomes its
    favorable rate. A number becomes its rank, stretched to the spread of its bands' rates.
    """
    levels = column.astype(np.intp)
    if is_number:
        levels = np.unique(np.quantile(column, np.linspace(0, 1, _BANDS + 1))).searchsorted(column)
    n, overall = np.bincount(levels, in_reference), selected[in_reference].mean()
    rates = (np.bincount(levels, in_reference & selected) + _PRIOR_ROWS * overall) / (
        n + _PRIOR_ROWS
    )
    if not is_number:
        return rates[levels]
    by_chance = overall * (1 - overall) * len(n) / n.sum()
    variance = max(np.average((rates - overall) ** 2, weights=n) - by_chance, 0)
    ranks = (n.cumsum() - n / 2) / n.sum()  # Their variance is a twelfth.
    return ranks[levels] * (np.sqrt(12 * variance) + _LEAST_WEIGHT)

"""Splits rows into parts that keep each stratum's share, and each person's rows together."""

from numbers import Real

import numpy as np
import polars as pl
import pyarrow as pa

from fairframe._columns.amounts import Flags, Hashes, Numbers, as_floats, mixed
from fairframe._columns.people import People
from fairframe._columns.sample import objects_as_text
from fairframe._errors import FairframeError, require
from fairframe._groups.census import Census
from fairframe._groups.spec import Spec
from fairframe._tables.table import Table, open_table

# How far a stratum may miss its share, before people change sides for its sake. With less, more
# of them do so whenever the table grows.
_TOLERANCE = 0.02
_MOST_REFUSALS = 200  # Then the people of a stratum are too large to even it out.


def require_test_size(test_size: float) -> None:
    require(isinstance(test_size, Real) and 0 < test_size < 1, "test_size", test_size, "in (0, 1)")


def draw_test_rows(table: Table, spec: Spec, test_size: float, seed: int) -> pl.Series:
    """Of a table that is in memory. The draw depends on what rows hold, and not on their order."""
    census, rows = Census.count(table, spec), table.rows.collect()
    outcome = "outcome" if spec.outcome.favorable is None else "favorable"
    stratum = pl.struct("group", outcome).rank("dense").cast(pl.Int64) - 1
    strata = census.by_row(table, stratum.alias("stratum")).collect().to_series().to_numpy()
    found = People.find(table, spec.groups, spec.roles, (spec.outcome.name,))
    people, hashes = found.numbers(rows), np.zeros(rows.height, dtype=np.uint64)
    keys = rows.select(found.key(open_table(rows))).to_series()
    if found.column is None and found.shared:
        keys = rows.get_column(found.shared[0])
    if keys.null_count():
        for column in rows:
            hashes = mixed(hashes + _lasting_hashes(column.alias("")))
        hashes = mixed(hashes + _occurrences(hashes))  # Or equal rows would all go one way.
    if keys.count():
        hashes = np.where(keys.is_null().to_numpy(), hashes, _lasting_hashes(keys.alias("")))
    chances = _chances(hashes, seed)
    if people is None:
        return pl.Series(_hold_out_rows(strata, chances, test_size))
    is_test = _hold_out_people(strata, people, chances, hashes, test_size)
    if is_test.all() == is_test.any():
        raise FairframeError(
            "The table has too few people to give each part some. Name a column with more values "
            "as person, or pass person=False to split by row."
        )
    return pl.Series(is_test)


def hold_out(strata: Numbers, people: Numbers | None, share: float, seed: int) -> Flags:
    """Choose about `share` of each stratum's rows. Strata and people are numbers from 0."""
    if people is None:
        return _hold_out_rows(strata, np.random.default_rng(seed).random(len(strata)), share)
    hashes = people.astype(np.uint64)
    return _hold_out_people(strata, people, _chances(hashes, seed), hashes, share)


def deal_folds(strata: Numbers, people: Numbers | None, n_folds: int, seed: int) -> Numbers:
    """Each row's fold, from 0."""
    folds = np.zeros(len(strata), dtype=np.int64)
    for fold in range(n_folds - 1, 0, -1):
        left = np.flatnonzero(folds == 0)
        theirs = None if people is None else people[left]
        folds[left[hold_out(strata[left], theirs, 1 / (fold + 1), seed + fold)]] = fold
    return folds


def _chances(hashes: Hashes, seed: int) -> np.ndarray:
    """From 0 to 1."""
    return mixed(hashes + np.random.default_rng(seed).integers(2**64, dtype=np.uint64)) / 2.0**64


def _hold_out_rows(strata: Numbers, chances: np.ndarray, share: float) -> Flags:
    """Those with the lowest chances. Each stratum is within a row of its share, as is the whole."""
    sizes = np.bincount(strata)
    n_held = int(np.ceil(round(len(strata) * share, 6)))
    held, remainders = np.divmod(sizes * n_held, len(strata))
    luck = np.bincount(strata, chances).round(6) % 1  # Settles equal remainders.
    held[np.lexsort((luck, -remainders))[: n_held - held.sum()]] += 1
    runs = np.column_stack([held, sizes - held]).ravel()
    is_held = np.empty(len(strata), dtype=bool)
    is_held[np.argsort(strata + chances / 2)] = np.repeat(np.tile([True, False], len(sizes)), runs)
    return is_held


def _hold_out_people(
    strata: Numbers, people: Numbers, chances: np.ndarray, hashes: Hashes, share: float
) -> Flags:
    """Whoever's chance is below the share. Those nearest to it then even out the strata."""
    by_person = np.lexsort((hashes, people))
    starts = np.flatnonzero(np.diff(people[by_person], prepend=-1))
    ends, chance = np.append(starts[1:], len(people)), chances[by_person[starts]]
    is_held, strata = chance < share, strata[by_person]
    sizes, owners = np.bincount(strata).clip(min=1), np.repeat(np.arange(len(ends)), ends - starts)
    surplus = np.bincount(strata, is_held[owners], len(sizes)) - share * sizes
    allowed = np.maximum(_TOLERANCE * sizes, np.minimum(len(people) / len(starts), 0.1 * sizes))

    def changes_sides(person: int) -> bool:
        """They do if that leaves their strata nearer to the share."""
        own, n_rows = np.unique_counts(strata[starts[person] : ends[person]])
        after = surplus[own] - n_rows if is_held[person] else surplus[own] + n_rows
        excess = (np.abs([surplus[own], after]) - allowed[own]).clip(min=0)
        old, new = (excess**2 / sizes[own]).sum(axis=1)  # A row means more to a small stratum.
        if new < old:
            surplus[own], is_held[person] = after, not is_held[person]
        return bool(new < old)

    nearest_first = owners[np.argsort(strata + abs(chance - share)[owners])]
    queues = np.split(nearest_first, np.cumsum(np.bincount(strata)))
    for stratum in np.tile(np.argsort(sizes, kind="stable"), 2):  # One may upset an earlier one.
        queue, n_refusals = queues[stratum], 0
        for person in queue[is_held[queue] == (surplus[stratum] > 0)]:
            if abs(surplus[stratum]) <= allowed[stratum] or n_refusals > _MOST_REFUSALS:
                break
            n_refusals += not changes_sides(person)
    held = np.empty(len(people), dtype=bool)
    held[by_person] = is_held[owners]
    return held


def _lasting_hashes(column: pl.Series) -> Hashes:
    """Polars' own hashes change with its releases, and people would change sides with them."""
    dtype = column.dtype
    if dtype.is_nested() or dtype == pl.Null:
        return np.zeros(len(column), dtype=np.uint64)
    if dtype.is_numeric() or dtype.is_temporal() or dtype == pl.Boolean:
        values = as_floats(column)
        if not dtype.is_integer() or not (abs(values) > 2**53).any():
            return np.fmin(values + 0.0, np.inf).view(np.uint64)  # A null becomes infinity.
    text = objects_as_text(column) if dtype == pl.Object else column
    text = text if dtype == pl.Binary else text.cast(pl.String)
    coded = text.cast(pl.Binary).fill_null(b"").rechunk().to_arrow().dictionary_encode()
    _, offsets, data = coded.dictionary.cast(pa.large_binary()).buffers()
    edges = np.frombuffer(offsets, np.int64, len(coded.dictionary) + 1)
    places = np.arange(edges[-1]) - np.repeat(edges[:-1], np.diff(edges))
    marks = mixed((256 * places + np.frombuffer(data or b"", np.uint8, edges[-1])).view(np.uint64))
    totals = np.append(np.uint64(0), np.cumsum(marks))
    return np.diff(totals[edges])[coded.indices.to_numpy()]


def _occurrences(hashes: Hashes) -> Hashes:
    """For each row, how many earlier ones have its hash."""
    rows = pl.DataFrame({"hash": hashes})
    if np.diff(np.sort(hashes)).all():
        return np.zeros_like(hashes)
    return rows.select(pl.int_range(pl.len(), dtype=pl.UInt64).over("hash")).to_series().to_numpy()

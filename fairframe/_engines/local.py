"""Runs a job on one machine: counts the table, then streams its own rows and the new ones."""

from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext
from contextvars import copy_context
from itertools import chain
from threading import Event
from typing import Any

import numpy as np
import polars as pl

from fairframe._columns.ties import Values
from fairframe._growth.cutting import Chunk
from fairframe._growth.driver import deal, grow
from fairframe._growth.job import Job
from fairframe._growth.parts import Counts
from fairframe._growth.picks import PlannedTable, RowPicks, subgroups_of
from fairframe._growth.record import write_record
from fairframe._growth.rules import Rule, broken, refuse_unfit, report_breaks
from fairframe._tables.deferred import Batches, deferred
from fairframe._tables.table import Table, open_table, require_unchanged

_CHUNK_ROWS = 1 << 17
_MOST_AHEAD = 128_000_000  # Bytes of new rows that may wait for the table's own to be written.


def rebalance_here(table: Table, job: Job) -> pl.DataFrame | pl.LazyFrame:
    def batches() -> Batches:
        if table.is_lazy and job.method.is_blockwise:
            return _rows(job, _planned(job, table), table)
        # One read serves every step, since a second might come in another order.
        rows = table.rows.collect()
        return _rows(job, _planned(job, open_table(rows), rows.height), table)

    if not table.is_lazy:
        return pl.concat(batches(), rechunk=False)
    return _interruptible(batches, table.rows.with_columns(**job.added_columns).collect_schema())


def _interruptible(make: Callable[[], Batches], schema: pl.Schema) -> pl.LazyFrame:
    """Polars looks for Ctrl-C only between batches, so it is given empty ones while it waits."""
    caller = copy_context()  # So that the work stops when its caller's does.

    def waited(work: Future[Any]) -> Generator[pl.DataFrame, None, Any]:
        while not wait([work], timeout=0.1).done:
            yield pl.DataFrame(schema=schema)
        return work.result()

    def batches() -> Batches:
        pool = ThreadPoolExecutor(1)
        run: Callable[..., Any] = caller.copy().run
        try:
            made = yield from waited(pool.submit(run, make))
            while (rows := (yield from waited(pool.submit(run, next, made, None)))) is not None:
                yield rows
        finally:
            pool.shutdown(wait=False)

    return deferred(batches, schema)


def _planned(job: Job, table: Table, n_rows: int | None = None) -> PlannedTable:
    """The columns are surveyed while DuckDB counts and plans. `n_rows` is for rows in memory."""
    with ThreadPoolExecutor(1) as beside:
        survey = beside.submit(job.survey, table, n_rows) if n_rows else None
        census = job.count(table)
        survey = survey or beside.submit(job.survey, table, census.n_rows)
        replay = job.replay(table, census, survey.result().roles) if job.learn else job.learned
        plan = job.plan(census, replay)
        known = subgroups_of(table, census) if n_rows else None
        traits = job.traits(table, census, survey.result())
    seed, block_rows = job.seed, job.block_rows
    return PlannedTable(table, job.spec, census, plan, traits, seed, block_rows, replay, known)


def _rows(job: Job, table: PlannedTable, given: Table) -> Batches:
    census, method = table.census, job.method
    n_breaking = report_breaks(job.rules, table.source, census.n_rows)
    picks = method.choose(table) if method.choose else RowPicks()
    findings: list[dict[str, Any]] = []
    new_rows: Iterable[pl.DataFrame] = _new_rows(job, table, picks, any(n_breaking), findings)
    if method.screen:
        picks, new_rows = method.screen(table, list(new_rows))
    picks.announce(method.name, census.n_rows)
    originals = table.source.rows.with_columns(**job.added_columns)
    if table.source.is_lazy:
        with _ahead(iter(new_rows)) as new_rows:
            yield from originals.collect_batches()
    else:
        yield picks.apply(originals.collect(), census)
    n_added = 0
    for rows in new_rows:
        yield table.traits.keys.given(rows, n_added) if table.traits.keys else rows
        n_added += rows.height
    if n_made := sum(found["added"].sum() for found in findings):
        job.warn_of_copies(sum(found["copies"].sum() for found in findings) / n_made)
    if job.record is not None:
        facts = {"added": n_added, **picks.counts, **given.origin(census.n_rows)}
        write_record(job, table, findings, n_breaking, **facts)


@contextmanager
def _ahead(batches: Batches) -> Iterator[Batches]:
    """The same batches, of which another thread makes the first while the block runs."""
    is_over = Event()

    def first() -> list[pl.DataFrame]:
        made, size = [], 0.0
        for batch in batches:
            made.append(batch)
            if (size := size + batch.estimated_size()) > _MOST_AHEAD or is_over.is_set():
                break
        return made

    def every() -> Batches:
        yield from chain(early.result(), batches)

    pool = ThreadPoolExecutor(1)
    early = pool.submit(copy_context().run, first)
    try:
        yield every()
    finally:
        is_over.set()
        pool.shutdown(wait=False)


def _new_rows(
    job: Job, table: PlannedTable, picks: RowPicks, has_unfit: bool, findings: list[dict[str, Any]]
) -> Iterator[pl.DataFrame]:
    sizes, quotas = table.by_subgroup("n"), table.by_subgroup("add")
    replay, rules = table.replay, tuple[Rule, ...]()
    if replay and job.method.grow:
        cuts = job.cuts(sizes, None)
    elif picks.draws is not None:
        cuts = job.cuts(sizes * (quotas > 0), None)
    else:
        if has_unfit:  # In a sorted table, those rows could fill whole blocks.
            rules = job.rules
            sizes = _count_fit(table, rules, quotas)
        cuts = job.cuts(sizes, quotas)
    blocks = deal(job, _chunks(table, rules), cuts, table.traits)
    blocks = blocks if picks.draws is None else picks.drawn(blocks)
    with _progress(int(quotas.sum()) or None) if job.progress else nullcontext() as bar:
        for rows, found in grow(job, blocks, replay):
            findings.append(found)
            if bar is not None:
                bar.update(rows.height)
            yield rows


def _progress(total: int | None) -> Any:
    from tqdm import tqdm  # With its lock, it takes as long to load as a small table to grow.

    return tqdm(total=total, unit=" rows", unit_scale=True)


def _chunks(table: PlannedTable, rules: tuple[Rule, ...]) -> Iterator[Chunk]:
    """The table once more. A row that breaks one of `rules` is in no subgroup."""
    n_rows = 0
    for chunk in table.source.rows.collect_batches(chunk_size=_CHUNK_ROWS):
        if table.known_subgroups is None:
            subgroups = subgroups_of(open_table(chunk), table.census)
        else:
            subgroups = table.known_subgroups[n_rows : n_rows + chunk.height]
        yield chunk, np.where(broken(rules, Values(chunk)), -1, subgroups) if rules else subgroups
        n_rows += chunk.height
    require_unchanged(n_rows == table.census.n_rows)


def _count_fit(table: PlannedTable, rules: tuple[Rule, ...], quotas: Counts) -> Counts:
    counts = (np.bincount(own + 1, minlength=len(quotas) + 1) for _, own in _chunks(table, rules))
    sizes = np.sum(list(counts), axis=0)[1:]
    if len(lacking := np.flatnonzero((quotas > 0) & (sizes == 0))):
        refuse_unfit(table.census.names(pl.Series(lacking // table.census.n_classes)))
    return sizes

"""Runs a job on one machine: counts the table, then streams its own rows and the new ones."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import Context, copy_context
from typing import Any

import numpy as np
import polars as pl

from fairframe._columns.amounts import Counts
from fairframe._columns.ties import Values
from fairframe._growth.cutting import Chunk
from fairframe._growth.driver import grow
from fairframe._growth.job import Job
from fairframe._growth.picks import PlannedTable, RowPicks, subgroups_of
from fairframe._growth.record import write_record
from fairframe._growth.rules import Rule, broken, refuse_unfit, report_breaks
from fairframe._neighbors.features import factorize
from fairframe._tables.deferred import Batches, deferred
from fairframe._tables.table import Table, open_table, require_unchanged

_CHUNK_ROWS = 1 << 17


def rebalance_here(table: Table, job: Job) -> pl.DataFrame | pl.LazyFrame:
    if not table.is_lazy:
        return pl.concat(list(_rows(job, table)), rechunk=False)  # So a warning names the caller.
    schema = table.rows.with_columns(**job.added_columns).collect_schema()
    caller = copy_context()  # So that the work stops when its caller's does.
    return deferred(lambda: _interruptible(_rows(job, table), schema, caller.copy()), schema)


def _interruptible(batches: Batches, schema: pl.Schema, context: Context) -> Batches:
    """Polars looks for Ctrl-C only between batches, so it is given empty ones while it waits."""
    pool = ThreadPoolExecutor(1)  # Its thread ends once nothing refers to it.
    while True:
        work = pool.submit(lambda: context.run(next, batches, None))
        while not wait([work], timeout=0.1).done:
            yield pl.DataFrame(schema=schema)
        if (rows := work.result()) is None:
            return
        yield rows


def _planned(job: Job, table: Table) -> PlannedTable:
    """The columns are surveyed while DuckDB counts and plans."""
    n_rows = None
    if not (table.is_lazy and job.method.is_blockwise):
        # One read serves every step, since a second might come in another order.
        rows = table.rows.collect()
        table, n_rows = open_table(rows), rows.height
    beside = ThreadPoolExecutor(1)
    survey = beside.submit(job.survey, table, n_rows, beside) if n_rows else None
    census = job.count(table)
    survey = survey or beside.submit(job.survey, table, census.n_rows, beside)
    replay = job.replay(table, census, survey.result().roles) if job.learn else job.learned
    plan, traits = job.plan(census, replay), job.traits(table, census, survey.result())
    return PlannedTable(table, job.spec, census, plan, traits, job.seed, job.block_rows, replay)


def _rows(job: Job, given: Table) -> Batches:
    table = _planned(job, given)
    census, method = table.census, job.method
    n_breaking = report_breaks(job.rules, table.source, census.n_rows)
    picks = method.choose(table) if method.choose else RowPicks()
    findings: list[dict[str, Any]] = []
    new_rows: Iterable[pl.DataFrame] = ()
    if method.grow:
        new_rows = _new_rows(job, table, picks, any(n_breaking), findings)
    if job.progress:
        new_rows = _with_progress(new_rows, int(table.by_subgroup("add").sum()))
    if method.screen:
        picks, new_rows = method.screen(table, list(new_rows))
    picks.announce(method.name, census.n_rows)
    originals = table.source.rows.with_columns(**job.added_columns)
    if table.source.is_lazy:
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


def _new_rows(
    job: Job, table: PlannedTable, picks: RowPicks, has_unfit: bool, findings: list[dict[str, Any]]
) -> Batches:
    sizes, quotas = table.by_subgroup("n"), table.by_subgroup("add")
    is_by_row = table.replay is not None or picks.draws is not None  # Then any row may be a parent.
    rules = job.rules if has_unfit and not is_by_row else ()
    if rules:  # In a sorted table, the rows that break them could fill whole blocks.
        sizes = _count_fit(table, rules, quotas)
    if picks.draws is not None:
        sizes = sizes * (quotas > 0)
    blocks = job.blocks(_chunks(table, rules), sizes, None if is_by_row else quotas, table.traits)
    blocks = blocks if picks.draws is None else picks.drawn(blocks)
    for rows, found in grow(job, blocks, table.replay):
        findings.append(found)
        yield rows


def _with_progress(batches: Iterable[pl.DataFrame], total: int) -> Batches:
    from tqdm import tqdm  # With its lock, it takes as long to load as a small table to grow.

    with tqdm(total=total or None, unit=" rows", unit_scale=True) as bar:
        for rows in batches:
            bar.update(rows.height)
            yield rows


def _chunks(table: PlannedTable, rules: tuple[Rule, ...]) -> Iterator[Chunk]:
    """The table once more. A row that breaks one of `rules` is in no subgroup."""
    n_rows = 0
    for chunk in table.source.rows.collect_batches(chunk_size=_CHUNK_ROWS):
        # Rows with the same keys are looked up once, which takes a third of the time.
        keys = chunk.select(table.census.columns(table.source))
        codes, firsts = factorize(keys.hash_rows().to_numpy())
        subgroups = subgroups_of(open_table(chunk[firsts]), table.census)[codes]
        yield chunk, np.where(broken(rules, Values(chunk)), -1, subgroups) if rules else subgroups
        n_rows += chunk.height
    require_unchanged(n_rows == table.census.n_rows)


def _count_fit(table: PlannedTable, rules: tuple[Rule, ...], quotas: Counts) -> Counts:
    counts = (np.bincount(own + 1, minlength=len(quotas) + 1) for _, own in _chunks(table, rules))
    sizes = np.sum(list(counts), axis=0)[1:]
    if len(lacking := np.flatnonzero((quotas > 0) & (sizes == 0))):
        refuse_unfit(table.census.names(pl.Series(lacking // table.census.n_classes)))
    return sizes

"""Runs a job on one machine: counts the table, then streams its own rows and the new ones."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from threading import Lock

import polars as pl
from tqdm import tqdm

from fairframe._groups.census import Census
from fairframe._growth.block import Order
from fairframe._growth.cutting import cut_subgroups, stream_blocks
from fairframe._growth.driver import Findings, grow
from fairframe._growth.job import Job
from fairframe._growth.picks import PlannedTable, RowPicks
from fairframe._growth.record import write_record
from fairframe._tables.deferred import deferred
from fairframe._tables.table import Table, open_table


def rebalance_here(table: Table, job: Job) -> pl.DataFrame | pl.LazyFrame:
    originals = table.rows.with_columns(**job.added_columns)
    schema = originals.collect_schema()

    def from_memory() -> Iterator[pl.DataFrame]:
        # One read serves every step, since a second might come in another order.
        return _rows(job, _planned(job, open_table(table.rows.collect())), with_originals=True)

    if not table.is_lazy:
        return pl.concat(from_memory(), rechunk=False)
    if not job.method.is_blockwise:
        return deferred(from_memory, schema)

    plans: list[PlannedTable] = []
    lock = Lock()

    def plan_first() -> Iterator[pl.DataFrame]:
        """No rows. It refuses a bad table before a sink has copied all of it."""
        with lock:
            plans[:] = [_planned(job, table)]
        return iter(())

    def new_rows() -> Iterator[pl.DataFrame]:
        with lock:
            planned = plans.pop() if plans else _planned(job, table)
        return _rows(job, planned, with_originals=False)

    return pl.concat([deferred(plan_first, schema), originals, deferred(new_rows, schema)])


def _planned(job: Job, table: Table) -> PlannedTable:
    census = Census.take(table, job.spec)
    plan, roles = job.plan(census), job.with_distance(job.roles(table, census), table, census)
    return PlannedTable(table, job.spec, census, plan, roles, job.seed, job.block_rows)


def _rows(job: Job, table: PlannedTable, with_originals: bool) -> Iterator[pl.DataFrame]:
    census, method = table.census, job.method
    picks = method.choose(table) if method.choose else RowPicks()
    findings: Findings = []
    new_rows: Iterable[pl.DataFrame] = _new_rows(job, table, picks, findings)
    if method.screen:
        picks, new_rows = method.screen(table, list(new_rows))
    picks.announce(method.name, census.n_rows)
    if with_originals:
        yield picks.apply(table.source.rows.with_columns(**job.added_columns).collect(), census)
    n_added = 0
    for rows in new_rows:
        n_added += rows.height
        yield rows
    if job.record is not None:
        write_record(job, table, findings, {"added": n_added, **picks.counts})


def _new_rows(
    job: Job, table: PlannedTable, picks: RowPicks, findings: Findings
) -> Iterator[pl.DataFrame]:
    cuts = cut_subgroups(table.plan, job.block_rows)
    total = sum(cut.quota for cut in cuts.values())
    if picks.draws is not None:  # Then any block may hold parents.
        cuts = {subgroup: replace(cut, quota=cut.size) for subgroup, cut in cuts.items()}
    blocks = stream_blocks(table.source, table.census, cuts, table.roles)
    orders: Iterable[Order]
    if picks.draws is None:
        orders = ((block, cuts[block.subgroup].quota_of(block.number)) for block in blocks)
    else:
        orders = picks.orders(blocks)
    with tqdm(total=total, unit=" rows", unit_scale=True, disable=not job.progress) as bar:
        for rows, found in grow(job, orders):
            findings += found
            bar.update(rows.height)
            yield rows

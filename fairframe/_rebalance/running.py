"""Runs a job on one machine: counts the table, then streams its own rows and the new ones."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from threading import Lock

import polars as pl
from tqdm import tqdm

from fairframe._groups.census import Census
from fairframe._neighbors.jit import in_parallel
from fairframe._rebalance.choice import Choice, Whole
from fairframe._rebalance.cutting import cut_subgroups, stream_blocks
from fairframe._rebalance.job import Findings, Job, Order
from fairframe._rebalance.record import write_record
from fairframe._tables.deferred import deferred
from fairframe._tables.table import Table, open_table

_BATCH_ROWS = 2_048


def run(job: Job, table: Table) -> pl.DataFrame | pl.LazyFrame:
    originals = job.originals(table)
    schema = originals.collect_schema()

    def from_memory() -> Iterator[pl.DataFrame]:
        # One read serves every step, since a second might come in another order.
        return _rows(job, _survey(job, open_table(table.rows.collect())), with_originals=True)

    if not table.is_lazy:
        return pl.concat(from_memory(), rechunk=False)
    if not job.method.is_blockwise:
        return deferred(from_memory, schema)

    surveys: list[Whole] = []
    lock = Lock()

    def survey_first() -> Iterator[pl.DataFrame]:
        """No rows. It refuses a bad table before a sink has copied all of it."""
        with lock:
            surveys[:] = [_survey(job, table)]
        return iter(())

    def new_rows() -> Iterator[pl.DataFrame]:
        with lock:
            whole = surveys.pop() if surveys else _survey(job, table)
        return _rows(job, whole, with_originals=False)

    return pl.concat([deferred(survey_first, schema), originals, deferred(new_rows, schema)])


def _survey(job: Job, table: Table) -> Whole:
    census = Census.take(table, job.grouping)
    plan, roles = job.plan(census), job.roles(table, census)
    return Whole(table, census, plan, roles, job.seed, job.block_rows)


def _rows(job: Job, whole: Whole, with_originals: bool) -> Iterator[pl.DataFrame]:
    census, method = whole.census, job.method
    choice = method.choose(whole) if method.choose else Choice()
    findings: Findings = []
    new_rows: Iterable[pl.DataFrame] = _grow_all(job, whole, choice, findings)
    if method.screen:
        choice, new_rows = method.screen(whole, list(new_rows))
    choice.announce(job.options["method"], census.n_rows)
    if with_originals:
        yield choice.apply(job.originals(whole.table).collect(), census)
    n_added = 0
    for rows in new_rows:
        n_added += rows.height
        yield rows
    if job.record is not None:
        changes = {"added": n_added, **choice.counts}
        write_record(job.record, job.options, census, whole.plan, whole.roles, findings, changes)


def _grow_all(job: Job, whole: Whole, choice: Choice, findings: Findings) -> Iterator[pl.DataFrame]:
    cuts = cut_subgroups(whole.plan, job.block_rows)
    total = sum(cut.quota for cut in cuts.values())
    if choice.draws is not None:  # Then any block may hold parents.
        cuts = {subgroup: replace(cut, quota=cut.size) for subgroup, cut in cuts.items()}
    blocks = stream_blocks(whole.table, whole.census, cuts, whole.roles)
    orders: Iterable[Order]
    if choice.draws is None:
        orders = ((block, cuts[block.subgroup].quota_of(block.number)) for block in blocks)
    else:
        orders = choice.orders(blocks)
    each = in_parallel if job.method.is_thread_safe else map
    with tqdm(total=total, unit=" rows", unit_scale=True, disable=not job.progress) as bar:
        for rows, found in each(job.grow, _batches(orders)):
            findings += found
            bar.update(rows.height)
            yield rows


def _batches(orders: Iterable[Order]) -> Iterator[list[Order]]:
    """Small blocks travel together."""
    batch, n_rows = [], 0
    for block, quota in orders:
        batch.append((block, quota))
        n_rows += len(block) + quota
        if n_rows >= _BATCH_ROWS:
            yield batch
            batch, n_rows = [], 0
    if batch:
        yield batch

"""Grows blocks into new rows, whoever dealt them: one machine, a Spark task or a model's fold."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from fairframe._growth.assemble import assemble
from fairframe._growth.block import Block, Order, ReadyRows, Recipe
from fairframe._growth.job import Job
from fairframe._neighbors.jit import in_parallel
from fairframe._options import FLAG, PROVENANCE

_BATCH_ROWS = 2_048

Findings = list[tuple[int, dict[str, Any]]]  # For each block, with its subgroup's number.


class Grown(NamedTuple):
    rows: pl.DataFrame
    findings: Findings


def grow(job: Job, orders: Iterable[Order]) -> Iterator[Grown]:
    """New rows in the order of their blocks, with only a few blocks in memory at once."""
    each = in_parallel if job.method.is_thread_safe else map
    return each(partial(_grow_batch, job), _batches(orders))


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


def _grow_batch(job: Job, orders: list[Order]) -> Grown:
    assert job.method.grow, "This method adds no rows."
    grown = [(b, job.method.grow(b, quota, b.random(job.seed))) for b, quota in orders]
    if recipes := [(block, made) for block, made in grown if isinstance(made, Recipe)]:
        rows = assemble(recipes)
    else:
        rows = pl.concat(made.rows for _, made in grown if isinstance(made, ReadyRows))
    rows = rows.hstack([pl.Series(FLAG, np.ones(rows.height, dtype=bool))])
    if job.provenance:
        rows = rows.hstack(pl.concat(_lineage(block, made) for block, made in grown))
    return Grown(rows, [(block.subgroup, _findings(block, made)) for block, made in grown])


def _lineage(block: Block, made: Recipe | ReadyRows) -> pl.DataFrame:
    """A copy has no neighbour, and a generator's row has no parent either."""
    if isinstance(made, Recipe):
        columns = [block.positions[made.parents], block.positions[made.neighbors]]
        return pl.DataFrame(dict(zip(PROVENANCE, columns, strict=True)))
    unknown = pl.Series(dtype=pl.Int64).clear(made.rows.height)
    parents = unknown if made.parents is None else block.positions[made.parents]
    return pl.DataFrame(dict(zip(PROVENANCE, [parents, unknown], strict=True)))


def _findings(block: Block, made: Recipe | ReadyRows) -> dict[str, Any]:
    if made.parents is None:
        return {"rows": len(block), "added": made.rows.height}
    n_parents = int(np.count_nonzero(np.bincount(made.parents)))
    found = made.findings if isinstance(made, Recipe) else {}
    return {"rows": len(block), "added": len(made.parents), **found, "parents": n_parents}

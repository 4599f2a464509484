"""Grows blocks into new rows, whoever dealt them: one machine, a Spark task or a model's fold."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from fairframe._columns.amounts import Counts
from fairframe._columns.ties import Ties, Values
from fairframe._growth.block import Block, Draft, Parts
from fairframe._growth.job import Job
from fairframe._growth.picks import Replay, new_labels
from fairframe._growth.rules import broken, check, fit_rows
from fairframe._growth.traits import Traits
from fairframe._neighbors.jit import in_parallel
from fairframe._options import FLAG, PROVENANCE, RELABELED

# A block's new rows, and arrays with a place for each of its parts, `subgroup` and `block` too.
Grown = tuple[pl.DataFrame, dict[str, Any]]


def grow(job: Job, blocks: Iterable[Block], replay: Replay | None = None) -> Iterator[Grown]:
    """New rows in the order of their blocks, with only a few blocks in memory at once."""
    each = map if job.method.is_generator else in_parallel
    return filter(None, each(partial(_grow_block, job, replay), blocks))


def grow_frame(
    job: Job,
    traits: Traits,
    rows: pl.DataFrame,
    subgroups: Counts,
    quotas: Counts | None = None,
    replay: Replay | None = None,
) -> pl.DataFrame:
    """New rows for a frame in memory, by subgroup's `quotas` or by a replay. -1 is no subgroup."""
    sizes = np.bincount(subgroups + 1, minlength=1 if quotas is None else len(quotas) + 1)[1:]
    blocks = job.blocks([(rows, subgroups)], sizes, quotas, traits)
    made = (Values(new).frame(rows.columns) for new, _ in grow(job, blocks, replay))
    return pl.concat([rows.clear(), *made])


@np.errstate(all="ignore")
def _grow_block(job: Job, replay: Replay | None, block: Block) -> Grown | None:
    method, signs = job.method, None
    assert method.grow, "This method adds no rows."
    if replay is not None:
        block, signs = _by_replay(job, block, replay)
        if not len(block):
            return None
    if block.traits.is_pending and method.invents and not method.is_generator:
        _ = block.neighbors  # Rather than wait. They are sought again if a tie rules out a row.
    ties = block.traits.ties
    if not method.keeps_ties and job.spec.roles.move is None:
        ties = Ties(ties.amounts)
    kept_ties = ties.all if method.is_generator else ties.of_amounts
    block = fit_rows(block, kept_ties, job.rules, job.seed)
    draft = method.grow(block, block.random(job.seed))
    check(draft, kept_ties, ties.limits, job.rules)
    parts, findings = block.parts, dict(draft.findings)
    if draft.parents is not None:
        findings["parents"] = parts.total(np.bincount(draft.parents, minlength=len(block)) > 0)
    is_moved = np.zeros(draft.rows.height, dtype=bool)
    for name, is_changed in draft.changed.items():
        if is_changed.any() and not is_moved.all():
            is_moved |= draft.rows[name].ne_missing(draft.donors[name]).to_numpy()
    findings["copies"] = np.bincount(parts.of_new_rows[~is_moved], minlength=len(parts))
    added = [pl.Series(FLAG, np.ones(draft.rows.height, dtype=bool))]
    if signs is not None:
        is_turned = new_labels(signs, parts.subgroups) != 0
        findings["turned"] = parts.quotas * is_turned
        if job.target.flags_turned_rows:
            added.insert(0, pl.Series(RELABELED, is_turned[parts.of_new_rows]))
    added += _lineage(block, draft) if job.provenance else []
    counts = {"subgroup": parts.subgroups, "rows": parts.sizes, "added": parts.quotas}
    counts["block"] = np.full(len(parts), block.number)
    return draft.rows.frame().hstack(added), counts | findings


def _by_replay(job: Job, block: Block, replay: Replay) -> tuple[Block, Counts]:
    """The parents alone, in a part for each subgroup and number of draws. And those numbers."""
    draws, of_rows = replay.draws(block.rows), block.parts.of_rows
    # The label changes first, so that the rules judge it.
    block = replace(block, rows=replay.turned(block.rows, draws, block.parts.subgroups[of_rows]))
    rows = np.flatnonzero(draws * ~broken(job.rules, block.values))
    rows = rows[np.lexsort((draws[rows], of_rows[rows]))]
    starts = np.flatnonzero(np.diff(draws[rows], prepend=0) | np.diff(of_rows[rows], prepend=-1))
    sizes, firsts = np.diff(starts, append=len(rows)), rows[starts]
    parts = Parts(block.parts.subgroups[of_rows[firsts]], sizes, sizes * np.abs(draws[firsts]))
    return block.take(rows, parts, np.abs(draws[rows])), draws[firsts]


def _lineage(block: Block, draft: Draft) -> list[pl.Series]:
    """A copy has no neighbour, and a generator's row has no parent either."""
    unknown = pl.Series(dtype=pl.Int64).clear(draft.rows.height)
    return [
        (unknown if rows is None else pl.Series(block.positions[rows], dtype=pl.Int64)).alias(name)
        for name, rows in zip(PROVENANCE, (draft.parents, draft.neighbors), strict=True)
    ]

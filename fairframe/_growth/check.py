"""Before any method, the rows that are fit to grow from. After it, the check of its new rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fairframe._columns.amounts import Flags
from fairframe._columns.ties import Tie
from fairframe._errors import FairframeError
from fairframe._growth.block import Block, Draft
from fairframe._growth.rules import Rule, broken, refuse_unfit

_MOST_DIRT = 0.06


def fit_rows(block: Block, ties: Sequence[Tie], rules: Sequence[Rule], seed: int) -> Block:
    """The block without the rows that break a rule, and without a few dirty rows.

    Where many of a subgroup's rows break a found tie, they are no dirt but its way, and they stay.
    """
    parts, is_fit = block.parts, ~broken(rules, block.values)
    if not parts.total(is_fit).all():
        refuse_unfit()
    for tie in ties:
        if (is_dirty := tie.breaks(block.values) & is_fit).any():
            n_dirty, n_fit = parts.total(is_dirty), parts.total(is_fit)
            is_few = n_dirty <= np.minimum(_MOST_DIRT * n_fit + 2, n_fit - 2)
            is_fit &= ~(is_dirty & is_few[parts.of_rows])
    if is_fit.all():
        return block
    kept, draws = np.flatnonzero(is_fit), block.draws
    if draws is not None:  # The others take over what those rows owed.
        owed = replace(parts, quotas=parts.total(draws * ~is_fit))
        heirs = owed.in_turn(kept, block.random(seed).spawn(1)[0])
        draws = (draws + np.bincount(heirs, minlength=len(block)))[kept]
    return block.take(kept, replace(parts, sizes=parts.total(is_fit)), draws)


def check(draft: Draft, ties: Sequence[Tie], rules: Sequence[Rule]) -> None:
    """Wherever a tie or a rule might not hold, its columns go back to the donor's values."""
    # A rule with a selector reads columns that it does not name. Then the whole row goes back.
    every = [*ties, *rules, *(replace(rule, columns=tuple(draft.changed)) for rule in rules)]
    touched = set(draft.changed)
    while touched:  # Going back can break another tie. It ends at worst with the donor's own row.
        waiting, touched = [tie for tie in every if not touched.isdisjoint(tie.columns)], set()
        for tie in waiting:
            names = [name for name in tie.columns if name in draft.changed]
            is_doubtful: Flags = np.logical_or.reduce([draft.changed[name] for name in names])
            if is_doubtful.any():
                is_doubtful &= ~tie.keeps(draft.rows, draft.donors)
            for name in names:
                if (draft.changed[name] & is_doubtful).any():
                    draft.change(name, draft.rows[name], draft.changed[name] & ~is_doubtful)
                    touched.add(name)
    for rule in rules:
        if rule.breaks(draft.rows).any():
            raise FairframeError(
                f"No new row can meet the rule {rule.text!r}. A rule must judge each row by "
                "itself, and identifiers or ignored columns are null in new rows."
            )

"""Finds formulas: sums lie in the null space of the numbers, and products in that of their logs."""

from collections.abc import Iterator, Sequence

import numpy as np

from fairframe._columns.amounts import Floats
from fairframe._columns.ties.compound import compound_formulas
from fairframe._columns.ties.fitting import formulate
from fairframe._columns.ties.formula import Formula
from fairframe._columns.ties.null_space import (
    complete_parts,
    correlations_of,
    ever_cleaner,
    relations,
)
from fairframe._columns.ties.sample import WINDOW, Sample, windows
from fairframe._columns.ties.tie import Tie


def find_formulas(sample: Sample) -> list[Tie]:
    """Those that hold an amount which could move."""
    numbers = [name for name in sample.values.columns if sample.values.is_number(name)]
    found: list[Tie] = []
    for names in windows(numbers, min(WINDOW, max(sample.values.height // 3, 24))):
        if len(names) < 2 or not any(map(sample.moves, names)):
            continue
        values = np.stack([sample.usual(name) for name in names])
        logs = np.log(np.where(values != 0, np.abs(values), np.nan))
        spaces = [(values, False, False), (logs, True, False)]
        spaces += [(np.nan_to_num(values), False, True)] * bool(np.isnan(values).any())
        for points, is_product, fills_nulls in spaces:
            _add_formulas(sample, names, points, found, is_product, fills_nulls)
        for columns in compound_formulas(sample, names, values, logs, found):
            movers = set(filter(sample.moves, columns))
            if not any(movers <= set(tie.columns) for tie in found):
                found.append(Tie(columns))
    return found


def discrete_formulas(sample: Sample) -> Iterator[Tie]:
    """Sums among discrete columns, such as a set of dummies."""
    values = sample.values
    names = [name for name in values.columns if values.is_number(name) and not sample.moves(name)]
    if len(names) < 2:
        return
    points = np.stack([values.numbers(name) for name in names])
    for columns, rows in complete_parts(points):
        part = points[np.ix_(columns, rows)]
        for related in relations(correlations_of(part), np.ones(len(part), bool), len(rows)):
            tied = [names[at] for at in columns[related]]
            tie = formulate(sample, tied, part[related], set(), is_product=False, fills_nulls=False)
            if isinstance(tie, Formula) and tie.is_exact:
                yield tie


def _add_formulas(
    sample: Sample,
    names: Sequence[str],
    points: Floats,
    found: list[Tie],
    is_product: bool,
    fills_nulls: bool,
) -> None:
    moves = np.array([sample.moves(name) for name in names])
    for columns, rows in complete_parts(points):
        if not moves[columns].any():
            continue
        whole = points[np.ix_(columns, rows[: max(384, 6 * len(columns))])]
        for part in ever_cleaner(whole):
            results = {tie.result for tie in found if isinstance(tie, Formula)}
            is_live = np.array([names[at] not in results for at in columns])
            if is_live.sum() < 2:
                break
            live, part = columns[is_live], part[is_live]
            for related in relations(correlations_of(part), moves[live], part.shape[1]):
                tied = [names[at] for at in live[related]]
                if any(isinstance(t, Formula) and set(t.columns) <= set(tied) for t in found):
                    continue
                results = {tie.result for tie in found if isinstance(tie, Formula)}
                form = {"is_product": is_product, "fills_nulls": fills_nulls}
                tie = formulate(sample, tied, part[related], results, **form)
                if fills_nulls and sum(map(sample.moves, tied)) < 2:
                    continue  # That a column is null where a flag is off makes no sum.
                if isinstance(tie, Formula):  # It explains a looser tie that was found before.
                    found[:] = [t for t in found if type(t) is not Tie or _is_apart(t, tie)]
                    found.append(tie)
                elif not fills_nulls and all(_is_apart(tie, known) for known in found):
                    found.append(tie)


def _is_apart(a: Tie, b: Tie) -> bool:
    return not (set(a.columns) <= set(b.columns) or set(b.columns) <= set(a.columns))

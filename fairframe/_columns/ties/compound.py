"""Finds formulas that are neither a plain sum nor a plain product. Their columns stay together."""

from collections.abc import Iterator, Sequence

import numpy as np

from fairframe._columns.amounts import Floats
from fairframe._columns.ties.null_space import (
    LOOSE,
    Places,
    complete_parts,
    correlations_of,
    ever_cleaner,
    explain,
    likely_inputs,
    relations,
    standardized,
    unexplained,
)
from fairframe._columns.ties.sample import Codes, Sample
from fairframe._columns.ties.tie import Tie

_MOST_BY_CATEGORY, _MOST_MULTIPLIED = 32, 20  # Columns among which each kind is sought.
_MOST_TERMS = 8


def compound_formulas(
    sample: Sample, names: Sequence[str], values: Floats, logs: Floats, known: list[Tie]
) -> list[tuple[str, ...]]:
    results = {tie.columns[-1] for tie in known}
    rest = [at for at, name in enumerate(names) if name not in results]
    rest.sort(key=lambda at: not sample.moves(names[at]))
    if len(rest) < 2 or sample.values.height < 12:
        return []
    many, few = sorted(rest[:_MOST_BY_CATEGORY]), sorted(rest[:_MOST_MULTIPLIED])
    return [
        *_by_category(sample, [names[at] for at in many], values[many]),
        *_by_category(sample, [names[at] for at in many], logs[many]),
        *_with_products(sample, [names[at] for at in few], values[few]),
    ]


def _by_category(sample: Sample, names: list[str], points: Floats) -> Iterator[tuple[str, ...]]:
    """Formulas whose constant a discrete column sets, as a state sets a rate of tax.

    The constant drops out of the difference between two rows that agree on that column.
    """
    discrete = np.flatnonzero(~sample.is_mover[: len(sample.values.columns)])[:64]
    for columns, rows in complete_parts(points):
        moves = np.array([sample.moves(names[at]) for at in columns])
        if moves.sum() < 2 or not len(discrete):
            continue
        n_pairs = min(max(64, 4 * len(columns)), len(rows) // 2)
        rows = rows[: 8 * n_pairs]
        by, firsts, seconds = _pairs(sample.codes[np.ix_(discrete, rows)], n_pairs)
        part = points[np.ix_(columns, rows)]
        *_, gaps = ever_cleaner((part[:, firsts] - part[:, seconds]).swapaxes(0, 1))
        correlations = correlations_of(gaps)
        for at in np.flatnonzero((unexplained(correlations)[:, moves] < LOOSE).any(axis=1)):
            setters = [sample.quantities[q].name for q in discrete[by[at] : by[at] + 1]]
            for related in relations(correlations[at], moves, int(gaps[at].any(0).sum())):
                yield tuple(dict.fromkeys([*setters, *(names[c] for c in columns[related])]))


def _pairs(codes: Codes, n_pairs: int) -> tuple[Places, Places, Places]:
    """The columns on which so many pairs of rows agree, and the two rows of each pair.

    One past the last column stands for all of them, since several may set one constant.
    """
    together = np.unique(
        (1 + np.sqrt(np.arange(len(codes)) + np.pi)) @ (codes + 1), return_inverse=True
    )[1]
    keys = np.vstack([codes, together.astype(codes.dtype)])
    orders = np.argsort(keys, axis=1, kind="stable")
    ranked = np.sort(keys, axis=1, kind="stable")
    is_pair = (ranked[:, 1:] == ranked[:, :-1]) & (ranked[:, 1:] >= 0)
    counts = is_pair.sum(axis=1)
    by = np.flatnonzero(counts >= n_pairs)
    spread = (np.cumsum(counts) - counts)[by, None] + np.arange(n_pairs) * counts[
        by, None
    ] // n_pairs
    places = np.nonzero(is_pair)[1][spread]
    return by, orders[by[:, None], places], orders[by[:, None], places + 1]


def _with_products(sample: Sample, names: list[str], points: Floats) -> Iterator[tuple[str, ...]]:
    """Sums of products, such as price * quantity + shipping."""
    for columns, rows in complete_parts(points):
        scaled = standardized(points[np.ix_(columns, rows[:256])])
        n_columns = len(scaled)
        # A column that is made of products goes closely with one of their factors at least.
        closest = np.abs(scaled @ scaled.T - np.eye(n_columns)).max(axis=1)
        results = [at for at in np.flatnonzero(closest > 0.35) if sample.moves(names[columns[at]])]
        if not results or n_columns < 3:
            continue
        a, b = np.triu_indices(n_columns)
        terms = standardized(np.where((a == b)[:, None], scaled[a], scaled[a] * scaled[b]))
        for at in results:
            own = np.append(
                np.flatnonzero((a == at) & (b == at)), np.flatnonzero((a != at) & (b != at))
            )
            if inputs := _explain_despite_dirt(terms[own]):
                tied = sorted({at, *a[own[inputs]], *b[own[inputs]]})
                yield tuple(names[columns[place]] for place in tied)


def _explain_despite_dirt(terms: Floats) -> list[int]:
    """The terms that the first one follows from."""
    for _ in range(3):
        n_rows = terms.shape[1]
        inputs, residual = likely_inputs(correlations_of(terms), 0, n_rows, _MOST_TERMS)
        if residual > 0.4 or not inputs:
            return []
        if residual < LOOSE or n_rows < 50:
            break
        given = np.vstack([terms[inputs], np.ones(n_rows)]).T
        misses = np.abs(given @ np.linalg.lstsq(given, terms[0])[0] - terms[0])
        if np.median(misses) ** 2 > np.mean(misses**2) / 5:  # Then it is noise, and not dirt.
            return []
        terms = terms[:, np.argsort(misses)[: int(0.93 * n_rows)]]
    return explain(correlations_of(terms), 0, terms.shape[1], _MOST_TERMS)

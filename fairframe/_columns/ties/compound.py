"""Finds formulas that are neither a plain sum nor a plain product. Their columns stay together."""

from collections.abc import Iterator, Sequence

import numpy as np

from fairframe._columns.amounts import Flags, Floats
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
_MOST_TERMS, _MOST_INPUTS = 8, 4
_TRIED_ROWS = 32
_EXACT = 1e-6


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
        *_by_other_amounts(sample, [names[at] for at in few], values[few]),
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


def _by_other_amounts(
    sample: Sample, names: list[str], points: Floats
) -> Iterator[tuple[str, ...]]:
    """Sums of products, such as price * quantity + shipping, and formulas of any other form."""
    for columns, rows in complete_parts(points):
        if len(columns) < 3:
            continue
        part, own_names = points[np.ix_(columns, rows)], [names[at] for at in columns]
        scaled = standardized(part[:, :256])
        a, b = np.triu_indices(len(columns))
        a, b = np.append(np.arange(len(columns)), a), np.append(np.full(len(columns), -1), b)
        terms = standardized(np.where((b < 0)[:, None], scaled[a], scaled[a] * scaled[b]))
        b = np.where(b < 0, a, b)
        for at, name in enumerate(own_names):
            others = np.flatnonzero((a != at) & (b != at))
            # A column that follows from others goes closely with one term at least.
            if not sample.moves(name) or np.abs(terms[others] @ terms[at]).max() < 0.45:
                continue
            own = np.append(at, others)
            likely, residual = _explain_despite_dirt(terms[own])
            factors = list(dict.fromkeys(np.column_stack([a, b])[own[likely]].ravel().tolist()))
            is_usual = sample.amounts[name].stretch_of(part[at]) > 0
            # Unless the sum is exact, fewer columns may explain as much: the rest is their noise.
            sizes = range(1, min(len(factors), _MOST_INPUTS) + 1) if residual > _EXACT else ()
            fits = (n for n in sizes if _is_function(part[at], part[factors[:n]], is_usual))
            if n := next(fits, len(factors) if residual < LOOSE else 0):
                yield tuple(own_names[place] for place in sorted([at, *factors[:n]]))


def _explain_despite_dirt(terms: Floats) -> tuple[list[int], float]:
    """The terms that say most about the first one, and the share that they leave of it."""
    for _ in range(3):
        n_rows = terms.shape[1]
        inputs, residual = likely_inputs(correlations_of(terms), 0, n_rows, _MOST_TERMS)
        if residual > 0.4 or not inputs:
            return [], 1
        if residual < LOOSE or n_rows < 50:
            break
        given = np.vstack([terms[inputs], np.ones(n_rows)]).T
        misses = np.abs(given @ np.linalg.lstsq(given, terms[0])[0] - terms[0])
        if np.median(misses) ** 2 > np.mean(misses**2) / 5:  # Then it is not dirt.
            return inputs, residual
        terms = terms[:, np.argsort(misses)[: int(0.93 * n_rows)]]
    correlations, n_rows = correlations_of(terms), terms.shape[1]
    if not (needed := explain(correlations, 0, n_rows, _MOST_TERMS)):
        return inputs, 1
    residual = likely_inputs(correlations, 0, n_rows, _MOST_TERMS)[1]
    is_echo = residual > _EXACT and 1 - correlations[0, needed[0]] ** 2 < 10 * LOOSE
    return needed[:1] if is_echo else needed, residual


def _is_function(results: Floats, inputs: Floats, is_usual: Flags) -> bool:
    """Whether a plane through the rows around a row nearly gives its result, for most rows.

    Seen closely enough, every formula is a plane. Noise is not.
    """
    tried, n_near = np.flatnonzero(is_usual)[:_TRIED_ROWS], 2 * len(inputs) + 3
    if len(tried) < _TRIED_ROWS or len(results) < 5 * n_near:
        return False
    scaled = standardized(inputs)
    gaps = scaled[:, None] - scaled[:, tried, None]  # (inputs, tried rows, rows)
    distances = (gaps * gaps).sum(axis=0)
    distances[np.arange(len(tried)), tried] = np.inf
    near = np.argpartition(distances, n_near)[:, :n_near]
    around = np.take_along_axis(gaps, near[None], axis=2)
    planes = np.linalg.pinv(np.vstack([np.ones_like(around[:1]), around]).transpose(1, 2, 0))
    misses = np.abs((planes[:, 0] * results[near]).sum(axis=1) - results[tried])
    low, high = np.quantile(results[is_usual], [0.25, 0.75])
    return bool(np.median(misses) < 0.015 * (high - low))

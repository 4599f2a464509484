"""Finds categories that are bands of a score: a weighted sum of amounts, or a product of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fairframe._columns.amounts import Flags, Floats
from fairframe._columns.ties.null_space import Places, complete_parts, standardized
from fairframe._columns.ties.sample import DIRT, Codes, Sample
from fairframe._columns.ties.tie import Tie
from fairframe._columns.ties.values import Hashes, Quantity, Values

_MOST_AMOUNTS, _MOST_TARGETS, _MOST_GRADES = 16, 64, 12
_GLANCE_ROWS = 256


@dataclass(frozen=True, eq=False)
class Grade(Tie):
    """The last column is the grade. The score is only estimated, so only a band's core is safe."""

    weights: Floats
    is_product: bool
    answers: Hashes  # From the lowest band.
    lows: Floats
    highs: Floats
    kind: ClassVar[str] = "grade"

    def __str__(self) -> str:
        return f"{self.columns[-1]} follows from {', '.join(self.columns[:-1])} together"

    @property
    def pinned(self) -> tuple[str, ...]:
        return ()

    def keeps(self, new: Values, donors: Values) -> Flags:
        inputs = np.stack([new.numbers(name) for name in self.columns[:-1]])
        scores = self.weights @ (np.log(inputs) if self.is_product else inputs)
        is_own = self.answers[:, None] == new.hashes(Quantity(self.columns[-1]))
        is_core = (self.lows[:, None] <= scores) & (scores <= self.highs[:, None])
        return (is_own & is_core).any(axis=0) | ~is_own.any(axis=0)


def find_grades(sample: Sample, explained: set[str]) -> Iterator[Grade]:
    names = sample.movers[:_MOST_AMOUNTS]
    targets = [
        at
        for at, name in enumerate(sample.values.columns)
        if name not in (*explained, *sample.keys) and 0 < sample.codes[at].max() < _MOST_GRADES
    ][:_MOST_TARGETS]
    if len(names) < 2 or not targets or sample.values.height < 100:
        return
    values = np.stack([sample.usual(name) for name in names])
    for is_product in (False, True):
        points = np.log(np.where(values > 0, values, np.nan)) if is_product else values
        for columns, rows in complete_parts(points):
            part, codes = (
                points[np.ix_(columns, rows)],
                sample.codes[np.ix_(np.array(targets), rows)],
            )
            for at in _promising(part[:, :_GLANCE_ROWS], codes[:, :_GLANCE_ROWS]):
                known, target = np.flatnonzero(codes[at] >= 0), sample.quantities[targets[at]]
                weights = _direction(part[:, known], codes[at, known])
                used = np.flatnonzero(weights)
                scores = weights @ part[:, known]
                if len(used) > 1 and (cores := _cores(scores, codes[at, known])):
                    tied = (*(names[column] for column in columns[used]), target.name)
                    answers = sample.values.hashes(target)[rows[known[cores[0]]]]
                    yield Grade(tied, weights[used], is_product, answers, *cores[1:])


def _promising(points: Floats, codes: Codes) -> list[int]:
    """The targets whose values lie far apart: two halves of a normal score explain 64% of it."""
    whitened = np.linalg.qr(standardized(points).T)[0]
    is_grade = codes[:, None] == np.arange(_MOST_GRADES, dtype=codes.dtype)[:, None]
    counts = is_grade.sum(axis=2)
    between = (((is_grade @ whitened) ** 2).sum(axis=2) / np.maximum(counts, 1)).sum(axis=1)
    by_chance = np.count_nonzero(counts, axis=1) * len(points) / points.shape[1]
    return np.flatnonzero(between - by_chance > 0.3).tolist()


def _direction(points: Floats, codes: Codes) -> Floats:
    """Fisher's discriminant, without the columns that have little part in it."""
    is_grade = codes == np.unique(codes)[:, None]
    spreads, weights = points.std(axis=1), np.ones(len(points))
    for _ in range(2):
        used = np.flatnonzero(weights * spreads)
        whitened, back = np.linalg.qr(standardized(points[used]).T)
        means = is_grade @ whitened / np.sqrt(is_grade.sum(axis=1, keepdims=True))
        found = np.linalg.lstsq(back, np.linalg.svd(means)[2][0])[0]
        weights[:] = 0
        weights[used] = found / spreads[used] * (np.abs(found) > 0.1 * np.abs(found).max())
    return weights


def _cores(scores: Floats, codes: Codes) -> tuple[Places, Floats, Floats] | None:
    """A row of each band, and the scores between which it is safe. None if the bands overlap."""
    grades, firsts, counts = np.unique(codes, return_index=True, return_counts=True)
    order = np.argsort(np.bincount(codes, scores)[grades] / counts)
    ranking = np.argsort(scores)
    n_misplaced = np.count_nonzero(codes[ranking] != np.repeat(grades[order], counts[order]))
    if len(order) < 2 or n_misplaced > min(DIRT * len(codes), (len(codes) - counts.max()) / 5):
        return None
    ranked = scores[ranking]
    # An error in the weights blurs each edge by about as much, in units of the score.
    edges = np.cumsum(counts[order])[:-1]
    reach = 3 * n_misplaced // len(edges) + 8
    widths = ranked.take(edges + reach, mode="clip") - ranked.take(edges - reach, mode="clip")
    margin = np.median(widths) / 2
    lows, highs = ranked[edges] + margin, ranked[edges - 1] - margin
    return firsts[order], np.append(-np.inf, lows), np.append(highs, np.inf)

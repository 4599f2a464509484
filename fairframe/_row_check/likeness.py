"""How like its real rows the new rows of one subgroup are: as a whole, and one by one."""

from functools import cache
from typing import Any

import numpy as np

from fairframe._columns.amounts import Floats, Numbers
from fairframe._columns.roles import spread
from fairframe._columns.ties.trees import BINS, Lesson, boost
from fairframe._columns.ties.values import Ranks, ranked
from fairframe._neighbors.features import Features, factorize
from fairframe._neighbors.leaves import Points, Rows, sort_into_leaves
from fairframe._neighbors.search import search
from fairframe._row_check.mixed import Mixed

Row = dict[str, Any]
Shift = tuple[str, float, float]  # A column, how far it moved, and how far chance moves it.

_MOST_LEARNT = 1_500  # Of each side, in each of the classifier's two folds.
_LEAST_LEARNT = 30
# Rows of each side, for shifts and for near copies: the most, and the fewest in a wide table.
_SHIFTED, _COMPARED = (10_000, 3_000), (2_000, 300)
_ENOUGH_APART = 40  # A search takes as many features as it needs for two rows to differ in 40.


class Subgroup:
    """Its `n_real` real rows come first and then its new ones, each in random order."""

    def __init__(self, mixed: Mixed, number: int, seed: int) -> None:
        self.mixed, self.random = mixed, np.random.default_rng(seed)
        own = np.flatnonzero(mixed.subgroups == number)
        real, new = (self.random.permutation(own[mixed.is_new[own] == side]) for side in (0, 1))
        self.places, self.n_real = np.append(real, new), len(real)
        self.real, self.new = np.split(np.arange(len(own)), [len(real)])
        self.n_drawn = mixed.rows_to_take(*_SHIFTED)
        # (features, rows). Text is hashed, and adding 0 makes -0 into 0.
        self.numbers = np.array([mixed.values.numbers(n)[self.places] + 0 for n in mixed.features])
        self.bits = self.numbers.view(np.uint64)  # In which one null equals another.
        # The nearest row is the same in a random choice of the features of a wide table.
        order = self.random.permutation(len(self.bits))
        n_apart = np.cumsum([np.mean(self.bits[at] != self.bits[at, 0]) for at in order])
        self.searched = np.sort(order[: n_apart.searchsorted(_ENOUGH_APART)])
        self.codes = np.array([factorize(self.bits[at])[0] for at in self.searched])

    def figures(self) -> Row:
        """Its row of `Findings.subgroups`."""
        parents = self.parents()
        children = np.unique_counts(parents[0]).counts
        drawn = np.append(self.real[: self.n_drawn], self.new[: self.n_drawn])
        names, measures = self._measures(drawn)
        _, ranks, below, _ = ranked(measures)
        by_rank = np.ceil((below + 1) * np.float32((BINS - 2) / len(drawn)))
        bins = np.where(ranks.max(axis=1, keepdims=True) < BINS - 1, ranks + 1, by_rank)
        is_text = np.array([name in self.mixed.roles.categories for name in names])
        lesson = Lesson(bins.T.astype(np.uint8, "C"), is_text, drawn, 0, 0, np.arange(len(names)))
        reals, news = self._folds(parents)
        auc = _auc(lesson, reals, news, _LEAST_LEARNT)
        halves = [own[::2] for own in reals], [own[1::2] for own in reals]
        shifts = self._shifts(drawn, names, ranks + 1)
        return self._near_copies() | {
            "auc": auc,
            "auc_real": auc and _auc(lesson, *halves, _LEAST_LEARNT // 2),
            **dict(zip(("moved_most", "moved", "moved_real"), shifts[0], strict=True)),
            "n_parents": len(children),
            "most_per_parent": children.max(),
            "most_per_parent_even": -(-len(self.new) // self.n_real),
            "shifts": shifts,
        }

    def parents(self) -> Numbers:
        """(2, new rows): places in the table. Without provenance, the nearest rows stand in."""
        mixed, (real, new) = self.mixed, np.split(self.places, [self.n_real])
        if mixed.recorded_parents is not None:
            return mixed.recorded_parents[:, new]
        twins = np.full(mixed.rows.height, -1)
        twins[mixed.contents[real]] = real
        parents = np.tile(twins[mixed.contents[new]], (2, 1))
        if len(moved := np.flatnonzero(parents[0] < 0)):
            names = [mixed.features[at] for at in self.searched]
            numbers = self.numbers[self.searched[[name in mixed.numbers for name in names]]]
            codes = self.codes[[name in mixed.roles.categories for name in names]]
            found = self._nearest_real(Features(numbers, codes).points(), self.new[moved], k=2)
            parents[:, moved] = real[found[:, [0, -1]].T] if found.size else real[0]
        return parents

    def _nearest_real(self, points: Points, asked: Numbers, k: int) -> Rows:
        """(asked, k): for some of the rows, the nearest other real ones."""
        needed = np.union1d(self.real, asked)
        leaves = sort_into_leaves(points.take(needed, axis=1))
        return search(leaves, k, needed.searchsorted(asked), among=needed < self.n_real).rows

    def _measures(self, rows: Numbers) -> tuple[list[str], Floats]:
        """(measures, rows), with the feature of each. An embedding has one for each dimension."""
        names, parts = list[str](), list[Floats]()
        for name, numbers in zip(self.mixed.features, self.numbers, strict=True):
            if width := self.mixed.roles.embeddings.get(name):
                parts += list(spread(self.mixed.values[name][self.places[rows]], width).T)
            else:
                parts.append(numbers[rows])
            names += [name] * (width or 1)
        return names, np.array(parts)

    def _folds(self, parents: Numbers) -> tuple[list[Numbers], list[Numbers]]:
        """The real rows of each of two folds and the new ones, by their places among the drawn.

        A model that had learnt a parent as real would call its child real too, and seem worse than
        chance. So equal rows share a fold, and a new row is used only if both its parents do.
        """
        mixed, real = self.mixed, self.places[: self.n_real]
        folds = self.random.integers(2, size=len(mixed.contents))[mixed.contents]
        if (people := mixed.roles.people).column or people.shared:
            firsts = people.numbers(mixed.rows[real])
            folds[real] = folds[real if firsts is None else real[firsts]]
        own, (first, second) = folds[real[: self.n_drawn]], folds[parents[:, : self.n_drawn]]
        news = [len(own) + np.flatnonzero((first == fold) & (second == fold)) for fold in (0, 1)]
        return [np.flatnonzero(own == fold) for fold in (0, 1)], news

    def _near_copies(self) -> Row:
        """Of each side: the share that equal another real row in nine tenths of the features."""
        is_copy, n_features = self.mixed.is_copy[self.places], len(self.bits)
        sides = {"near_copies": self.new, "near_copies_real": self.real}
        shares = {name: is_copy[side].mean() for name, side in sides.items()}
        if n_features < 10 or self.n_real < 2:
            return shares
        n_asked = self.mixed.rows_to_take(*_COMPARED)
        asked = [side[~is_copy[side]][:n_asked] for side in sides.values()]
        rows = np.concatenate(asked)
        nearest = self._nearest_real(self.codes.astype(np.float32), rows, k=1)[:, 0]
        is_near = (self.bits[:, rows] != self.bits[:, nearest]).sum(axis=0) <= n_features // 10
        for name, own in zip(sides, np.split(is_near, [len(asked[0])]), strict=True):
            shares[name] += (1 - shares[name]) * own.sum() / max(len(own), 1)
        return shares

    def _shifts(self, drawn: Numbers, names: list[str], ranks: Ranks) -> list[Shift]:
        """How far each column moved, the furthest beyond chance first. Rank 0 is null.

        That is Kolmogorov-Smirnov's distance for numbers, the total variation for text, and the
        worst of its dimensions for an embedding.
        """
        roles, n_real = self.mixed.roles, min(self.n_real, self.n_drawn)
        n_new, found = len(drawn) - n_real, []

        @cache  # Amounts that never repeat all have the same counts.
        def by_chance(counts: tuple[int, ...], is_text: bool) -> float:
            shares = np.array(counts) / n_real
            draws = self.random.multinomial(n_new, shares, 10) / n_new
            return float(_distance(draws - shares, is_text).mean())

        for name, own in zip(names, ranks, strict=True):
            is_text, size = name in roles.categories, own.max() + 1
            real, new = (np.bincount(side, minlength=size) for side in (own[:n_real], own[n_real:]))
            # Chance does much the same to 256 runs of numbers as to them all, and far quicker.
            runs = real if is_text else np.bincount(np.cumsum(real) * 256 // n_real, real)
            moved = _distance(new / n_new - real / n_real, is_text)
            found.append((name, float(moved), by_chance(tuple(runs.tolist()), is_text)))
        shifts: dict[str, Shift] = {}
        for shift in sorted(found, key=lambda shift: shift[2] - shift[1]):
            shifts.setdefault(shift[0], shift)
        return list(shifts.values())


def _auc(lesson: Lesson, firsts: list[Numbers], seconds: list[Numbers], least: int) -> float | None:
    """How well trees tell two kinds of row apart, in the one of two folds that they did not see."""
    if min(map(len, [*firsts, *seconds])) < least:
        return None
    folds = [(a[:_MOST_LEARNT], b[:_MOST_LEARNT]) for a, b in zip(firsts, seconds, strict=True)]
    scores = []
    for seen, unseen in (folds, folds[::-1]):
        sizes, rows = list(map(len, [*seen, *unseen])), np.concatenate([*seen, *unseen])
        truths, n_seen = np.repeat([0.0, 1.0, 0.0, 1.0], sizes), sizes[0] + sizes[1]
        misses = truths - truths[:n_seen].mean()
        # They are judged by the seen rows, so that the unseen ones have no say in when they stop.
        boost(lesson._replace(rows=rows, n_seen=n_seen, n_judged=n_seen), misses, rounds=12)
        first, second = np.split((truths - misses)[n_seen:].round(9), [sizes[2]])
        first.sort()  # A tie counts half.
        n_below = first.searchsorted(second, "left") + first.searchsorted(second, "right")
        scores.append(n_below.mean() / 2 / len(first))
    return float(np.mean(scores))


def _distance(gaps: Floats, is_text: bool) -> Floats:
    return abs(gaps).sum(axis=-1) / 2 if is_text else abs(gaps.cumsum(axis=-1)).max(axis=-1)

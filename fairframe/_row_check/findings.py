"""Everything that a check of new rows finds. It holds figures, and nobody's row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from numpy.random import Generator
from threadpoolctl import threadpool_limits

from fairframe._columns.amounts import FEW_LEVELS, Flags, Floats, Numbers
from fairframe._columns.ties import Tie
from fairframe._columns.ties.trees import BINS, Lesson, boost
from fairframe._columns.ties.values import Ranks, ranked
from fairframe._errors import printable
from fairframe._groups.census import Census
from fairframe._groups.spec import Spec
from fairframe._neighbors.features import Features
from fairframe._neighbors.jit import in_parallel
from fairframe._options import MIN_CELL
from fairframe._row_check.mixed import Mixed, nearest_real
from fairframe._row_check.validity import count_breaks
from fairframe._tables.table import Table, values_of

Bar = tuple[str, int, int]  # Some values in words, and their real and new rows.

MOST_STUDIED = 20  # Subgroups that get a classifier, shifts and parents: those that grew most.
_MOST_ROWS = 10_000  # Of each side, for shifts. That puts a share within a point.
_MOST_LEARNT = 1_500  # Of each side, in each of the classifier's two folds.
_LEAST_LEARNT = 30
_MOST_COMPARED = 100_000  # Cells of each side, for near copies: 2,000 rows of 50 features.
_MOST_DRAWN = 6  # Columns of one subgroup.
_MOST_BARS = 6
_STUDY = {
    **dict.fromkeys(["near_copies", "near_copies_real", "auc", "auc_real"], pl.Float64),
    "moved_most": pl.String,
    **dict.fromkeys(["moved", "moved_real"], pl.Float64),
    **dict.fromkeys(["n_parents", "most_per_parent", "most_per_parent_even"], pl.Int64),
}
_TIES = {
    "tie": pl.String,
    **dict.fromkeys(["n_broken", "n_broken_real", "n_unproven"], pl.Int64),
    **dict.fromkeys(["error", "error_real"], pl.Float64),
}


@dataclass(frozen=True)
class Drift:
    """How far a column's distribution in the new rows is from that in the real ones."""

    column: str
    moved: float
    moved_real: float  # For as many rows drawn from the real ones: what chance alone gives.
    bars: list[Bar]


@dataclass(frozen=True)
class Findings:
    census: Census
    subgroups: pl.DataFrame  # The most grown first, by `group` and then `favorable` or `label`.
    shifts: list[list[Drift]]  # For the first subgroups, the furthest beyond chance first.
    ties: pl.DataFrame
    blank: list[str]
    borrowed: dict[str, int]  # For each identifier, the new rows that hold a real row's.
    knows_parents: bool
    origin: dict[str, Any]

    @classmethod
    def of(cls, table: Table, spec: Spec, rules: Sequence[Tie] = (), seed: int = 0) -> "Findings":
        mixed = Mixed.of(table, spec)
        is_new = mixed.is_new
        n_new = np.bincount(mixed.subgroups[is_new] + 1)[1:]
        grown = np.argsort(-n_new, kind="stable")[: min(np.count_nonzero(n_new), MOST_STUDIED)]
        jobs: list[Callable[[], Any]] = [partial(count_breaks, mixed, rules, seed)]
        jobs += [partial(_study, mixed, seed, subgroup) for subgroup in grown]
        with threadpool_limits(1):  # On a busy machine, BLAS's threads mostly wait for each other.
            breaks, *studies = in_parallel(lambda job: job(), jobs)
        ties = [
            (text, is_broken[is_new].sum(), is_broken[~is_new].sum(), n_unproven, *errors)
            for text, is_broken, n_unproven, errors in breaks
        ]
        counts = _shares(mixed, np.any([np.zeros_like(is_new), *(c.is_broken for c in breaks)], 0))
        figures = [own for own, _ in studies] + [{}] * (counts.height - len(studies))
        studied = (pl.Series(n, [own.get(n) for own in figures], t) for n, t in _STUDY.items())
        named = mixed.census.parts_of(counts["subgroup"])
        return cls(
            census=mixed.census,
            subgroups=named.hstack(counts.drop("subgroup")).with_columns(studied),
            shifts=[shifts for _, shifts in studies],
            ties=pl.DataFrame(sorted(ties, key=lambda tie: -tie[1]), _TIES, orient="row"),
            blank=mixed.blank,
            borrowed={name: n for name in mixed.identifiers if (n := _n_borrowed(mixed, name))},
            knows_parents=mixed.recorded_parents is not None,
            origin=table.origin(len(is_new)),
        )

    def names(self) -> list[str]:
        """The subgroups in words."""
        groups = self.census.names(self.subgroups["group"])
        classes, sides = self.subgroups[:, 1], ("unfavorable", "favorable")
        names = [printable(own) if self.census.is_by_class else sides[own] for own in classes]
        return [f"{group}, {own}" for group, own in zip(groups, names, strict=True)]


def _n_borrowed(mixed: Mixed, name: str) -> int:
    is_given = values_of(mixed.rows, name).is_not_null().to_numpy()
    return int((mixed.has_real_twin(mixed.kinds([name])) & is_given & mixed.is_new).sum())


def _shares(mixed: Mixed, is_broken: Flags) -> pl.DataFrame:
    """What is counted over every row, for each subgroup that grew, the most grown first."""
    # In a tiny table, an amount has few values too, but they do not repeat.
    few = min(FEW_LEVELS, mixed.n_real / 10)
    discrete = [name for name in mixed.roles.numbers if len(mixed.ties.amounts[name].levels) <= few]
    flags = {
        "broken_ties": is_broken,
        "unseen": ~mixed.has_real_twin(mixed.kinds([*mixed.roles.categories, *discrete])),
        "copies": mixed.has_real_twin(mixed.contents),
    }
    is_new = pl.col("is_new")
    shares = {
        name + suffix: pl.col(name).filter(side).mean()
        for name in flags
        for suffix, side in {"": is_new, "_real": ~is_new}.items()
    }
    return (
        pl.DataFrame({"subgroup": mixed.subgroups, "is_new": mixed.is_new, **flags})
        .group_by("subgroup")
        .agg(n_real=(~is_new).sum().cast(pl.Int64), n_new=is_new.sum().cast(pl.Int64), **shares)
        .filter(pl.col("n_new") > 0, pl.col("subgroup") >= 0)
        .sort("n_new", "subgroup", descending=[True, False])
    )


def _study(mixed: Mixed, seed: int, subgroup: int) -> tuple[dict[str, Any], list[Drift]]:
    random = np.random.default_rng(seed)
    real, new = map(random.permutation, mixed.sides(subgroup))
    if not (len(real) and mixed.features):
        return {}, []
    parents = mixed.parents(real, new)
    children = np.unique_counts(parents[0]).counts
    n_real, places = min(len(real), _MOST_ROWS), np.append(real[:_MOST_ROWS], new[:_MOST_ROWS])
    names, measures = mixed.measures(places)
    _, codes, below, _ = ranked(measures)
    shifts = _shifts(mixed, places, n_real, names, codes + 1, random)  # 0 is null.

    # A model that had learnt a parent as real would call its child real too, and seem worse than
    # chance. So equal rows share a fold, and a new row is used only if both its parents do.
    folds = random.integers(2, size=len(mixed.contents))[mixed.contents]
    if (people := mixed.roles.people.numbers(mixed.rows[real])) is not None:
        folds[real] = folds[real[people]]
    first, second = folds[parents[:, :_MOST_ROWS]]
    reals = [np.flatnonzero(folds[places[:n_real]] == fold) for fold in (0, 1)]
    news = [n_real + np.flatnonzero((first == fold) & (second == fold)) for fold in (0, 1)]
    by_rank = np.ceil((below + 1) * np.float32((BINS - 2) / len(places)))
    bins = np.where(codes.max(axis=1, keepdims=True) < BINS - 1, codes + 1, by_rank)
    is_text = np.array([name in mixed.roles.categories for name in names])
    lesson = Lesson(bins.T.astype(np.uint8, "C"), is_text, places, 0, 0, np.arange(len(names)))
    auc = _auc(lesson, reals, news, _LEAST_LEARNT)
    halves = [own[::2] for own in reals], [own[1::2] for own in reals]
    near_real, near_new = _near_copies(mixed, real, new)
    return {
        "near_copies": near_new,
        "near_copies_real": near_real,
        "auc": auc,
        "auc_real": auc and _auc(lesson, *halves, _LEAST_LEARNT // 2),
        "moved_most": shifts[0].column,
        "moved": shifts[0].moved,
        "moved_real": shifts[0].moved_real,
        "n_parents": len(children),
        "most_per_parent": int(children.max()),
        "most_per_parent_even": -(-len(new) // len(real)),
    }, shifts


def _near_copies(mixed: Mixed, real: Numbers, new: Numbers) -> list[float]:
    """Of each side: the share that equal another real row in nine tenths of the features."""
    is_copy, n_spare = mixed.has_real_twin(mixed.contents), len(mixed.features) // 10
    shares = [float(is_copy[side].mean()) for side in (real, new)]
    if not n_spare or len(real) < 2:
        return shares
    n_asked = max(_MOST_COMPARED // max(len(mixed.features), 50), 300)
    asked = np.flatnonzero(~is_copy[real])[:n_asked]
    places = np.append(real, new[~is_copy[new]][:n_asked])
    points = Features.of(mixed.rows[places], (), mixed.features).points()  # All as categories.
    found = nearest_real(points, len(real), np.append(asked, np.arange(len(real), len(places))), 1)
    is_near = found.distances[:, 0] * len(mixed.features) < n_spare + 0.5
    sides = zip(shares, np.split(is_near, [len(asked)]), strict=True)
    return [share + (1 - share) * float(own.sum()) / max(len(own), 1) for share, own in sides]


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


def _shifts(
    mixed: Mixed, places: Numbers, n_real: int, names: list[str], codes: Ranks, random: Generator
) -> list[Drift]:
    """Kolmogorov-Smirnov for numbers, total variation for text, and an embedding's worst part."""
    found, n_new = [], len(places) - n_real
    for name, own in zip(names, codes, strict=True):
        is_text, (real, new) = name in mixed.roles.categories, _counts(own, n_real)
        moved = _distance(new / n_new - real / n_real, is_text)
        # Chance does much the same to 256 runs of numbers as to them all, and far quicker.
        shares = (real if is_text else np.bincount(np.cumsum(real) * 256 // n_real, real)) / n_real
        by_chance = _distance(random.multinomial(n_new, shares, 10) / n_new - shares, is_text)
        found.append((Drift(name, float(moved), float(by_chance.mean()), []), own))
    shifts: dict[str, Drift] = {}
    for shift, own in sorted(found, key=lambda pair: pair[0].moved_real - pair[0].moved):
        name = shift.column
        if len(shifts) < _MOST_DRAWN and name not in mixed.roles.embeddings:
            levels = values_of(mixed.rows, name)[places[np.unique(own, return_index=True)[1]]]
            levels = levels[1:] if own.min() == 0 else levels
            shift.bars.extend(_bars(levels, name in mixed.roles.categories, *_counts(own, n_real)))
        shifts.setdefault(name, shift)
    return list(shifts.values())


def _counts(codes: Ranks, n_real: int) -> list[Numbers]:
    return [np.bincount(side, minlength=codes.max() + 1) for side in np.split(codes, [n_real])]


def _distance(gaps: Floats, is_text: bool) -> Floats:
    return abs(gaps).sum(axis=-1) / 2 if is_text else abs(gaps.cumsum(axis=-1)).max(axis=-1)


def _bars(levels: pl.Series, is_text: bool, real: Numbers, new: Numbers) -> list[Bar]:
    """From the counts of null and of each level. Naming a rare value could point to a person."""
    n_null, n_new_null, real, new = real[0], new[0], real[1:], new[1:]
    known = np.arange(len(real))
    if is_text or real.sum() < MIN_CELL or (len(real) <= _MOST_BARS and real.min() >= MIN_CELL):
        order = np.argsort(-real, kind="stable") if is_text else known
        named = order[:_MOST_BARS][real[order[:_MOST_BARS]] >= MIN_CELL]
        words = [*map(_words, levels[named]), "other"]
        runs = np.split(order, known[: len(named)] + 1)
    else:
        ends = np.unique(real.cumsum().searchsorted(real.sum() * np.arange(0.1, 1, 0.2)))
        edges = levels[ends]
        if edges.dtype == pl.Datetime and edges.dt.date().n_unique() == len(edges) > 1:
            edges = edges.dt.date()
        words = [*(f"up to {_words(edge)}" for edge in edges), f"over {_words(edges[-1])}"]
        runs = np.split(known, ends + 1)
    bars = [(text, real[run].sum(), new[run].sum()) for text, run in zip(words, runs, strict=True)]
    return [bar for bar in [*bars, ("missing", n_null, n_new_null)] if any(bar[1:])]


def _words(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1_000 else f"{value:.4g}"
    return printable(value)

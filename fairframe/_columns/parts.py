"""Splits rows into parts that keep each stratum's share, and each person's rows together."""

import numpy as np
from numpy.typing import NDArray

from fairframe._columns.repeats import Numbers

Flags = NDArray[np.bool_]


def hold_out(strata: Numbers, people: Numbers | None, share: float, seed: int) -> Flags:
    """Choose about `share` of each stratum's rows. Strata and people are numbers from 0."""
    random = np.random.default_rng(seed)
    if people is None:
        return _hold_out_rows(strata, share, random)
    return _hold_out_people(strata, people, share, random)


def deal_folds(strata: Numbers, people: Numbers | None, n_folds: int, seed: int) -> Numbers:
    """Each row's fold, from 0."""
    folds = np.zeros(len(strata), dtype=np.int64)
    for fold in range(n_folds - 1, 0, -1):
        left = np.flatnonzero(folds == 0)
        theirs = None if people is None else people[left]
        folds[left[hold_out(strata[left], theirs, 1 / (fold + 1), seed + fold)]] = fold
    return folds


def _hold_out_rows(strata: Numbers, share: float, random: np.random.Generator) -> Flags:
    sizes = np.bincount(strata)
    # Largest remainders: each stratum is within a row of its share, and so is the whole.
    n_kept = len(strata) - int(np.ceil(round(len(strata) * share, 6)))
    kept, remainders = np.divmod(sizes * n_kept, len(strata))
    kept[np.lexsort((random.random(len(sizes)), -remainders))[: n_kept - kept.sum()]] += 1
    return _all_but(kept, strata, random)


def _hold_out_people(
    strata: Numbers, people: Numbers, share: float, random: np.random.Generator
) -> Flags:
    """People with as many rows in each stratum are of one kind, and each kind gives its share.

    That leaves at most one person of each kind, who goes to the part that most lacks such rows.
    """
    _, people, n_rows = np.unique(people, return_inverse=True, return_counts=True)
    # A sum of random marks tells kinds apart without a table of people by strata.
    marks = np.zeros(len(n_rows), dtype=np.uint64)
    np.add.at(marks, people, random.integers(2**64, size=strata.max() + 1, dtype=np.uint64)[strata])
    _, examples, kinds, n_people = np.unique_all(marks)
    held, fractions = np.divmod(np.round(n_people * share, 6), 1)

    by_person, ends = strata[np.argsort(people, kind="stable")], np.cumsum(n_rows)
    surplus = np.zeros(strata.max() + 1)  # Rows held out beyond each stratum's share, so far.
    urgency = np.bincount(strata).clip(min=1) ** -0.5  # A row means more to a small stratum.
    sizes = n_rows[examples] * random.uniform(0.5, 1, len(examples))
    for kind in np.argsort(-sizes):  # The small come last, and make up for the large.
        if fraction := fractions[kind]:
            person = examples[kind]
            own, rows = np.unique_counts(by_person[ends[person] - n_rows[person] : ends[person]])
            # Chance has a say, or the largest person would never be held out.
            lack = -(urgency[own] * rows) @ surplus[own] / (urgency[own] @ rows**2)
            is_held = fraction + lack > random.uniform(0.25, 0.75)
            held[kind] += is_held
            surplus[own] += (is_held - fraction) * rows
    return _all_but(n_people - held.astype(np.int64), kinds, random)[people]


def _all_but(kept: Numbers, kinds: Numbers, random: np.random.Generator) -> Flags:
    """True, but for `kept[kind]` items of each kind."""
    sizes, shuffled = np.bincount(kinds), random.permutation(len(kinds))
    narrow = kinds.astype(np.min_scalar_type(len(sizes)))  # numpy radix-sorts narrow integers.
    by_kind = shuffled[np.argsort(narrow[shuffled], kind="stable")]
    is_chosen = np.empty(len(kinds), dtype=bool)
    runs = np.column_stack([kept, sizes - kept]).ravel()
    is_chosen[by_kind] = np.repeat(np.tile([False, True], len(sizes)), runs)
    return is_chosen

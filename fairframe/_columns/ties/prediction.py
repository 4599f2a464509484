"""The one test that pins whatever no exact tie explains: can the other columns predict it?

A linear fit comes first, and small boosted trees then learn what it leaves. Errors are taken on
rows that were held out, as a share of the target's variance.
"""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairframe._columns.amounts import FEW_LEVELS, Flags, Floats, Places
from fairframe._columns.ties.formulas import regress
from fairframe._columns.ties.pairs import Lookup
from fairframe._columns.ties.trees import BINS, ROUNDS, Lesson, boost
from fairframe._columns.ties.values import Ranks, Sample, Tie, with_inputs
from fairframe._neighbors.jit import kernel

Scores = NDArray[np.float32]

_SHARES = (np.arange(1_024) + 0.5) / 1_024  # Of the rows that lie below a value.
# Finer towards the ends, where a rare flag has its threshold. Bin 0 is for null.
_BIN_OF_SHARE = (1 + np.arccos(1 - 2 * _SHARES) / np.pi * (BINS - 1)).astype(np.uint8)
# Tukey's approximation of normal scores, in which products are about as linear as sums.
_SCORE_OF_SHARE = (4.91 * (_SHARES**0.14 - (1 - _SHARES) ** 0.14)).astype(np.float32)
# A column is bound if no more than these shares of its error are left.
_OF_A_CLASS = 0.5  # Rules leave far less, and the census and bank tables far more.
_OF_A_LABEL = 0.2  # A model is meant to predict it. This takes an AUC of about 0.98.
_OF_AN_AMOUNT = 0.1  # A correlation of 0.95, which few measurements have.
_BEYOND_A_LINE = 0.4  # Of what a line leaves. Trees find little more in mere measurements.
RARE = 8  # A value in fewer rows cannot be learnt, and hardly any new row could contradict it.
_TRIAL_ROWS = 768  # One tree on so many rules out nearly every target.


class Target(NamedTuple):
    """A quantity's ranks, or whether it has one value, where it is not null."""

    at: int
    rows: Places  # In order, so those that are held out come last.
    values: Floats  # With mean 0 and variance 1.
    n_members: int = 0  # Of a class.


class Fit(NamedTuple):
    misses: Floats  # Of each row.
    left: float
    left_by_line: float  # Before the trees.
    removed: Floats  # By each quantity: (from the seen rows or the others, quantities).


class Predictor:
    """Predicts the quantities of a sample from each other. Rows from `n_seen` on are held out.

    Quantities that one of the `exact` ties joins never predict each other.
    """

    def __init__(
        self, sample: Sample, n_seen: int, exact: Sequence[Tie], n_real: int | None = None
    ) -> None:
        """Rows from `n_real` on are predicted, but have no say in anything."""
        self.n_real = n_real or sample.values.height
        self.sample, self.n_seen, (n_quantities, n_rows) = sample, n_seen, sample.codes.shape
        # The last column is for the line, so that the trees can bend it, or cut it.
        self.bins = np.zeros((n_rows, n_quantities + 1), dtype=np.uint8)
        self.scores = np.empty((n_quantities, n_rows), dtype=np.float32)
        _encode(sample.codes, sample.below, sample.above, sample.n_levels, self.bins, self.scores)
        self.is_text = np.append(sample.is_text, False)
        self.is_amount = ~sample.is_text & (sample.changes | (sample.n_levels > FEW_LEVELS))
        self.scores, self.correlations = _standardized(self.scores, n_seen)

        places = {name: place for place, name in enumerate(sample.values.columns)}
        ties = [tie for tie in exact if not isinstance(tie, Lookup) or tie.is_reversible]
        self.has_column, has_root = np.zeros((2, n_quantities, len(places)), dtype=bool)
        for at, (columns, part, _) in enumerate(sample.quantities):
            # A gap may follow from its first date, and an exception from the inputs of its tie.
            is_fixed = part in ("sum", "exception") and not sample.changes[at]
            roots = columns[-1:] if is_fixed else with_inputs(columns, ties)
            has_root[at, [places[name] for name in roots]] = True
            self.has_column[at, [places[name] for name in columns]] = True
        is_joined = np.array([has_root[:, roots].any(axis=1) for roots in has_root])
        self.is_apart = ~is_joined & (sample.n_levels > 1)

    def target(self, at: int, code: int | None = None) -> Target | None:
        """None if there are too few rows to learn from and to judge by."""
        rows = np.flatnonzero(self.sample.codes[at] >= 0)
        n_seen, n_real = np.searchsorted(rows, [self.n_seen, self.n_real])
        if n_seen < 30 or n_real - n_seen < 10 or self.sample.n_levels[at] < 2:
            return None
        if code is not None:
            is_member = self.sample.codes[at, rows] == code
            return Target(
                at, rows, (is_member - is_member.mean()) / is_member.std(), is_member.sum()
            )
        values = self.scores[at].astype(np.float64)
        if len(rows) < len(values):
            values = (values[rows] - values[rows].mean()) / values[rows].std()
        return Target(at, rows, values)

    def classes(self, at: int, clues: Scores, is_allowed: Flags) -> list[int]:
        """The values of a quantity whose rows stand out in some clue, the clearest first."""
        codes, n = self.sample.codes[at], self.sample.n_filled[at]
        counts = np.bincount(codes + 1)[1:]
        sums = np.zeros((len(counts), clues.shape[1]), dtype=np.float32)
        _add_up(codes, clues, sums)
        shifts = abs(sums - counts[:, None] * sums.sum(axis=0) / n)[:, is_allowed]
        fewer = np.minimum(counts, n - counts).clip(min=1)
        errors = shifts.max(axis=1, initial=0) / np.sqrt(fewer * (1 - fewer / n))
        # By standard errors alone, a rare class would never come before a common one.
        order = np.argsort(-errors / fewer**0.25, kind="stable")[: 1 if len(counts) == 2 else None]
        return order[(errors[order] > 4) & (fewer[order] >= RARE)].tolist()

    def clues(self, among: Flags) -> Scores:
        """(rows, twice the quantities): a class can lie high or low, or in the middle."""
        scores = self.scores[among].T
        return np.ascontiguousarray(np.hstack([scores, 1.6 * abs(scores)]))  # Both with variance 1.

    def fit(
        self, target: Target, is_allowed: Flags, goal: float = np.inf, is_trial: bool = False
    ) -> Fit:
        """A trial is one tree on a few rows, with a rare class well among them."""
        rows, values = target.rows, target.values
        inputs, weights, line = np.empty(0, np.intp), np.empty(0), np.zeros(len(rows))
        if not (is_trial and target.n_members):
            inputs, weights, line = self._line(target, is_allowed & ~self.sample.is_text)
        n_seen, n_judged = np.searchsorted(rows, [self.n_seen, self.n_real]).tolist()
        misses = values.copy() if target.n_members else values - line
        n_held, judged = n_judged - n_seen, misses[n_seen:n_judged]
        if is_trial:
            some = _for_trial(values[:n_seen], is_class=target.n_members > 0)
            rows, misses, line, n_seen = rows[some], misses[some], line[some], len(some)
            misses -= misses.mean()
            n_judged, judged = n_seen, misses
        left_by_line = float(judged @ judged) / len(judged)
        self.bins[rows, -1] = _as_bins(line)
        features = np.flatnonzero(np.append(is_allowed, len(inputs) > 0))
        lesson = Lesson(self.bins, self.is_text, rows, n_seen, n_judged, features)
        goal = max(goal, _eased(_BEYOND_A_LINE, target) * left_by_line)
        gains = boost(lesson, misses, 1 if is_trial else ROUNDS, goal)
        gains /= [[n_seen], [n_held]]
        by_line = gains[:, -1:] + (0 if target.n_members else max(1 - left_by_line, 0))
        gains[:, inputs] += by_line * weights**2 / (weights @ weights)
        return Fit(misses, float(judged @ judged) / len(judged), left_by_line, gains[:, :-1])

    def _line(self, target: Target, is_allowed: Flags) -> tuple[Places, Floats, Floats]:
        """A linear fit to the seen rows: its inputs, their weights, and its value in each row."""
        n_seen = int(np.searchsorted(target.rows, self.n_seen))
        scores, correlations = self.scores, self.correlations
        places, values = np.arange(len(scores)), target.values[:n_seen].astype(np.float32)
        if len(target.rows) < len(self.bins):  # Those rows have correlations of their own.
            scores = scores.take(target.rows, axis=1)
            leads = abs(np.einsum("ij,j", scores[:, :n_seen], values)) * is_allowed
            places = np.argsort(-leads, kind="stable")[:24]  # Since they cost their square.
            scores, correlations = _standardized(scores[places], n_seen)
        spread = np.sqrt(values @ values / n_seen) or 1
        if scores is self.scores and not target.n_members:
            shared = correlations[target.at]
        else:
            shared = np.einsum("ij,j", scores[:, :n_seen], values).astype(float) / n_seen / spread
        inputs, _ = regress(correlations, shared, is_allowed[places], n_seen)
        weights = spread * np.linalg.solve(correlations[inputs][:, inputs], shared[inputs])
        line = np.einsum("i,ij", weights.astype(np.float32), scores[inputs])
        return places[inputs], weights, line


@kernel
def _encode(
    codes: Ranks,
    below: Ranks,
    above: Ranks,
    n_levels: Ranks,
    bins: NDArray[np.uint8],
    scores: Scores,
) -> None:
    for at in range(len(codes)):
        n_filled = 0
        for code in codes[at]:
            n_filled += code >= 0
        scale = len(_SHARES) / 2 / (n_filled + 1)
        for row, code in enumerate(codes[at]):
            share = np.uint64(len(_SHARES) / 2 + (below[at, row] - above[at, row]) * scale)
            scores[at, row] = _SCORE_OF_SHARE[share]
            bins[row, at] = code + 1 if code < 0 or n_levels[at] < BINS else _BIN_OF_SHARE[share]


@kernel
def _add_up(codes: Ranks, clues: Scores, sums: Scores) -> None:
    for row, code in enumerate(codes):
        own, total = clues[row], sums[code]
        for at in range(len(own) if code >= 0 else 0):
            total[at] += own[at]


def _standardized(scores: Scores, n_seen: int) -> tuple[Scores, Floats]:
    """In place, by the seen rows. Also gives their correlations.

    Not by BLAS, whose threads can wait many milliseconds for each other on a busy machine.
    """
    seen = scores[:, :n_seen]
    scores -= seen.mean(axis=1, keepdims=True)
    products = np.einsum("ij,kj", seen, seen).astype(np.float64) / n_seen
    spreads = np.sqrt(np.diagonal(products)).clip(min=1e-2)
    scores /= spreads[:, None].astype(np.float32)
    # The ridge keeps a column from being chosen for its rounding errors.
    return scores, products / spreads / spreads[:, None] + 1e-5 * np.eye(len(spreads))


def _as_bins(values: Floats) -> NDArray[np.uint8]:
    """Evenly, over three standard deviations to either side of 0."""
    scale = BINS / 6 / (np.sqrt(values @ values / len(values)) or 1)
    return np.minimum(np.maximum(values * scale + BINS / 2, 0), BINS - 1).astype(np.uint8)


def _for_trial(values: Floats, is_class: bool) -> Places:
    if not is_class:
        return np.arange(min(len(values), 3 * _TRIAL_ROWS))
    is_rare = abs(values) > 1
    rare = np.flatnonzero(is_rare)[: _TRIAL_ROWS // 3]
    return np.concatenate([rare, np.flatnonzero(~is_rare)[: _TRIAL_ROWS - len(rare)]])


class Links:
    """Finds what a move would leave out of step, though no exact tie says so."""

    def __init__(self, predictor: Predictor, complete: set[str]) -> None:
        """The `complete` columns are pinned already, by ties whose inputs are all known."""
        self.predictor, self.sample, self.pinned = predictor, predictor.sample, set(complete)
        self.names = np.array(list(self.sample.values.columns), dtype=object)
        self.moves = np.array([name in self.sample.movers for name in self.names])

    def find(self, wanted: Flags) -> list[Tie]:
        """The ties of the `wanted` quantities."""
        predictor, sample, inputs = self.predictor, self.sample, dict[int, set[str]]()
        places = np.flatnonzero(wanted & predictor.is_amount).tolist()
        amounts = filter(None, map(predictor.target, places))
        # The best fit is likeliest to run the way that the table was computed.
        found = sorted((b for t in amounts for b in self._bound(t)), key=lambda b: b[1].left)
        for target, fit, is_allowed in chain(found, self._bound_classes(wanted & ~sample.changes)):
            own = {*sample.quantities[target.at].columns}
            used = {*self.names[self._inputs(target, fit, is_allowed)]}
            if (own | used) & sample.movers - self.pinned:
                used |= self._too_small_to_show(target, fit, used)
            if (own | used) & sample.movers:
                inputs.setdefault(target.at, set()).update(used - own)
                self.pinned |= own | used
        return [Tie((*sorted(used), *sample.quantities[at].columns)) for at, used in inputs.items()]

    def _bound_classes(self, wanted: Flags) -> Iterator[tuple[Target, Fit, Flags]]:
        predictor, sample = self.predictor, self.sample
        clues, is_count = predictor.clues(sample.changes), ~(predictor.is_amount | sample.is_text)
        for at in np.flatnonzero(wanted).tolist():
            if self.pinned >= sample.movers:
                return
            is_allowed = np.tile(predictor.is_apart[at, sample.changes], 2)
            codes: list[int | None] = [*predictor.classes(at, clues, is_allowed)]
            if codes and is_count[at] and sample.n_levels[at] > 2:
                codes.insert(0, None)  # A count is easier to learn whole than value by value.
            n_free = 0
            for target in filter(None, (predictor.target(at, code) for code in codes[:FEW_LEVELS])):
                found = list(self._bound(target))
                yield from found
                if (n_free := n_free + (not found)) == 3:  # The rest stand out even less.
                    break

    def _bound(self, target: Target) -> Iterator[tuple[Target, Fit, Flags]]:
        """The fits that bind a target, each with the quantities that it was allowed."""
        predictor, is_allowed = self.predictor, self.predictor.is_apart[target.at]
        is_amount = predictor.is_amount[target.at] and not target.n_members
        for _ in range(4):  # A column that merely echoes the target would hide where it comes from.
            fit, is_bound = (self._as_amount if is_amount else self._as_class)(target, is_allowed)
            if is_bound:
                yield target, fit, is_allowed
            if fit.left > 0.25 * (fit.left + fit.removed[0].sum()):
                return
            by_column = np.einsum("i,ij", fit.removed[0], predictor.has_column)
            if by_column.max() < 0.5 * fit.removed[0].sum():
                return
            is_allowed = is_allowed & ~predictor.has_column[:, by_column.argmax()]

    def _as_amount(self, target: Target, is_allowed: Flags) -> tuple[Fit, bool]:
        """Bound if a tenth is left, or if the movable amounts take trees far beyond any line."""
        predictor = self.predictor
        goal, share = _eased(_OF_AN_AMOUNT, target), _eased(_BEYOND_A_LINE, target)
        trial = predictor.fit(target, is_allowed, is_trial=True)
        if trial.left_by_line > 1.3 * goal and trial.left > 0.975 * trial.left_by_line:
            return trial._replace(left=1), False
        fit = predictor.fit(target, is_allowed, goal)
        if fit.left < goal or fit.left > share * fit.left_by_line:
            return fit, fit.left < goal
        return fit, fit.left < share * predictor.fit(target, is_allowed & ~self.sample.changes).left

    def _as_class(self, target: Target, is_allowed: Flags) -> tuple[Fit, bool]:
        """Bound if the movable amounts remove over half of the error that the others leave."""
        predictor, sample = self.predictor, self.sample
        trial = predictor.fit(target, is_allowed, is_trial=True)
        if trial.removed[0, sample.changes].sum() < 0.3 * trial.left:
            return trial, False
        is_key = sample.quantities[target.at].columns[0] in sample.keys
        share = _OF_A_LABEL if is_key else _eased(_OF_A_CLASS, target)
        fit = predictor.fit(target, is_allowed, share)
        if fit.left >= share * (fit.left + fit.removed[1].sum()):
            return fit, False
        fixed = predictor.fit(target, is_allowed & ~sample.changes)
        return fit, fit.left < share * fixed.left and fixed.left - fit.left > 0.8 * _one_row(target)

    def _inputs(self, target: Target, fit: Fit, is_allowed: Flags) -> Flags:
        """The columns that a fit needs. Trees also use some by chance, so it is tried without."""
        predictor, one_row = self.predictor, _one_row(target)
        seen, unseen = np.einsum("ki,ij->kj", fit.removed, predictor.has_column)
        is_at_stake = self.moves & [name not in self.pinned for name in self.names]
        is_used = (seen > 0.02 + one_row) | ((unseen > 0.01 * fit.left) & ~is_at_stake)
        doubtful = np.flatnonzero(~is_used & is_at_stake & (unseen > one_row / 4))
        for some in np.split(doubtful[np.argsort(-unseen[doubtful])], [1, 2, 4])[: len(doubtful)]:
            is_needed = is_allowed & ~predictor.has_column[:, is_at_stake & ~is_used].any(axis=1)
            if predictor.fit(target, is_needed).left < 1.2 * fit.left + 0.002 + one_row / 2:
                break
            is_used[some] = True
        return is_used

    def _too_small_to_show(self, target: Target, fit: Fit, inputs: set[str]) -> set[str]:
        """The amounts that could play a small part in a result, as a fee does, and not be seen."""
        sample = self.sample
        names = (inputs | sample.movers - self.pinned) & sample.movers
        steps = {n: sample.amounts[n].step for n in names if sample.values[n].dtype.is_numeric()}
        spreads = {name: np.nanstd(sample.values.numbers(name)) for name in steps}

        def n_like(name: str) -> int:
            return sum(
                steps.get(n) == steps[name] and spreads[name] < 1.5 * spreads[n] for n in inputs
            )

        if target.n_members or not self.predictor.is_amount[target.at]:
            # A class shows too little to go by. So a score of several like amounts takes the rest.
            return {name for name in steps if fit.left > 0.05 and n_like(name) >= 3}
        is_curved = fit.left < 0.6 * fit.left_by_line and fit.removed[0, sample.changes].sum() > 0.1
        if fit.left > 0.03 and not is_curved:  # Then what is left is noise, which hides nothing.
            return set()
        order, real = np.argsort(target.values), sample.measures[target.at, target.rows]
        predicted = target.values - fit.misses
        miss = np.median(abs(real - np.interp(predicted, target.values[order], real[order])))
        least_seen = 6 * miss / np.sqrt(len(real))  # Four standard errors, from a median.
        return {name for name, step in steps.items() if step and spreads[name] < least_seen}


def _one_row(target: Target) -> float:
    """The error that one wrong row of a class makes, in the quarter that is held out."""
    n, n_members = len(target.rows), target.n_members
    return 4 / (n_members * (1 - n_members / n)) if n_members else 0


def _eased(share: float, target: Target) -> float:
    """A share of the error that may be left. Trees leave more of a rule if they see few rows."""
    odds = share / (1 - share) * max(np.sqrt(3_000 / len(target.rows)), 1)
    return odds / (1 + odds)

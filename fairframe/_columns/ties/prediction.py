"""The one test that pins whatever no exact tie explains: can the other columns predict it?

A linear fit comes first, and small boosted trees then learn what it leaves. Errors are taken on
rows that were held out, as a share of the target's variance.
"""

from collections.abc import Iterator, Sequence
from itertools import chain, product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairframe._columns.amounts import FEW_LEVELS, Flags, Floats, Places
from fairframe._columns.ties.lines import SCORES, SHARES, mean_square, regress
from fairframe._columns.ties.trees import BINS, ROUNDS, Lesson, boost
from fairframe._columns.ties.values import DIRT, Ranks, Sample, Tie, with_inputs
from fairframe._neighbors.jit import in_parallel, kernel

Scores = NDArray[np.float32]

# Finer towards the ends, where a rare flag has its threshold. Bin 0 is for null.
_BIN_OF_SHARE = (1 + np.arccos(1 - 2 * SHARES) / np.pi * (BINS - 1)).astype(np.uint8)
# A column is bound if no more than these shares of its error are left.
_OF_A_CLASS = 0.5  # Rules leave far less, and the census and bank tables far more.
_OF_A_LABEL = 0.2  # A model is meant to predict it. This takes an AUC of about 0.98.
_OF_AN_AMOUNT = 0.1  # A correlation of 0.95, which few measurements have.
_BEYOND_A_LINE = 0.4  # Of what a line leaves. Trees find little more in mere measurements.
_FULL_ROWS = 3_000  # Those shares are for so many rows. Trees leave more of a rule in fewer.
_LEAST_SEEN, _LEAST_UNSEEN = 30, 10  # Rows. With fewer, nothing can be told.
RARE = 8  # A value in fewer rows cannot be learnt, and hardly any new row could contradict it.
_STANDS_OUT = 4  # Standard errors, by which a class must lie apart in some amount to be tried.
_MOST_FREE_CLASSES = 3  # Of one column. After so many that are free, the rest stand out even less.
_TRIAL_ROWS = 768  # One tree on so many rules out nearly every class. An amount gets three times.
# What that tree must remove for a full fit to be worth its time, as a share of what is left.
_PROMISING_CLASS, _PROMISING_AMOUNT = 0.3, 0.025
_MOST_ECHOES = 4  # Columns that merely echo a target, and so hide where it comes from.
_USED = 0.02  # A column that removes so much of a target's variance is no chance input.
_NEEDLESS = 1.2  # Nor is one without which the error grows by more than this factor.
_NOISE = 0.03  # Of a target's variance. A fit that leaves more has met noise, which hides nothing.
_LEAST_IN_A_SCORE = 3  # So many like amounts that predict a class are a score, with others to come.
_MANY_CLASSES = 32  # Columns. From here on the trees take most of the time, and can use threads.
_MOST_CANDIDATES = 24  # For a line on some rows only. Their correlations cost the square.


class Target(NamedTuple):
    """A quantity's ranks, or whether it has one value, where it is not null."""

    at: int
    rows: Places  # In order, so those that are held out come last.
    values: Floats  # With mean 0 and variance 1.
    one_row: float = 0  # For a class: the error that one wrong row makes, among those held out.

    def eased(self, share: float) -> float:
        """A share of the error that may be left, for as many rows as this has."""
        odds = share / (1 - share) * max((_FULL_ROWS / len(self.rows)) ** 0.5, 1)
        return float(odds / (1 + odds))


class Fit(NamedTuple):
    is_allowed: Flags  # The quantities that it could use.
    misses: Floats  # Of each row.
    left: float
    left_by_line: float  # Before the trees.
    removed: Floats  # By each quantity: (from the seen rows or the others, quantities).


class Predictor:
    """Predicts the quantities of a sample from each other. Rows from `n_seen` on are held out.

    Quantities that one of the `exact` ties joins never predict each other. Rows from `n_real` on
    are predicted, but have no say in anything.
    """

    def __init__(self, sample: Sample, n_seen: int, n_real: int, exact: Sequence[Tie]) -> None:
        self.sample, self.n_seen, self.n_real = sample, n_seen, n_real
        scales = (len(SHARES) / 2 / (sample.n_filled[:, None] + 1)).astype(np.float32)
        shares = (len(SHARES) / 2 + (sample.below - sample.above) * scales).astype(np.intp)
        is_own_bin = (sample.codes < 0) | (sample.n_levels[:, None] < BINS)
        # The last column is for the line, so that the trees can bend it, or cut it.
        self.bins = np.zeros((sample.values.height, len(shares) + 1), dtype=np.uint8)
        self.bins[:, :-1] = np.where(is_own_bin, sample.codes + 1, _BIN_OF_SHARE.take(shares)).T
        self.scores, self.correlations = _standardized(SCORES.take(shares), n_seen)
        self.is_text = np.append(sample.is_text, False)
        self.is_amount = ~sample.is_text & (sample.changes | (sample.n_levels > FEW_LEVELS))

        self.names = np.array(list(sample.values.columns), dtype=object)
        places = {name: place for place, name in enumerate(self.names)}
        self.has_column, has_root = np.zeros((2, len(shares), len(places)), dtype=bool)
        for at, (columns, part, _) in enumerate(sample.quantities):
            # A gap may follow from its first date, and an exception from the inputs of its tie.
            roots = columns[-1:] if part in ("gap", "exception") else with_inputs(columns, exact)
            has_root[at, [places[name] for name in roots]] = True
            self.has_column[at, [places[name] for name in columns]] = True
        is_joined = np.array([has_root[:, roots].any(axis=1) for roots in has_root])
        self.is_apart = ~is_joined & (sample.n_levels > 1)

    def targets(self, at: int, codes: Sequence[int | None] = (None,)) -> Iterator[Target]:
        """A quantity whole, for None, or some of its values. Nothing, with too few rows to tell."""
        rows = np.flatnonzero(self.sample.codes[at] >= 0)
        n_seen, n_real = rows.searchsorted([self.n_seen, self.n_real])
        if n_seen < _LEAST_SEEN or n_real - n_seen < _LEAST_UNSEEN or self.sample.n_levels[at] < 2:
            return
        for code in codes:
            own = self.scores[at] if code is None else self.sample.codes[at] == code
            values = own.take(rows).astype(np.float64)
            values -= values.sum() / len(rows)
            variance = mean_square(values)
            one_row = 0 if code is None else 4 / len(rows) / variance
            yield Target(at, rows, values / variance**0.5, one_row)

    def clues(self, among: Flags) -> Scores:
        """(rows, twice the quantities): a class can lie high or low, or in the middle."""
        scores = self.scores[among].T
        return np.ascontiguousarray(np.hstack([scores, 1.6 * abs(scores)]))  # Both with variance 1.

    def classes(self, at: int, clues: Scores, among: Flags) -> list[int]:
        """The values of a quantity whose rows stand out in the clues, the clearest first."""
        n, counts = self.sample.n_filled[at], np.bincount(self.sample.codes[at] + 1)[1:]
        if len(counts) < 2:
            return []
        sums = np.zeros((len(counts), clues.shape[1]), dtype=np.float32)
        _add_up(self.sample.codes[at], clues, sums)
        shifts = abs(sums - counts[:, None] * sums.sum(axis=0) / n)
        fewer, is_allowed = np.minimum(counts, n - counts), np.tile(self.is_apart[at, among], 2)
        errors = shifts[:, is_allowed].max(axis=1, initial=0) / np.sqrt(fewer * (1 - fewer / n))
        # By standard errors alone, a rare class would never come before a common one.
        order = np.argsort(-errors / fewer**0.25, kind="stable")[: 1 if len(counts) == 2 else None]
        return order[(errors[order] > _STANDS_OUT) & (fewer[order] >= RARE)].tolist()

    def fit(
        self, target: Target, is_allowed: Flags, goal: float = np.inf, is_trial: bool = False
    ) -> Fit:
        """A trial is one tree on a few rows, with a rare class well among them."""
        _, rows, values, is_class = target
        inputs, weights, line = np.empty(0, np.intp), np.empty(0), np.zeros(len(rows))
        if not (is_trial and is_class):
            inputs, weights, line = self._line(target, is_allowed & ~self.sample.is_text)
        n_seen, n_judged = rows.searchsorted([self.n_seen, self.n_real]).tolist()
        misses = values.copy() if is_class else values - line
        judged = misses[n_seen:n_judged]
        if is_trial:
            some = np.arange(min(n_seen, 3 * _TRIAL_ROWS))
            if is_class:
                is_rare = abs(values[:n_seen]) > 1
                rare = np.flatnonzero(is_rare)[: _TRIAL_ROWS // 3]
                some = np.append(rare, np.flatnonzero(~is_rare))[:_TRIAL_ROWS]
            rows, line, n_seen, n_judged = rows[some], line[some], len(some), len(some)
            judged = misses = misses[some] - misses[some].mean()
        left_by_line = mean_square(judged)
        bins = self.bins.copy() if len(inputs) else self.bins  # Other threads are fitting too.
        if len(inputs):  # Evenly, over three standard deviations to either side.
            scale = BINS / 6 / (mean_square(line) ** 0.5 or 1)
            bins[rows, -1] = np.minimum(np.maximum(line * scale + BINS / 2, 0), BINS - 1)
        features = np.flatnonzero(np.append(is_allowed, len(inputs) > 0))
        lesson = Lesson(bins, self.is_text, rows, n_seen, n_judged, features)
        goal = max(goal, target.eased(_BEYOND_A_LINE) * left_by_line)
        gains = boost(lesson, misses, 1 if is_trial else ROUNDS, goal) / [[n_seen], [len(judged)]]
        by_line = gains[:, -1:] + (0 if is_class else max(1 - left_by_line, 0))
        gains[:, inputs] += by_line * weights**2 / (weights @ weights)
        return Fit(is_allowed, misses, mean_square(judged), left_by_line, gains[:, :-1])

    def _line(self, target: Target, is_allowed: Flags) -> tuple[Places, Floats, Floats]:
        """A linear fit to the seen rows: its inputs, their weights, and its value in each row."""
        n_seen = int(target.rows.searchsorted(self.n_seen))
        scores, correlations = self.scores, self.correlations
        places, values = np.arange(len(scores)), target.values[:n_seen].astype(np.float32)
        if len(target.rows) < len(self.bins):  # Those rows have correlations of their own.
            scores = scores.take(target.rows, axis=1)
            leads = abs(np.einsum("ij,j", scores[:, :n_seen], values)) * is_allowed
            places = np.argsort(-leads, kind="stable")[:_MOST_CANDIDATES]
            scores, correlations = _standardized(scores[places], n_seen)
        spread = np.sqrt(values @ values / n_seen) or 1
        shared = np.einsum("ij,j", scores[:, :n_seen], values).astype(float) / n_seen / spread
        inputs, _ = regress(correlations, shared, is_allowed[places], n_seen)
        weights = spread * np.linalg.solve(correlations[inputs][:, inputs], shared[inputs])
        line = np.einsum("i,ij", weights.astype(np.float32), scores[inputs])
        return places[inputs], weights, line


@kernel
def _add_up(codes: Ranks, clues: Scores, sums: Scores) -> None:
    for row, code in enumerate(codes):
        own, total = clues[row], sums[code]
        for at in range(len(own) if code >= 0 else 0):
            total[at] += own[at]


def _standardized(scores: Scores, n_seen: int) -> tuple[Scores, Floats]:
    """In place, by the seen rows. Also gives their correlations."""
    seen = scores[:, :n_seen]
    scores -= seen.mean(axis=1, keepdims=True)
    products = np.einsum("ij,kj", seen, seen).astype(np.float64) / n_seen
    spreads = np.sqrt(np.diagonal(products)).clip(min=1e-2)
    scores /= spreads[:, None].astype(np.float32)
    # The ridge keeps a column from being chosen for its rounding errors.
    return scores, products / spreads / spreads[:, None] + 1e-5 * np.eye(len(spreads))


def find_links(predictor: Predictor, wanted: Flags) -> list[Tie]:
    """Of the `wanted` quantities: what a move would leave out of step, though no tie says so."""
    sample, links, free = predictor.sample, dict[int, set[str]](), {*predictor.sample.movers}
    places = np.flatnonzero(wanted & predictor.is_amount).tolist()
    amounts = (b for at in places for t in predictor.targets(at) for b in _bound(predictor, t))
    # The best fit is likeliest to run the way that the table was computed.
    best_first = sorted(amounts, key=lambda bound: bound[1].left)
    for target, fit in chain(best_first, _bound_classes(predictor, wanted & ~sample.changes)):
        own, used = {*sample.quantities[target.at].columns}, _inputs(predictor, target, fit, free)
        if (own | used) & free:
            used |= _too_small_to_show(predictor, target, fit, used)
        if (own | used) & sample.movers:
            links.setdefault(target.at, set()).update(used - own)
            free -= own | used
        if not free:
            break
    return [Tie((*sorted(used), *sample.quantities[at].columns)) for at, used in links.items()]


def _inputs(predictor: Predictor, target: Target, fit: Fit, free: set[str]) -> set[str]:
    """The columns that a fit needs. Trees also use some by chance, so it is tried without."""
    seen, unseen = np.einsum("ki,ij->kj", fit.removed, predictor.has_column)
    is_free = np.array([name in free for name in predictor.names])
    is_used = (seen > _USED + target.one_row) | ((unseen > 0.01 * fit.left) & ~is_free)
    doubtful = np.flatnonzero(~is_used & is_free & (unseen > target.one_row / 4))
    as_good = _NEEDLESS * fit.left + _USED / 10 + target.one_row / 2
    for some in np.split(doubtful[np.argsort(-unseen[doubtful])], [1, 2, 4])[: len(doubtful)]:
        is_allowed = fit.is_allowed & ~predictor.has_column[:, is_free & ~is_used].any(axis=1)
        if predictor.fit(target, is_allowed).left < as_good:
            break
        is_used[some] = True
    return {*predictor.names[is_used]}


def _bound_classes(predictor: Predictor, wanted: Flags) -> Iterator[tuple[Target, Fit]]:
    sample = predictor.sample
    clues, is_count = predictor.clues(sample.changes), ~(predictor.is_amount | sample.is_text)

    @np.errstate(all="ignore")
    def of_column(at: int) -> list[tuple[Target, Fit]]:
        codes: list[int | None] = [*predictor.classes(at, clues, sample.changes)]
        if codes and is_count[at] and sample.n_levels[at] > 2:
            codes.insert(0, None)  # A count is easier to learn whole than value by value.
        found, n_free = [], 0
        for target in predictor.targets(at, codes[:FEW_LEVELS]):
            found += (own := list(_bound(predictor, target)))
            if (n_free := n_free + (not own)) == _MOST_FREE_CLASSES:
                break
        return found

    each = in_parallel if wanted.sum() >= _MANY_CLASSES else map
    return chain.from_iterable(each(of_column, np.flatnonzero(wanted).tolist()))


def _bound(predictor: Predictor, target: Target) -> Iterator[tuple[Target, Fit]]:
    """The fits that bind a target."""
    is_allowed = predictor.is_apart[target.at]
    test = _as_amount if predictor.is_amount[target.at] and not target.one_row else _as_class
    for _ in range(_MOST_ECHOES):
        fit, is_bound = test(predictor, target, is_allowed)
        if is_bound:
            yield target, fit
        by_column = np.einsum("i,ij", fit.removed[0], predictor.has_column)
        removed = fit.removed[0].sum()  # An echo does half the work of a fit that leaves a quarter.
        if removed < 3 * fit.left or by_column.max() < removed / 2:
            return
        is_allowed = is_allowed & ~predictor.has_column[:, by_column.argmax()]


def _as_amount(predictor: Predictor, target: Target, is_allowed: Flags) -> tuple[Fit, bool]:
    """Bound if a tenth is left, or if the movable amounts take trees far beyond any line."""
    goal, share = target.eased(_OF_AN_AMOUNT), target.eased(_BEYOND_A_LINE)
    trial = predictor.fit(target, is_allowed, is_trial=True)
    is_promising = trial.left <= (1 - _PROMISING_AMOUNT) * trial.left_by_line
    if not is_promising and trial.left_by_line > 1.3 * goal:  # Not even nearly a line.
        return trial._replace(left=1), False
    fit = predictor.fit(target, is_allowed, goal)
    if fit.left < goal or fit.left > share * fit.left_by_line:
        return fit, fit.left < goal
    fixed = predictor.fit(target, is_allowed & ~predictor.sample.changes)
    return fit, fit.left < share * fixed.left


def _as_class(predictor: Predictor, target: Target, is_allowed: Flags) -> tuple[Fit, bool]:
    """Bound if the movable amounts remove over half of the error that the others leave."""
    sample, trial = predictor.sample, predictor.fit(target, is_allowed, is_trial=True)
    if trial.removed[0, sample.changes].sum() < _PROMISING_CLASS * trial.left:
        return trial, False
    is_key = sample.quantities[target.at].columns[0] in sample.keys
    share = _OF_A_LABEL if is_key else target.eased(_OF_A_CLASS)
    fit = predictor.fit(target, is_allowed, share)
    if fit.left >= share * (fit.left + fit.removed[1].sum()):
        return fit, False
    fixed = predictor.fit(target, is_allowed & ~sample.changes)
    return fit, fit.left < share * fixed.left and fixed.left - fit.left > 0.8 * target.one_row


def _too_small_to_show(
    predictor: Predictor, target: Target, fit: Fit, inputs: set[str]
) -> set[str]:
    """The amounts that could play a small part in a result, as a fee does, and not be seen."""
    sample = predictor.sample
    numeric = [name for name in sample.movers if sample.values[name].dtype.is_numeric()]
    steps = {name: sample.amounts[name].step for name in numeric}
    spreads = {name: np.nanstd(sample.values.numbers(name)) for name in numeric}
    if target.one_row or not predictor.is_amount[target.at]:
        # A class shows too little to go by. So a score of several like amounts takes the rest.
        pairs = product(numeric, inputs & {*numeric})
        alike = [a for a, b in pairs if steps[a] == steps[b] and spreads[a] < 1.5 * spreads[b]]
        scored = {name for name in alike if alike.count(name) >= _LEAST_IN_A_SCORE}
        return scored if fit.left > DIRT else set()
    is_curved = fit.left < 0.6 * fit.left_by_line and fit.removed[0, sample.changes].sum() > 0.1
    if fit.left > _NOISE and not is_curved:
        return set()
    order, real = np.argsort(target.values), sample.measures[target.at, target.rows]
    predicted = np.interp(target.values - fit.misses, target.values[order], real[order])
    least_seen = 6 * np.median(abs(real - predicted)) / np.sqrt(len(real))  # 4 standard errors.
    return {name for name, step in steps.items() if step and spreads[name] < least_seen}

"""Linear fits on a few columns. Points are (columns, rows)."""

from fractions import Fraction

import numpy as np

from fairframe._columns.amounts import Flags, Floats, Places

LOOSE = 1e-3  # The share of a column's variance that rounding may leave unexplained.
_TIGHT = 1e-11  # And the share that floats themselves do.
SHARES = (np.arange(1_024) + 0.5) / 1_024  # Of the rows that lie below a value.
# Their normal scores, by Tukey's approximation. In those, products are about as linear as sums.
SCORES = (4.91 * (SHARES**0.14 - (1 - SHARES) ** 0.14)).astype(np.float32)


def shares_below(scores: Floats) -> Floats:
    """The inverse of `SCORES`, by Page's (1977) approximation of the normal distribution."""
    return (1 + np.tanh(0.798 * scores * (1 + 0.0447 * scores**2))) / 2


def mean_square(values: Floats) -> float:
    """Not by BLAS, whose threads can wait many milliseconds for each other on a busy machine."""
    return float(np.einsum("i,i", values, values)) / len(values)


def correlations_of(points: Floats) -> Floats:
    """Of (..., columns, rows). A column that is constant, or has a null, is related to nothing."""
    scaled = points / 2 - points[..., :1] / 2  # The gap between two finite floats can overflow.
    scaled /= abs(scaled).max(axis=-1, keepdims=True)
    scaled -= scaled.mean(axis=-1, keepdims=True)
    scaled /= np.linalg.norm(scaled, axis=-1, keepdims=True)
    scaled[np.isnan(scaled)] = 0
    correlations, diagonal = scaled @ scaled.swapaxes(-1, -2), np.arange(points.shape[-2])
    correlations[..., diagonal, diagonal] = 1 + _TIGHT
    return correlations


def unexplained(correlations: Floats) -> Floats:
    """The share of each column's variance that the others leave."""
    return 1 / abs(np.diagonal(np.linalg.inv(correlations), axis1=-2, axis2=-1))


def regress(
    correlations: Floats, shared: Floats, is_allowed: Flags, n_rows: int, strict_below: float = 1
) -> tuple[Places, float]:
    """Columns added greedily to explain a target, and the share of its variance that they leave.

    `shared` has each one's correlation with the target. Once no more than `strict_below` is left,
    a column must explain more than chance would.
    """
    basis = np.empty((min(n_rows // 2, 64), len(shared)))  # By Gram and Schmidt.
    free, inputs, left = is_allowed.astype(np.float64), list[int](), 1.0
    for n in range(len(basis)):
        gains = shared**2 / free * (free > 100 * _TIGHT)
        best = int(np.fmax(gains, 0).argmax())
        if not gains[best] > _by_chance(left, n_rows) * (left <= strict_below):
            break
        length = np.sqrt(free[best])
        basis[n] = (correlations[best] - basis[:n, best] @ basis[:n]) / length
        shared, free = shared - basis[n] * (shared[best] / length), free - basis[n] ** 2
        inputs, left = [*inputs, best], left - gains[best]
    return np.array(inputs, dtype=np.intp), left


def _by_chance(left: float, n_rows: int) -> float:
    """The most that an unrelated column explains of what is `left`: 4.5 standard errors."""
    return min(20 / n_rows, 0.5) * max(left, 0) + 100 * _TIGHT


def relation(correlations: Floats, at: int, is_allowed: Flags, n_rows: int) -> Places:
    """The fewest columns that all but explain one, if any do, and then that one."""
    inputs, left = regress(correlations, correlations[at], is_allowed, n_rows, LOOSE)
    while len(inputs) and left < LOOSE:  # A later input can make an earlier one needless.
        inverse = np.linalg.inv(correlations[inputs][:, inputs])
        losses = (inverse @ correlations[at, inputs]) ** 2 / inverse.diagonal()
        if losses.min() > _by_chance(left, n_rows):
            return np.append(inputs, at)
        inputs, left = np.delete(inputs, losses.argmin()), left + losses.min()
    return np.array([at])


def unit_weights(points: Floats) -> Floats:
    """For each column that is about the sum of some others, less some more: 1, -1 or 0 for each."""
    inverse, spreads = np.linalg.inv(correlations_of(points)), points.std(axis=1)
    own = inverse.diagonal()[:, None]
    weights = np.rint(inverse / own * spreads[:, None] / spreads)
    is_clear = inverse**2 / (own * own.T) * points.shape[1] > 5**2  # Standard errors from 0.
    signs = np.where(is_clear & (abs(weights) == 1), weights, 0)
    return signs[np.count_nonzero(signs, axis=1) > 1]


def least_squares(terms: Floats, results: Floats, simplify: bool = True) -> Floats:
    """The weights. To `simplify` one, it may shift by five standard errors."""
    scales = np.linalg.norm(terms, axis=1, keepdims=True)
    if not (np.isfinite(scales) & (scales > 0)).all():  # Their squares overflow, or vanish.
        return np.zeros(len(terms))
    inverse = np.linalg.pinv((terms / scales).T) / scales
    weights = inverse @ results
    if not simplify:
        return weights
    noise = np.linalg.norm(results - weights @ terms) / np.sqrt(max(len(results) - len(terms), 1))
    return np.array([*map(_simplest, weights, 5 * noise * np.linalg.norm(inverse, axis=1))])


def _simplest(value: float, error: float) -> float:
    """The decimal or fraction with the fewest digits that lies within `error` of a value."""
    for digits in range(9 if np.isfinite(value) else 0):
        fraction = Fraction(value).limit_denominator(max(10**digits // 30, 1))
        for simple in (0, round(float(value), digits), float(fraction)):
            if abs(simple - value) <= error + 1e-10 * abs(value) + 1e-13:
                return simple + 0.0
    return value

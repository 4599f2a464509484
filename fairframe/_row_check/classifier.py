"""How well a classifier tells new rows from real ones that it has not seen."""

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

from fairframe._columns.amounts import Numbers
from fairframe._models.encoding import Encoding
from fairframe._row_check.mixed import Mixed

_MOST_ROWS = 1_500  # Of each side, in each of the two folds.
_LEAST_ROWS = 30
_MOST_LEVELS = 100

Sides = tuple[Numbers, Numbers]


def tell_apart(
    mixed: Mixed, real: Numbers, new: Numbers, parents: Numbers, seed: int
) -> tuple[float | None, float | None]:
    """The AUC for new rows against real ones, then for one half of the real against the other.

    A model that had learnt a parent as real would call its child real too, and seem worse than
    chance. So equal rows share a fold, and a new row is used only if both its parents do.
    """
    random = np.random.default_rng(seed)
    folds = random.integers(2, size=len(mixed.contents))[mixed.contents]
    against_new, against_real = [], []
    for fold in (0, 1):
        own = random.permutation(real[folds[real] == fold])
        children = random.permutation(new[(folds[parents] == fold).all(axis=0)])
        against_new.append((own, children))
        against_real.append((own[::2], own[1::2]))
    if (auc := _auc(mixed, against_new, seed)) is None:
        return None, None
    return auc, _auc(mixed, against_real, seed, least=_LEAST_ROWS // 2)


def _auc(mixed: Mixed, folds: list[Sides], seed: int, least: int = _LEAST_ROWS) -> float | None:
    if min(len(side) for fold in folds for side in fold) < least:
        return None
    folds = [(first[:_MOST_ROWS], second[:_MOST_ROWS]) for first, second in folds]
    rows = [mixed.rows[np.concatenate(fold)] for fold in folds]
    truths = [np.repeat([False, True], list(map(len, fold))) for fold in folds]
    is_category = np.repeat([False, True], [len(mixed.numbers), len(mixed.categories)])
    scores = []
    for train, test in ((0, 1), (1, 0)):
        encoding = Encoding.learn(rows[train], mixed.numbers, mixed.categories, _MOST_LEVELS)
        # Below every z-score. The trees refuse a column that is missing throughout.
        seen, unseen = (np.nan_to_num(encoding.codes(rows[n]), nan=-1e7) for n in (train, test))
        model = HistGradientBoostingClassifier(
            max_iter=30,
            learning_rate=0.25,
            max_leaf_nodes=12,
            min_samples_leaf=min(20, len(seen) // 10),
            categorical_features=is_category,
            random_state=seed % 2**32,
        ).fit(seen, truths[train])
        scores.append(roc_auc_score(truths[test], model.decision_function(unseen)))
    return float(np.mean(scores))

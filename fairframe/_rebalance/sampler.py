"""`Rebalancer`: `rebalance` as a step of an imbalanced-learn pipeline."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator

from fairframe import _options as default
from fairframe._engines.engine import OneMachine
from fairframe._errors import FairframeError
from fairframe._groups.spec import Spec
from fairframe._growth.job import Job
from fairframe._options import FLAG, Bins
from fairframe._rebalance import containers
from fairframe._tables.pandas import coded_columns
from fairframe._tables.table import Table, open_table
from fairframe._tune import replaying


class Rebalancer(BaseEstimator):  # type: ignore[misc]
    """Rebalance inside each training fold, so that no synthetic row is ever scored.

    Put it in an `imblearn.pipeline.Pipeline`, before any encoder. The options are those of
    `rebalance`; the columns of an array go by position, as in `sensitive=[0, 3]`.

    Attributes
    ----------
    is_synthetic_ : numpy.ndarray
        Which rows of the last result are new.
    is_relabeled_ : numpy.ndarray
        Which of them were given the other label.
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> X = pl.DataFrame({"sex": list("FFFFFFMMMMMM"), "income": [30.5, 32.5, 20, 21] * 3})
    >>> X, y = Rebalancer("sex").fit_resample(X, [1, 1, 0, 0, 0, 0, 1, 1, 1, 1, 0, 0])
    >>> X.shape, y[-4:]
    ((16, 2), [1, 1, 0, 0])
    """

    def __init__(
        self,
        sensitive: Any,
        *,
        favorable: Any = None,
        method: Any = default.METHOD,
        target: Any = default.TARGET,
        seed: int = 0,
        bins: Bins = None,
        ignore: Any = (),
        categorical: Any = (),
        keep: Any = (),
        carry: Any = (),
        key: Any = None,
        move: Any = None,
        person: Any = None,
        rules: Any = (),
        weight: Any = None,
        unknown: Any = None,
        distance: str = default.DISTANCE,
        block_rows: int | None = default.BLOCK_ROWS,
        min_share: float = default.MIN_SHARE,
        max_groups: int = default.MAX_GROUPS,
        max_growth: float = default.MAX_GROWTH,
    ) -> None:
        self.sensitive = sensitive
        self.favorable = favorable
        self.method = method
        self.target = target
        self.seed = seed
        self.bins = bins
        self.ignore = ignore
        self.categorical = categorical
        self.keep = keep
        self.carry = carry
        self.key = key
        self.move = move
        self.person = person
        self.rules = rules
        self.weight = weight
        self.unknown = unknown
        self.distance = distance
        self.block_rows = block_rows
        self.min_share = min_share
        self.max_groups = max_groups
        self.max_growth = max_growth

    def fit(self, X: Any, y: Any) -> "Rebalancer":
        """Set the attributes, and discard the rows."""
        self.fit_resample(X, y)
        return self

    def fit_resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        """`X` and `y` rebalanced, in the containers and dtypes that they came in.

        Either may be Polars, pandas, Arrow, NumPy or a list. A pandas index is numbered afresh.
        """
        if y is None:
            raise FairframeError("y is None. Pass the labels, as in fit_resample(X, y).")
        features, labels = containers.to_frame(X, "X"), containers.to_frame(y, "y")
        if labels.shape != (features.height, 1):
            raise FairframeError(
                f"y must hold one label for each of the {features.height:,} rows of X, "
                f"but its shape is {labels.shape}."
            )
        containers.require_same_order(X, y)
        label = open_table(features).spare_name("y")
        rows = open_table(features.hstack([labels[:, 0].alias(label)]))
        engine = OneMachine(replace(rows, coded=coded_columns(X)))
        result = engine.rebalance(self._job(engine.table, label))

        self.n_features_in_ = features.width
        if hasattr(X, "columns"):
            self.feature_names_in_ = np.array(features.columns, dtype=object)
        self.is_synthetic_ = result[FLAG].to_numpy()
        added = result[:, features.width + 1 :]
        unchanged = pl.repeat(False, result.height, eager=True)
        self.is_relabeled_ = added.get_column(default.RELABELED, default=unchanged).to_numpy()
        new_labels = result.get_column(label).alias(labels.columns[0]).to_frame()
        return containers.like(X, result[:, : features.width]), containers.like(y, new_labels)

    def _job(self, table: Table, label: str) -> Job:
        options = self.get_params(deep=False)
        return replaying(Job.of(table, Spec.of(table, label=label, **options), **options))

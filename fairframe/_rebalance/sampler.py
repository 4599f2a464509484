"""`Rebalancer`: `rebalance` as a step of an imbalanced-learn pipeline."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from sklearn.base import BaseEstimator, OneToOneFeatureMixin

from fairframe import _options as default
from fairframe._engines.engine import rebalanced
from fairframe._errors import FairframeError
from fairframe._groups.spec import Spec
from fairframe._growth.job import Job
from fairframe._options import FLAG, Distance
from fairframe._tables.containers import coded_columns, converting, holds_spans, is_pandas
from fairframe._tables.table import open_table
from fairframe._tune import replaying
from fairframe._types import Method, Rules, Targets

Columns = str | int | Sequence[str | int]  # By name, or by position in an array.
_ARROW_COLUMN = pa.Array | pa.ChunkedArray


@dataclass(eq=False, repr=False)
class Rebalancer(OneToOneFeatureMixin, BaseEstimator):  # type: ignore[misc]
    """Rebalance inside each training fold, so that no synthetic row is ever scored.

    Put it in an `imblearn.pipeline.Pipeline`, before any encoder. The options are those of
    `rebalance`. The columns of an array go by position, as in `sensitive=[0, 3]`, and `bins` calls
    the label `"y"`.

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

    sensitive: Columns
    _: KW_ONLY
    favorable: Any = None
    method: Method = default.METHOD
    target: Targets = default.TARGET
    seed: int = 0
    bins: Mapping[Any, Sequence[Any]] | None = None
    ignore: Columns = ()
    categorical: Columns = ()
    keep: Columns = ()
    carry: Columns = ()
    key: Columns | None = None
    move: Columns | None = None
    person: str | int | None = None
    rules: Rules = ()
    weight: str | int | None = None
    unknown: Any = None
    distance: Distance = default.DISTANCE
    block_rows: int | None = default.BLOCK_ROWS
    min_share: float = default.MIN_SHARE
    max_groups: int = default.MAX_GROUPS
    max_growth: float = default.MAX_GROWTH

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
        features, labels = to_frame(X, "X"), to_frame(y, "y")
        if labels.shape != (features.height, 1):
            raise FairframeError(
                f"y must hold one label for each of the {features.height:,} rows of X, "
                f"but its shape is {labels.shape}."
            )
        require_same_order(X, y)
        label = open_table(features).spare_name("y")
        rows = open_table(features.hstack([labels[:, 0].alias(label)]))
        table, options = replace(rows, coded=coded_columns(X)), self.get_params(deep=False)
        spec = Spec.of(table, label=label, any_label=True, **options)
        result = rebalanced(table, replaying(Job.of(table, spec, **options)))

        self.n_features_in_ = features.width
        if hasattr(X, "columns"):
            self.feature_names_in_ = np.array(features.columns, dtype=object)
        self.is_synthetic_ = result[FLAG].to_numpy()
        added = result[:, features.width + 1 :]
        unchanged = pl.repeat(False, result.height, eager=True)
        self.is_relabeled_ = added.get_column(default.RELABELED, default=unchanged).to_numpy()
        new_labels = result.get_column(label).alias(labels.columns[0]).to_frame()
        return like(X, result[:, : features.width]), like(y, new_labels)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.string = tags.input_tags.allow_nan = tags.input_tags.categorical = True
        return tags


def to_frame(data: Any, name: str) -> pl.DataFrame:
    """A column becomes a frame of one. Columns without names are named by position."""
    if is_pandas(data):
        frame = data.to_frame() if data.ndim == 1 else data
        return open_table(frame.reset_index(drop=True)).rows.collect()
    if isinstance(data, pl.Series | _ARROW_COLUMN):
        return pl.Series(data).to_frame()
    if isinstance(data, pl.DataFrame | pl.LazyFrame | pa.Table):
        return open_table(data).rows.collect()
    array = np.array(data, dtype=object) if isinstance(data, list | tuple) else np.asarray(data)
    if array.ndim not in (1, 2):
        raise FairframeError(
            f"{name} is a {type(data).__name__}, not a local frame or a dense array. "
            "Put Rebalancer first in the pipeline: it takes text and nulls as they are."
        )
    columns = array.T if array.ndim == 2 else [array]
    with converting(name, "Give each column values of one type."):
        arrays = (pa.array(column, from_pandas=True) for column in columns)  # NaN is a null.
        return pl.DataFrame({str(at): pl.Series(values) for at, values in enumerate(arrays)})


def require_same_order(features: Any, labels: Any) -> None:
    """Rows are paired by position, which is wrong where two pandas indexes say otherwise."""
    if not (is_pandas(features) and is_pandas(labels)) or features.index.equals(labels.index):
        return
    if labels.index.isin(features.index).all():
        raise FairframeError(
            "y has the index of X, but in another order. Pass y.loc[X.index] to pair them by "
            "index, or y.to_numpy() to pair them by position."
        )


def like(model: Any, frame: pl.DataFrame) -> Any:
    """The inverse of `to_frame(model)`, for a frame with other rows."""
    if is_pandas(model):
        if model.ndim == 1:
            return _like_pandas(model, frame.to_series())
        columns = [_like_pandas(model.iloc[:, at], column) for at, column in enumerate(frame)]
        return sys.modules["pandas"].concat(columns, axis=1).set_axis(model.columns, axis=1)
    if isinstance(model, pl.Series | _ARROW_COLUMN):
        column = frame.to_series()
        return column if isinstance(model, pl.Series) else column.to_arrow().cast(model.type)
    if isinstance(model, pl.DataFrame | pl.LazyFrame):
        return frame.lazy() if isinstance(model, pl.LazyFrame) else frame
    if isinstance(model, pa.Table):
        fields = zip(model.schema, frame, strict=True)
        schema = pa.schema([f.with_nullable(f.nullable or c.has_nulls()) for f, c in fields])
        return frame.to_arrow().cast(schema)
    if isinstance(model, list | tuple):
        is_flat = not isinstance(model[0], list | tuple | np.ndarray)
        return type(model)(frame.to_series() if is_flat else map(list, frame.rows()))
    array = np.asarray(model)
    olds = array.T if array.ndim == 2 else [array]
    news = [_like_numpy(old, new) for old, new in zip(olds, frame, strict=True)]
    return np.column_stack(news) if array.ndim == 2 else news[0]


def _like_numpy(model: np.ndarray, column: pl.Series) -> np.ndarray:
    if model.dtype != object:  # Whole numbers with nulls among them have to become floats.
        return column.to_numpy() if column.has_nulls() else column.to_numpy().astype(model.dtype)
    values = np.fromiter(column.to_list(), dtype=object, count=len(column))
    if column.has_nulls():  # An encoder tells None from NaN, so use the caller's own null.
        nulls = pa.array(model, from_pandas=True).is_null().to_numpy(zero_copy_only=False)
        values[column.is_null().to_numpy()] = model[nulls.argmax()] if nulls.any() else None
    return values


def _like_pandas(model: Any, column: pl.Series) -> Any:
    pandas, dtype = sys.modules["pandas"], model.dtype
    if holds_spans(dtype):
        spans = model.astype("category").dtype
        codes = column.to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
        return pandas.Series(
            pandas.Categorical.from_codes(codes, dtype=spans), name=model.name
        ).astype(dtype)
    if dtype == np.dtype(object):
        return pandas.Series(_like_numpy(model.to_numpy(), column), dtype=object, name=model.name)
    if isinstance(dtype, np.dtype) and dtype.kind in "iub" and column.has_nulls():
        dtype = pandas.array(np.empty(0, dtype)).dtype  # Its nullable twin, such as Int64.
    is_exact = column.has_nulls() and column.dtype.is_integer()  # Floats would round large ones.
    return column.to_pandas(use_pyarrow_extension_array=is_exact).astype(dtype).rename(model.name)

"""One way to ask any model which rows it favors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from fairframe._decisions.histogram import Array
from fairframe._errors import FairframeError, listing, require
from fairframe._groups.outcome import NO, YES
from fairframe._groups.sql import query
from fairframe._models.containers import container_of
from fairframe._options import Names, as_names, as_tuple
from fairframe._tables.pandas import is_pandas
from fairframe._tables.table import Table


@dataclass(frozen=True)
class ProbedModel:
    """A model, the columns that it takes, and its favorable decisions as text."""

    predict: Callable[[pl.DataFrame], Any]
    features: tuple[str, ...]
    favorable: list[str] | None

    @classmethod
    def of(
        cls, model: Any, data: Any, table: Table, features: Names | None, favorable: Any
    ) -> "ProbedModel":
        predict = getattr(model, "predict", model)
        require(callable(predict), "model", model, "a fitted model or a function")
        everything = list(map(str, data.columns)) if is_pandas(data) else table.schema.names()
        fitted_on, container = _fitted_on(model, everything), container_of(data)
        default = everything if fitted_on is None else fitted_on
        names = as_names(default if features is None else features)
        require(bool(names), "features", features, "one column or more")
        for name in names:
            table.column(name, "features")
        width = getattr(model, "n_features_in_", None) if fitted_on is None else None
        if width not in (None, len(names)):
            raise FairframeError(
                f"The model was fitted on {width} unnamed columns, not {len(names)}. "
                "List them in order with features=."
            )

        def call(rows: pl.DataFrame) -> Any:
            frame = pl.DataFrame([rows.get_column(name) for name in names])
            given = container(frame)
            return predict(given if width is None else given.to_numpy())

        wanted = None if favorable is None else list(map(str, as_tuple(favorable)))
        require(wanted != [], "favorable", favorable, "one value or more")
        probed = cls(call, names, wanted)
        if (classes := getattr(model, "classes_", None)) is not None:
            probed._favors(pl.Series(np.asarray(classes).tolist()), is_all=True)
        return probed

    def selects(self, rows: pl.DataFrame, is_all: bool = False) -> Array:
        """Whether the model favors each row. `is_all` says that these are all the real rows."""
        answer = self.predict(rows)
        if not isinstance(answer, pl.Series):
            flat = np.asarray(answer).ravel()
            answer = pl.Series(flat.tolist() if flat.dtype == object else flat, strict=False)
        if len(answer) != rows.height:
            raise FairframeError(
                f"The model gave {len(answer):,} values for {rows.height:,} rows. "
                "It must give one decision per row."
            )
        if answer.dtype.is_float() and ((answer % 1).fill_nan(0) != 0).any():
            raise FairframeError(
                "The model gives scores, not decisions. "
                "Pass a function that compares them with a threshold."
            )
        distinct = answer.unique()
        return answer.is_in(distinct.filter(self._favors(distinct, is_all)).implode()).to_numpy()

    def _favors(self, decisions: pl.Series, is_all: bool) -> pl.Series:
        """Whether each of some distinct decisions is favorable."""
        read = query(
            "SELECT _fair_outcome(decision) AS outcome, _fair_is(decision, $wanted) AS favorable "
            "FROM decisions",
            {"wanted": self.favorable or [YES]},
            decisions=decisions.cast(pl.String).to_frame("decision"),
        )
        if read["outcome"].has_nulls():
            raise FairframeError("The model gave a null decision. It must decide every row.")
        outcomes = set(read["outcome"])
        unnamed = self.favorable is None and not outcomes <= {YES, NO}
        if unnamed or (is_all and len(outcomes) > 1 and not read["favorable"].any()):
            raise FairframeError(
                f"The model decides {listing(decisions.sort().to_list())}. "
                "Say which of these is favorable, with favorable=."
            )
        return read["favorable"]


def _fitted_on(model: Any, columns: list[str]) -> list[str] | None:
    """The columns that a model was fitted on, if it knows their names."""
    known = getattr(model, "feature_names_in_", None)
    if known is None or list(known) == [f"Column_{place}" for place in range(len(known))]:
        return None  # LightGBM makes up such names for a matrix.
    # It also writes a space in a name as an underscore.
    spaced = {column.replace(" ", "_"): column for column in columns}
    return [name if name in columns else spaced.get(name, name) for name in map(str, known)]

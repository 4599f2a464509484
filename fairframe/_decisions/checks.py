"""`check_model`: what a fitted model does with the sensitive columns, and with their proxies."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from fairframe import _options as default
from fairframe._columns.amounts import Flags, Numbers
from fairframe._errors import FairframeError, listing, require
from fairframe._groups.group_set import GroupSet
from fairframe._groups.groups import Groups
from fairframe._groups.outcome import NO, YES
from fairframe._groups.spec import as_spelled
from fairframe._groups.sql import query
from fairframe._models.estimators import container_of
from fairframe._models.situation import flips
from fairframe._options import Bins, Names, as_names, as_tuple, require_count
from fairframe._tables.containers import is_pandas
from fairframe._tables.table import Table, open_table
from fairframe._types import Classifier, LocalData

SAMPLE_ROWS = 100_000
# Shuffled rows per group and column, which keep a gap's standard error under 0.005.
_DRAWS = 20_000


def check_model(
    model: Classifier | Callable[[Any], Any],
    data: LocalData,
    sensitive: Names,
    *,
    favorable: Any = None,
    features: Names | None = None,
    seed: int = 0,
    bins: Bins = None,
    categorical: Names = (),
    unknown: Any = None,
    min_share: float = default.MIN_SHARE,
    max_groups: int = default.MAX_GROUPS,
) -> dict[str, pl.DataFrame]:
    """Probe a model with altered rows, and return two tables for `Audit.to_html(checks=...)`.

    ``"Situation testing"`` has each group's share of people whose decision flips when only their
    sensitive values change. ``"Influence on the disparity"`` has how much of the gap in selection
    rates, between the most and the least favored group, goes when a column is shuffled.

    Parameters
    ----------
    model
        Anything with `predict`, or a function from a frame to one decision per row.
    data
        The people to test, of whom at most 100,000 are drawn. The model is given pandas frames if
        this is one, and Polars frames otherwise.
    favorable
        The model's favorable decision or decisions. Not needed for 0/1, Boolean or yes/no.
    features
        The columns that the model takes: by default those it was fitted on, or else all.
    seed
        Fixes the draw and the shuffles.
    sensitive, bins, categorical, unknown, min_share, max_groups
        As in `audit`.

    Examples
    --------
    >>> people = pl.DataFrame({"sex": list("FFMM"), "pay": [1, 5, 5, 9]})
    >>> checks = check_model(lambda rows: rows["pay"] + (rows["sex"] == "M") > 5, people, "sex")
    >>> checks["Situation testing"].select("sex", "flip_rate").rows()
    [('F', 0.5), ('M', 0.5)]
    """
    require_count("seed", seed)
    table = open_table(data, keys=as_spelled(sensitive, None, None, bins))
    definition = Groups.of(table, sensitive, bins, categorical, min_share, max_groups, unknown)
    probed = _Probed(model, data, table, features, favorable)
    n_rows = table.rows.select(pl.len()).collect().item()
    if not n_rows:
        raise FairframeError("The table is empty. Check the file or the filter that made it.")
    drawn = pl.Series(np.random.default_rng(seed).choice(n_rows, min(n_rows, SAMPLE_ROWS), False))
    people = table.rows.filter(pl.int_range(pl.len()).is_in(drawn.implode())).collect()
    selected = probed.selects(people, is_all=True)
    found = GroupSet.find(sampled := open_table(people), definition)
    if len(found) < 2:
        raise FairframeError(f"{listing(definition.names)} make one group. A check needs two.")
    flipped = flips(probed.selects, people, found)
    outcomes = found.by_row(sampled, pl.col("group")).collect()
    outcomes = outcomes.with_columns(selected=selected, flipped=flipped)
    groups = outcomes.group_by("group").agg(
        n=pl.len().cast(pl.Int64),
        selection_rate=pl.mean("selected"),
        flip_rate=pl.mean("flipped"),
        would_gain=(pl.col("flipped") & ~pl.col("selected")).mean(),
        would_lose=(pl.col("flipped") & pl.col("selected")).mean(),
    )
    known = groups.filter(~pl.lit(pl.Series(found.is_unknown)).gather("group"))
    known = known if known.height > 1 else groups
    is_large = "FROM known QUALIFY _fair_is_large(n, sum(n) OVER (), $share)"
    large = query(is_large, {"share": float(min_share)}, known=known)
    pair = (large if large.height > 1 else known).sort("selection_rate", "group")[[-1, 0]]
    members = [np.flatnonzero(outcomes["group"] == group) for group in pair["group"]]
    gap = float(pair["selection_rate"][0] - pair["selection_rate"][1])
    shuffled = _shuffled_gaps(probed, people, members, seed)
    most, least = found.names(pair["group"])
    influence = shuffled.select(
        "column",
        influence=gap - pl.col("shuffled_gap"),
        gap=gap,
        shuffled_gap="shuffled_gap",
        most_favored=pl.lit(most),
        least_favored=pl.lit(least),
    ).sort("influence", descending=True, maintain_order=True)
    return {"Situation testing": found.show(groups), "Influence on the disparity": influence}


def _shuffled_gaps(
    model: "_Probed", people: pl.DataFrame, members: list[Numbers], seed: int
) -> pl.DataFrame:
    """The gap between two groups when each column in turn takes the values of random people."""
    # Every member appears equally often, so a column that the model ignores changes nothing.
    first, second = (np.tile(rows, -(-_DRAWS // len(rows))) for rows in members)
    rows = people[np.concatenate([first, second])]
    donors = np.random.default_rng(seed).integers(people.height, size=rows.height)
    gaps = []
    for name in model.features:
        selected = model.selects(rows.with_columns(people.get_column(name)[donors]))
        gaps.append(selected[: len(first)].mean() - selected[len(first) :].mean())
    return pl.DataFrame({"column": model.features, "shuffled_gap": gaps})


class _Probed:
    """A model, the columns that it takes, and its favorable decisions as text."""

    def __init__(self, model: Any, data: Any, table: Table, features: Any, favorable: Any) -> None:
        self._predict, self._container = getattr(model, "predict", model), container_of(data)
        require(callable(self._predict), "model", model, "a fitted model or a function")
        everything = list(map(str, data.columns)) if is_pandas(data) else table.schema.names()
        fitted_on = _fitted_on(model, everything)
        self.features = as_names((fitted_on or everything) if features is None else features)
        require(bool(self.features), "features", features, "one column or more")
        for name in self.features:
            table.column(name, "features")
        # Only a model that was fitted on an array has a width and no names.
        self._width = getattr(model, "n_features_in_", None) if fitted_on is None else None
        if self._width not in (None, len(self.features)):
            raise FairframeError(
                f"The model was fitted on {self._width} unnamed columns, not {len(self.features)}. "
                "List them in order with features=."
            )
        self.favorable = None if favorable is None else list(map(str, as_tuple(favorable)))
        require(self.favorable != [], "favorable", favorable, "one value or more")
        if (classes := getattr(model, "classes_", None)) is not None:
            self._favors(pl.Series(np.asarray(classes).tolist()), is_all=True)

    def selects(self, rows: pl.DataFrame, is_all: bool = False) -> Flags:
        """Whether the model favors each row. `is_all` says that these are all the real rows."""
        given = self._container(pl.DataFrame([rows.get_column(name) for name in self.features]))
        answer = self._predict(given if self._width is None else given.to_numpy())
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
    # CatBoost has only the second of these.
    known = getattr(model, "feature_names_in_", getattr(model, "feature_names_", None))
    if known is None:
        return None
    # For a matrix, LightGBM and CatBoost make up names.
    made_up = ([f"{prefix}{place}" for place in range(len(known))] for prefix in ("Column_", ""))
    if list(known) in made_up and not set(known) <= set(columns):
        return None
    # LightGBM writes a space in a name as an underscore.
    spaced = {column.replace(" ", "_"): column for column in columns}
    return [name if name in columns else spaced.get(name, name) for name in map(str, known)]

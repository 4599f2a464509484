"""How many rows each group needs to reach its target ratio."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairframe._errors import FairframeError, listing, require, warn
from fairframe._groups.census import Census
from fairframe._groups.groups import Groups
from fairframe._groups.outcome import SUBGROUP
from fairframe._groups.sql import query
from fairframe._options import require_choice
from fairframe._tables.table import open_table

RULES = ("overall", "max", "equal_size")
TARGETS_VERSION = 2  # Of the table that `Tuning.save` writes. Version 1 has ratios alone.
# What tuned targets hold beside a plan's columns. docs/tune.md describes them.
TUNED_COLUMNS = ("pull_unfavorable", "pull_favorable", "pull_threshold", "hidden_columns")
_RULE_RATES = ("rule_selection_rate", "rule_tpr", "rule_fpr")  # Those of the goal.
_NOTABLE_SHIFT = 0.01
_COLUMNS = (
    *("n_favorable", "n_unfavorable", "imbalance_ratio", "target_ratio"),
    *("add_favorable", "add_unfavorable", "is_reference", "note"),
)


@dataclass(frozen=True)
class Target:
    """The `target` option: a rule's name, one ratio, or a table with a ratio for each group."""

    goal: str | float | pl.DataFrame  # A table has the key aliases, `ratio` and any tuned columns.

    @classmethod
    def of(cls, target: Any, groups: Groups, rules: Collection[str] = RULES) -> "Target":
        if isinstance(target, str) and "." not in target:  # With a dot, it names a file.
            require_choice("target", target, rules)
            return cls(target)
        if isinstance(target, Real):
            require(1e-9 <= float(target) <= 1e9, "target", target, "a ratio above 0")
            return cls(float(target))
        is_table = not isinstance(target, Mapping | list | tuple | None)
        require(is_table, "target", target, f"one of {listing(rules)}, a ratio, or a table of them")
        return cls(_read_targets(target, groups))

    @property
    def rule(self) -> str:
        return self.goal if isinstance(self.goal, str) else "given"

    @property
    def is_tuned(self) -> bool:
        return isinstance(self.goal, pl.DataFrame) and TUNED_COLUMNS[0] in self.goal.columns

    @property
    def flags_turned_rows(self) -> bool:
        """Targets of version 2 gave no column for that, and a nightly job may count on it."""
        return isinstance(self.goal, pl.DataFrame) and "tuned_for" in self.goal.columns

    def plan(self, census: Census) -> pl.DataFrame:
        """The plan by `group` number, in that order. A group with a `note` is left alone."""
        if self.is_tuned:
            raise FairframeError(
                "Tuned targets say which rows to add to, and no ratio or weight stands for that. "
                "Give them to rebalance, with the method that they were tuned with."
            )
        # A ratio that a table gives for one group by name stands, whatever that group is.
        is_named = pl.col("given").is_not_null() & isinstance(self.goal, pl.DataFrame)
        counts = census.by_group.with_columns(given=self._given(census))
        counts = counts.with_columns(pl.col("is_unknown") & ~is_named).rename(
            {"group": "_ff_group"}
        )
        return query(
            "FROM _fair_targets('counts', $rule, $min_share) ORDER BY _ff_group",
            {"rule": self.rule, "min_share": float(census.groups.min_share)},
            counts=counts,
        ).rename({"_ff_group": "group"})

    def _given(self, census: Census) -> pl.Expr | pl.Series:
        if isinstance(self.goal, pl.DataFrame):
            return _ratios(self.goal, census)
        return pl.lit(None if isinstance(self.goal, str) else self.goal, pl.Float64)


def _read_targets(target: Any, groups: Groups) -> pl.DataFrame:
    names = [*groups.headings(beside=_COLUMNS), "target_ratio"]
    # In a text file, a group called `NA` or `01` is read as it is spelled.
    table = open_table(
        target, text=[n for n, k in zip(names, groups.keys, strict=False) if k.is_text]
    )
    if "format_version" in table.schema and "format_version" not in names:
        version = table.rows.select(pl.max("format_version").cast(pl.String)).collect().item()
        if version not in (None, *map(str, range(1, TARGETS_VERSION + 1))):
            raise FairframeError(
                f"The targets have format version {version}, and this fairframe reads up to "
                f"{TARGETS_VERSION}. Upgrade it, or save them again."
            )
    tuned: tuple[str, ...] = TUNED_COLUMNS if set(TUNED_COLUMNS) & set(table.schema) else ()
    tuned += tuple(name for name in _RULE_RATES if tuned and name in table.schema)
    for name in {*names, *tuned} - set(table.schema):
        raise FairframeError(f"The target table needs a column named {name!r}, as in a plan.")
    named = zip([*names, *tuned], [*groups.aliases, "ratio", *tuned], strict=True)
    return table.rows.select(table.column(name).alias(alias) for name, alias in named).collect()


def _ratios(targets: pl.DataFrame, census: Census) -> pl.Series:
    ratios = look_up(targets, "ratio", census)
    for ratio in ratios.drop_nulls():
        expected = "a ratio above 0, or null to leave the group alone"
        require(1e-9 <= ratio <= 1e9, "target_ratio", ratio, expected)
    return ratios


def look_up(targets: pl.DataFrame, column: str, census: Census) -> pl.Series:
    """Each group's number in a target table, which may have lost its dtypes in a text file."""
    values = census.values()
    try:
        targets = targets.with_columns(pl.col(column).cast(pl.Float64)).with_columns(
            pl.col(alias).cast(pl.String if dtype in (pl.Enum, pl.Categorical) else dtype)
            for alias, dtype in values.schema.items()
        )
    except pl.exceptions.PolarsError as error:
        raise FairframeError(f"The target table's types do not fit this table: {error}") from error
    matches = census.groups.look_up(values, targets)
    found = matches.select("group", targets[column][matches["known"]]).drop_nulls()
    found = found.unique(maintain_order=True)
    if names := census.names(found.filter(~pl.col("group").is_first_distinct())["group"]):
        raise FairframeError(f"The target table has two ratios for {listing(names)}. Keep one.")
    return pl.Series([None] * len(census), dtype=pl.Float64).scatter(found["group"], found[column])


def warn_of_groups_left_alone(census: Census, plan: pl.DataFrame) -> None:
    if (alone := plan.drop_nulls("note")).height:
        warn(
            f"{alone.height:,} of {plan.height:,} groups are left as they are: "
            f"{listing(census.names(alone['group']), most=5)}. "
            f"The plan's notes say {listing(sorted(set(alone['note'])))}."
        )


def warn_of_shifted_share(census: Census, growth: NDArray[np.float64], has_way_out: bool) -> None:
    """A model follows the favorable share. `growth` is how each subgroup's weight grows.

    `has_way_out` says that the default target would be followed, and is not the one in use.
    """
    cells = census.cells.drop_nulls("favorable")
    before = cells["_ff_w"].to_numpy()
    after = before * growth[cells.select(SUBGROUP).to_series().to_numpy()]
    was, now = (np.average(cells["favorable"], weights=weights) for weights in (before, after))
    if abs(now - was) > _NOTABLE_SHIFT + 1e-12:
        advice = ' target="overall" keeps it as it is.' if has_way_out else ""
        warn(
            f"The favorable share moves from {was:.1%} to {now:.1%}, and the table becomes "
            f"{after.sum() / before.sum():.2f} times as large. A model's scores follow that "
            f"share.{advice}"
        )

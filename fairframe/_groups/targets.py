"""How many rows each group needs to reach its target ratio."""

import json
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
from fairframe._groups.sql import query
from fairframe._options import require_choice
from fairframe._tables.table import open_table

RULES = ("overall", "max", "equal_size")
# Of the table that `Tuning.save` writes. Version 1 has ratios, 2 has pulls, and 3 has the goal.
TARGETS_VERSION = 3
# What tuned targets hold beside a plan's columns. docs/tune.md describes them.
TUNED_COLUMNS = ("pull_unfavorable", "pull_favorable", "pull_threshold", "hidden_columns")
_OF_SOME_VERSIONS = ("rule_selection_rate", "rule_tpr", "rule_fpr", "tuned_for", "misses")
_REPLAYED_BY = {
    "rows": "rebalance, with the method that they were tuned with",
    "massage": 'rebalance, with method="massage"',
    "weights": "reweigh",
}
_LEAST_ROWS = 30  # A smaller group may come or go by chance.
_NOTABLE_SHIFT = 0.01
DAMAGED = "The tuned targets cannot be read. Use them as Tuning.save wrote them."
_COLUMNS = (
    *("n_favorable", "n_unfavorable", "imbalance_ratio", "target_ratio"),
    *("add_favorable", "add_unfavorable", "is_reference", "note"),
)


@dataclass(frozen=True)
class Target:
    """The `target` option: a rule's name, one ratio, or a table with a ratio for each group.

    A table has the key aliases, `ratio` and any tuned columns. If `tune` made it, it has `n` too.
    """

    goal: str | float | pl.DataFrame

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
    def table(self) -> pl.DataFrame:
        """It is empty for a rule or a ratio."""
        return self.goal if isinstance(self.goal, pl.DataFrame) else pl.DataFrame()

    @property
    def is_tuned(self) -> bool:
        return TUNED_COLUMNS[0] in self.table.columns

    @property
    def flags_turned_rows(self) -> bool:
        """Targets of version 2 gave no column for that, and a nightly job may count on it."""
        return "tuned_for" in self.table.columns

    @property
    def tuned_for(self) -> dict[str, Any] | None:
        """What tuned targets say of the whole table, from version 3 on."""
        if "tuned_for" not in self.table.columns:
            return None
        try:
            return dict(json.loads(self.table["tuned_for"].unique().item()))
        except (ValueError, TypeError) as error:
            raise FairframeError(DAMAGED) from error

    def require_replay_by(self, way: str) -> None:
        """Refuse a way of changing the table other than the one that the targets were tuned by."""
        # Version 2 does not say which of the first two it was.
        tuned = (self.tuned_for or {}).get("replay_by", "massage" if way == "massage" else "rows")
        if tuned != way:
            raise FairframeError(
                f"These targets were tuned by {tuned}, and hold only so. "
                f"Give them to {_REPLAYED_BY.get(tuned, 'a later fairframe')}."
            )

    def plan(self, census: Census) -> pl.DataFrame:
        """The rows of `_fair_targets`, by subgroup. One with a `note` is left alone."""
        assert not self.is_tuned, "Tuned targets have a plan only through their replay."
        if self.rule in ("max", "given"):
            census.require_favorable('target="max"' if self.rule == "max" else "A target ratio")
        given = pl.lit(self.goal if isinstance(self.goal, float) else None, pl.Float64)
        is_unknown = pl.col("is_unknown")
        if isinstance(self.goal, pl.DataFrame):
            require_same_groups(self, census)
            given = pl.lit(_ratios(self.goal, census)).gather("_ff_group")
            is_unknown &= given.is_null()  # A group that is named gets its ratio, whatever it is.
        return query(
            "FROM _fair_targets('subgroups', $rule, $min_share) ORDER BY _ff_group, class",
            {"rule": self.rule, "min_share": float(census.groups.min_share)},
            subgroups=census.subgroups.with_columns(is_unknown, given=given),
        )


def by_group(plan: pl.DataFrame) -> pl.DataFrame:
    """A plan for a favorable label, with each `group`'s two subgroups side by side."""
    sides = query("FROM _fair_sides('plan') ORDER BY _ff_group", plan=plan)
    return sides.rename({"_ff_group": "group"}).with_columns(
        plan[what].gather_every(2, start).alias(f"{what}_{side}")
        for what in ("drop", "relabel")
        for side, start in (("favorable", 1), ("unfavorable", 0))
        if what in plan
    )


def shown(plan: pl.DataFrame, census: Census) -> pl.DataFrame:
    """A plan as its user sees it: a row for each group or, by class, for each subgroup."""
    if not census.is_by_class:
        return census.show(by_group(plan))
    figures = plan.select("n", "share", "target_share", "add", "^drop$", "note")
    return census.show(census.parts_of(pl.int_range(plan.height, eager=True)).hstack(figures))


def _read_targets(target: Any, groups: Groups) -> pl.DataFrame:
    names = [*groups.headings(beside=_COLUMNS), "target_ratio"]
    words = [name for name, key in zip(names, groups.keys, strict=False) if key.is_text]
    table = open_table(target, text=words)  # A group called NA or 01 is read as it is spelled.
    if "format_version" in table.schema and "format_version" not in names:
        version = table.rows.select(pl.max("format_version").cast(pl.String)).collect().item()
        if version not in (None, *map(str, range(1, TARGETS_VERSION + 1))):
            raise FairframeError(
                f"The targets have format version {version}, and this fairframe reads up to "
                f"{TARGETS_VERSION}. Upgrade it, or save them again."
            )
    tuned: tuple[str, ...] = TUNED_COLUMNS if set(TUNED_COLUMNS) & set(table.schema) else ()
    tuned += tuple(name for name in _OF_SOME_VERSIONS if tuned and name in table.schema)
    for name in {*names, *tuned} - set(table.schema):
        raise FairframeError(f"The target table needs a column named {name!r}, as in a plan.")
    named = zip([*names, *tuned], [*groups.aliases, "ratio", *tuned], strict=True)
    columns = [table.column(name).alias(alias) for name, alias in named]
    if (tuned or "format_version" in table.schema) and set(_COLUMNS[:2]) <= set(table.schema):
        columns.append(pl.sum_horizontal(_COLUMNS[:2]).alias("n"))
    return table.rows.select(columns).collect()


def require_same_groups(target: Target, census: Census) -> None:
    """Stop where saved targets would pass over a group, as they would if it had a new name.

    Earlier versions let a group come, or go, so they stop only if both have happened.
    """
    census.require_favorable("A table of targets")
    if "n" not in target.table.columns:
        return
    saved = target.table.with_row_index("place")
    places = look_up(saved, "place", census)
    is_sizable = pl.Series(census.subgroups["n"].to_numpy().reshape(-1, 2).sum(1) >= _LEAST_ROWS)
    new = census.names((places.is_null() & is_sizable & ~census.is_unknown).arg_true())
    is_expected = pl.col("n") / pl.sum("n") * census.n_rows >= _LEAST_ROWS
    lost = saved.filter(is_expected, ~pl.col("place").cast(float).is_in(places.implode()))
    if target.tuned_for is not None:  # Unknown groups have no misses, and may go.
        lost = lost.filter(pl.col("misses") != "[[], []]")
    gone = [" / ".join(map(str, row)) for row in lost[census.groups.aliases].rows()]
    if (new and gone) or ((new or gone) and target.tuned_for is not None):
        faults = [f"has {listing(new, most=5)}, which they lack"] if new else []
        faults += [f"lacks {listing(gone, most=5)}"] if gone else []
        raise FairframeError(
            f"The targets do not fit this table, which {', and '.join(faults)}. "
            "Spell the groups as they were, or tune again."
        )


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
        groups = alone["_ff_group"].unique().sort()
        fate = "have classes that are" if census.is_by_class else "are"
        warn(
            f"{len(groups):,} of {len(census):,} groups {fate} left as they are: "
            f"{listing(census.names(groups), most=5)}. "
            f"The plan's notes say {listing(sorted(set(alone['note'])))}."
        )


def warn_of_shifted_share(census: Census, growth: NDArray[np.float64], has_way_out: bool) -> None:
    """A model follows each class's share. `growth` is how each subgroup's weight grows.

    `has_way_out` says that the default target would be followed, and is not the one in use.
    """
    before = census.subgroups["w"].to_numpy()
    after = before * growth
    was, now = (w.reshape(-1, census.n_classes).sum(axis=0) / w.sum() for w in (before, after))
    at = int(abs(now - was).argmax()) if census.is_by_class else 1
    if abs(now[at] - was[at]) > _NOTABLE_SHIFT + 1e-12:
        share = "favorable share"
        if census.is_by_class:
            share = f"share of {listing([census.usual_labels()[at]])}"
        advice = ' target="overall" keeps it as it is.' if has_way_out else ""
        warn(
            f"The {share} moves from {was[at]:.1%} to {now[at]:.1%}, and the table becomes "
            f"{after.sum() / before.sum():.2f} times as large. A model's scores follow that "
            f"share.{advice}"
        )

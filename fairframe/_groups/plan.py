"""How many rows each group needs to reach its target ratio."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from numbers import Real
from os import PathLike
from typing import Any

import polars as pl

from fairframe import _options as default
from fairframe._errors import FairframeError, listing, require, suggestion, warn
from fairframe._groups.census import Census
from fairframe._groups.grouping import Grouping
from fairframe._groups.keys import encode
from fairframe._groups.sql import query
from fairframe._options import Bins, Names, require_share
from fairframe._tables.table import Table, open_anywhere, open_table

RULES = ("max", "overall", "equal_size")
TARGETS_VERSION = 1  # Of the table that `Tuning.save` writes.
_COLUMNS = (
    *("n_favorable", "n_unfavorable", "imbalance_ratio", "target_ratio"),
    *("add_favorable", "add_unfavorable", "is_reference", "note"),
)


def plan(
    data: Any,
    sensitive: Names,
    label: str,
    *,
    favorable: Any = None,
    target: Any = default.TARGET,
    bins: Bins = None,
    categorical: Names = (),
    min_share: float = default.MIN_SHARE,
    max_groups: int = default.MAX_GROUPS,
) -> pl.DataFrame:
    """What `rebalance` would add: one row per group, with its counts, ratio and target.

    The options are those of `rebalance`. The table is read once.

    >>> loans = pl.DataFrame({"sex": list("FFFFFFMMMM"), "repaid": [1, 1, 0, 0, 0, 0, 1, 1, 0, 0]})
    >>> plan(loans, "sex", "repaid").select("sex", "imbalance_ratio", "add_favorable").rows()
    [('F', 0.5, 2), ('M', 1.0, 0)]
    """
    table = open_anywhere(data)
    grouping = Grouping.of(table, sensitive, label, favorable, bins, categorical, max_groups)
    goal = Target.of(target, grouping, min_share)
    census = Census.take(table, grouping)
    return census.show(goal.plan(census))


@dataclass(frozen=True)
class Target:
    """The `target` option: a rule's name, one ratio, or a table with a ratio for each group."""

    goal: str | float | pl.DataFrame
    min_share: float

    @classmethod
    def of(cls, target: Any, grouping: Grouping, min_share: float) -> "Target":
        require_share("min_share", min_share)
        if isinstance(target, str) and "." not in target:  # With a dot, it names a file.
            if target not in RULES:
                raise FairframeError(f"target={target!r} is unknown. {suggestion(target, RULES)}")
            return cls(target, min_share)
        if isinstance(target, Real):
            require(1e-9 <= float(target) <= 1e9, "target", target, "a ratio above 0")
            return cls(float(target), min_share)
        is_table = not isinstance(target, Mapping | list | tuple | None)
        require(is_table, "target", target, f"one of {listing(RULES)}, a ratio, or a table of them")
        names = [*grouping.headings(beside=_COLUMNS), "target_ratio"]
        ratios = _open_targets(target, names, grouping)
        aliases = [*grouping.aliases, "ratio"]
        for name in set(names) - set(ratios.schema):
            raise FairframeError(f"The target table needs a column named {name!r}, as in a plan.")
        columns = [ratios.column(n).alias(a) for n, a in zip(names, aliases, strict=True)]
        return cls(ratios.rows.select(columns).collect(), min_share)

    def plan(self, census: Census) -> pl.DataFrame:
        """The plan by `group` number, in that order."""
        n, favorable = pl.col("_ff_n"), pl.col("favorable")
        counts = (
            census.cells.group_by(_ff_group="group")
            .agg(n_favorable=n.filter(favorable).sum(), n_unfavorable=n.filter(~favorable).sum())
            .sort("_ff_group")
            .hstack(self._fractions(census))
        )
        rule = self.goal if isinstance(self.goal, str) else "given"
        return query(
            "FROM _fair_targets('counts', $rule, $min_share) ORDER BY _ff_group",
            {"rule": rule, "min_share": float(self.min_share)},
            counts=counts,
        ).rename({"_ff_group": "group"})

    def _fractions(self, census: Census) -> pl.DataFrame:
        """Each group's given ratio as whole numbers, so that 0.1 times 30 is exactly 3."""
        if isinstance(self.goal, pl.DataFrame):
            ratios = _look_up(self.goal, census)
        else:
            ratios = [None if isinstance(self.goal, str) else self.goal] * census.groups.height
        exact = {r: Fraction(r or 0).limit_denominator(10**9).as_integer_ratio() for r in {*ratios}}
        schema = {"given_top": pl.Int64, "given_bottom": pl.Int64}
        return pl.DataFrame([exact[ratio] for ratio in ratios], schema, orient="row")


def _open_targets(target: Any, names: list[str], grouping: Grouping) -> Table:
    """In a text file, a group called `NA` or `01` is read as it is spelled."""
    table = open_table(target)
    if isinstance(target, str | PathLike):
        from fairframe._tables.files.scan import scan

        keys = zip(names, grouping.keys, strict=False)
        text = [name for name, key in keys if key.is_text and name in table.schema]
        table = open_table(scan(target, text=text))
    if "format_version" in table.schema and "format_version" not in names:
        version = table.rows.select(pl.max("format_version").cast(pl.String)).collect().item()
        if version not in (None, str(TARGETS_VERSION)):
            raise FairframeError(
                f"The targets have format version {version}, and this fairframe reads "
                f"{TARGETS_VERSION}. Upgrade it, or save them again."
            )
    return table


def _look_up(targets: pl.DataFrame, census: Census) -> list[float | None]:
    """Each group's ratio in a target table, which may have lost its dtypes in a text file."""
    aliases = census.grouping.aliases
    groups = census.values(pl.int_range(census.groups.height, eager=True))
    try:
        targets = targets.with_columns(pl.col("ratio").cast(pl.Float64)).with_columns(
            pl.col(alias).cast(pl.String if dtype in (pl.Enum, pl.Categorical) else dtype)
            for alias, dtype in groups.schema.items()
        )
    except pl.exceptions.PolarsError as error:
        raise FairframeError(f"The target table's types do not fit this table: {error}") from error
    keys = [encode(pl.col(alias), dtype) for alias, dtype in groups.schema.items()]
    matches = query(
        "FROM _fair_look_up('groups', 'targets', $attrs)",
        {"attrs": aliases},
        groups=groups.select(keys).with_row_index("group"),
        targets=targets.select(*keys, "ratio"),
    )
    if names := census.names(matches.filter(pl.col("n_ratios") > 1)["group"]):
        raise FairframeError(f"The target table has two ratios for {listing(names)}. Keep one.")
    ratios = matches["ratio"].to_list()
    for ratio in ratios:
        holds = ratio is None or 1e-9 <= ratio <= 1e9
        require(holds, "target_ratio", ratio, "a ratio above 0, or null to leave the group alone")
    return ratios


def warn_of_notes(census: Census, by_group: pl.DataFrame) -> None:
    """One warning for all the groups that a plan leaves alone, and one if it doubles the table."""
    noted = by_group.drop_nulls("note")
    alone = noted.filter(pl.col("note").str.starts_with("left alone"))
    if alone.height:
        reasons = " or ".join(sorted({note.partition(": ")[2] for note in alone["note"]}))
        warn(
            f"{alone.height:,} of {by_group.height:,} groups are left as they are ({reasons}): "
            f"{listing(census.names(alone['group']), most=5)}. The plan's notes give each reason."
        )
    if noted.height > alone.height:
        counts = pl.sum("n_favorable", "n_unfavorable", "add_favorable", "add_unfavorable")
        p, u, more_p, more_u = by_group.select(counts).row(0)
        warn(
            f"The plan more than doubles the table: from {p + u:,} labelled rows, "
            f"{p / (p + u):.0%} favorable, to {p + u + more_p + more_u:,}, "
            f"{(p + more_p) / (p + u + more_p + more_u):.0%} favorable. A model follows that "
            'share. target="overall" keeps it as it is, and usually adds fewer rows.'
        )

"""The one frame of checks, the baseline behind some of its rows, and the error that it raises.

sql/fairframe.sql, under "Checks", says what each macro reads and gives.
"""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from fairframe._errors import FairframeError, FairnessCheckError, listing, printable
from fairframe._groups.groups import Groups
from fairframe._groups.sql import query
from fairframe._options import require_count
from fairframe._output.words import percent, ratio_text

_MOST_LISTED = 20
_MOST_NAMED = 5


@dataclass(frozen=True)
class Evidence:
    """What is known of the groups of one comparison.

    `rows` has one row per `_ff_part` and `_ff_group`, which is a place in `values`. For a baseline
    it needs `is_unknown`, `is_small`, `n`, `n_rows`, `n_missing`, `n_people`, `rows_each`, and `a`,
    a struct of a rate or a mean with its interval: `rate`, `low` and `high`.
    """

    groups: Groups
    values: pl.DataFrame  # As the user knows them, under the key aliases.
    rows: pl.DataFrame


@dataclass(frozen=True)
class Judge:
    """Excuses groups of fewer than `min_rows`. A `doubt` about the table stops every check."""

    min_rows: int
    doubt: str | None = None

    def verdicts(self, checks: str, rows: pl.DataFrame, **tables: pl.DataFrame) -> pl.DataFrame:
        """On a query of `checks`, which reads the `rows` of some evidence as `judged`."""
        require_count("min_rows", self.min_rows)
        sql = f"""
            WITH judged AS (FROM _fair_judged('evidence', $min_rows)), checks AS ({checks})
            FROM _fair_verdicts('checks', $min_rows, $doubt::VARCHAR)
            ORDER BY measure, "within" NULLS FIRST, _ff_group
        """
        given = {"min_rows": int(self.min_rows), "doubt": self.doubt}
        return query(sql, given, evidence=rows, **tables)

    def since(self, then: Evidence, now: Evidence, is_rate: bool) -> pl.DataFrame:
        """The `named` verdicts against a baseline. Groups that have gone come after the others."""
        groups, values = now.groups, now.values
        known = _plain(then.values[:, list(map(then.groups.names.index, groups.names))])
        known.columns = groups.aliases
        matches = groups.look_up(_plain(values), known).unique("known").sort("known")
        places = values.height + pl.int_range(known.height, eager=True)
        earlier = then.rows.with_columns(
            pl.col("_ff_part").struct.with_fields(by=pl.lit(groups.names)),
            _ff_group=places.scatter(*matches["known", "group"]).gather(then.rows["_ff_group"]),
        )
        if matches.height < known.height:
            values = pl.concat([_plain(values), known], how="vertical_relaxed")
        checks = f"""
            WITH tonight AS (FROM judged WHERE is_chosen AND _ff_part.undecided = ''),
            known AS (FROM earlier SEMI JOIN tonight USING (_ff_part))
            FROM _fair_baseline_checks('tonight', 'known', {is_rate})
        """
        return named(self.verdicts(checks, now.rows, earlier=earlier), groups, values)


def named(verdicts: pl.DataFrame, groups: Groups, values: pl.DataFrame) -> pl.DataFrame:
    """The verdicts by these `groups`, each with its group as a struct and `against` in words."""
    rows = verdicts.filter(pl.col("by") == pl.lit(groups.names))
    names = pl.Series(groups.describe(values), dtype=pl.String)
    return rows.with_columns(
        _ff_group=values.to_struct().struct.rename_fields(groups.names).gather(rows["_ff_group"]),
        _ff_name=names.gather(rows["_ff_group"]),
        against=names.gather(rows["against"]),
        by=pl.lit(", ".join(groups.names)),
    )


def as_frame(verdicts: Sequence[pl.DataFrame], sensitive: Groups) -> pl.DataFrame:
    """The verdicts of every comparison. A column that is not part of one is null in its rows."""
    values = pl.concat((v["_ff_group"].struct.unnest() for v in verdicts), how="diagonal_relaxed")
    rest = pl.concat((v.drop("_ff_group", "_ff_name") for v in verdicts), how="vertical_relaxed")
    pairs = zip(sensitive.names, sensitive.headings(beside=rest.columns), strict=True)
    return pl.DataFrame(values[name].alias(heading) for name, heading in pairs).hstack(rest)


def raise_failures(verdicts: Sequence[pl.DataFrame], more: Sequence[str] = ()) -> None:
    """Raise `FairnessCheckError` if any row stops the job, or there are `more` lines to list."""
    lines = [printable(line) for rows in verdicts for line in _failures(rows)]
    if len(lines) > _MOST_LISTED:
        lines[_MOST_LISTED:] = [f"and {len(lines) - _MOST_LISTED:,} more"]
    if lines or more:
        raise FairnessCheckError("\n  ".join(["The fairness check failed:", *lines, *more]))


def require_comparable(
    now: Mapping[str, Any], then: Mapping[str, Any], options: Iterable[str]
) -> None:
    """Refuse a baseline that lacks a sensitive column, or differs in one of these `options`."""
    if not set(now["sensitive"]) <= set(then["sensitive"]):
        raise FairframeError(
            f"The baseline is by {listing(then['sensitive'])}, and this is by "
            f"{listing(now['sensitive'])}. Save a baseline with the same sensitive columns."
        )
    for name in options:
        if now.get(name) != then.get(name):
            raise FairframeError(
                f"The baseline's {name} was {then.get(name)!r}, and now it is {now.get(name)!r}, "
                "so they measure different things. Pass the same, or save a new baseline."
            )


def _plain(values: pl.DataFrame) -> pl.DataFrame:
    """Values as JSON brings them back: numbers, Booleans, and everything else as text."""
    return pl.DataFrame(
        column
        if column.dtype.is_integer() or column.dtype in (pl.Float64, pl.Float32, pl.Boolean)
        else pl.Series(column.name, [None if v is None else str(v) for v in column], pl.String)
        for column in values
    )


def _failures(verdicts: pl.DataFrame) -> Iterator[str]:
    """A line for each row that stops, but one for all the rows that stop for the same cause."""
    references = {*verdicts.filter(pl.col("against").is_null(), measure="impact_ratio")["_ff_name"]}
    stopping = verdicts.filter("stops").sort(pl.col("note").is_not_null(), maintain_order=True)
    for (measure, note), rows in stopping.group_by("measure", "note", maintain_order=True):
        who = pl.concat_str("_ff_name", pl.lit(" in ") + pl.col("within"), ignore_nulls=True)
        rows = rows.with_columns(who=who).sort("value", nulls_last=True, maintain_order=True)
        if note is None:
            yield from (_beyond(row, references) for row in rows.iter_rows(named=True))
            continue
        names = [f"{who} (n = {n:,})" for who, n in rows["who", "n"].head(_MOST_NAMED).rows()]
        if rows.height > _MOST_NAMED:
            names.append(f"{rows.height - _MOST_NAMED:,} more")
        verb = "fails" if rows["status"][0] == "fail" else "cannot be checked"
        yield f"{', '.join(names)}: {measure} {verb} by {rows['by'][0]}, since {note}"


def _beyond(row: Mapping[str, Any], references: Container[str]) -> str:
    """A figure that is beyond its limit. A withheld one may be given as `about` so much."""
    measure, value, limit, about = row["measure"], row["value"], row["limit"], row.get("about")
    if measure == "baseline":
        said = (
            f"the ratio {ratio_text(value, limit)} is below the baseline by more than chance, "
            f"which reaches down to {limit:.2f}"
        )
    elif measure.endswith("_gap"):
        rough = "" if about is None else f" of about {100 * about:zg}%"
        shown = rough if value is None else f" {percent(value)}"
        said = f"{measure}{shown} is not within {100 * limit:g}%"
    elif value is None:
        said = f"{measure} is beyond {limit:g}"
    elif measure.endswith("_ratio"):
        side = "below" if value < limit else "above"
        said = f"{measure} {ratio_text(value, limit)} is {side} {limit:g}"
    else:
        said = f"{measure} {value:+,.{3 if abs(value) < 100 else 0}f} is beyond {limit:,g}"
    is_implied = measure == "impact_ratio" and row["against"] in references
    against = "" if row["against"] is None or is_implied else f" against {row['against']}"
    return f"{row['who']}{against}: {said} (n = {row['n']:,})"

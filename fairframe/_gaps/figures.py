"""The tables of one comparison, by group number. They are measured, withheld, or read from JSON."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import polars as pl

from fairframe._gaps.question import ERRORS, PAY, VARIABLE, WITH_MEDIANS, Question
from fairframe._groups.keys import Key
from fairframe._output.stored import stored_frame
from fairframe._verdicts.breakdown import ALPHA

LIMIT = 0.05  # Where the EU asks for a joint pay assessment.
MOST_ERROR_RATIO = 1.25  # Four fifths, the other way round.
# So many of a group's rows may lack a value in any healthy table: a handful, or 1 in 20.
USUAL_MISSING = (0.05 * (pl.col("n") + pl.col("n_missing"))).clip(4)
# Each table that users get, and what it needs.
TABLES = {
    "groups": "",
    "quartiles": "a column of groups as sensitive=",
    "explained": "explain= or background=",
    "contributions": "explain= or background=",
    "strata": "strata=",
    "periods": "over=",
    "variable": "variable=",
    "pay_report": "the men as reference=, and a column of groups as sensitive=",
    "errors": "prediction=",
}
MARKS = {
    "is_wide": pl.col("mean_gap").abs().round(12) >= LIMIT,  # Whatever floating point made of it.
    "is_significant": pl.col("p_adjusted") < ALPHA,
}
_LEADING = {"periods": 1, "pay_report": 2}  # How many columns stand before the sensitive ones.


class Figures:
    """In a table, `group` is a place in `values`, and `_ff_within` names a stratum or a period.

    `facts` says when and from what they were made. An opened result has its stored `record`.
    """

    def __init__(self, question: Question, facts: Mapping[str, Any], values: pl.DataFrame) -> None:
        self.question, self.facts, self.values = question, facts, values
        self.sensitive, self.least = question.breakdown.groups, question.min_cell
        self.record: Mapping[str, Any] = {}
        self._tables: dict[tuple[str, str], pl.DataFrame | None] = {}
        self._others: dict[frozenset[str], Figures | None] = {}

    @staticmethod
    def opened(record: Mapping[str, Any]) -> "Figures":
        """From the JSON of any release."""
        options, groups = record["options"], stored_frame(record["groups"])
        if groups["n"].sum() < 0 or groups["mean_gap"].dtype != pl.Float64:
            raise ValueError("its groups have no gaps")
        dtypes = dict(zip(options["sensitive"], groups.dtypes, strict=False))
        facts = {name: record.get(name) for name in ("made_at", "input", "is_binary", "n_unplaced")}
        figures = _restored(Question.restored(options, dtypes), facts, record)
        for own in record.get("by", ()):
            names = own["sensitive"]
            figures._others[frozenset(names)] = _restored(figures.question.by(names), facts, own)
        return figures

    def get(self, name: str, of: str = PAY) -> pl.DataFrame | None:
        """A table, if there is one. Groups and strata can be `of` any kind of amount."""
        key = ("groups", VARIABLE) if name == "variable" else (name, of)
        if key not in self._tables:
            self._tables[key] = self._make(*key)
        return self._tables[key]

    def table(self, name: str = "groups", of: str = PAY) -> pl.DataFrame:
        """A table with each group's `name`. It is empty if there is none."""
        if (rows := self.get(name, of)) is None:
            return pl.DataFrame()
        return rows.with_columns(self.names.gather(rows["group"]))

    def public(self, name: str) -> pl.DataFrame | None:
        """One of the `TABLES`, with groups and parts under their own values."""
        if self.record:
            return stored_frame(rows) if (rows := self.record.get(name)) else None
        if (rows := self.get(name)) is None:
            return None
        if name not in _LEADING:
            rows = rows.sort(self.values[rows["group"]], nulls_last=True, maintain_order=True)
        columns = rows.select(pl.exclude("group", "^_ff_.*$")).get_columns()
        if name in ("strata", "periods"):
            heading = "stratum" if name == "strata" else self.question.part_names[name]
            heading += "_" if heading in rows else ""
            columns.insert(0, rows["_ff_value"].alias(heading))
        keys, at = self.values[rows["group"]], _LEADING.get(name, 0)
        keys.columns = self.sensitive.headings(beside=[column.name for column in columns])
        return pl.DataFrame([*columns[:at], *keys, *columns[at:]])

    def by(self, names: Sequence[str]) -> "Figures | None":
        """The comparison by some of the sensitive columns, if it is to be had."""
        if set(names) == set(self.sensitive.names):
            return self
        if frozenset(names) not in self._others:
            self._others[frozenset(names)] = self._compare(self.question.by(names))
        return self._others[frozenset(names)]

    @property
    def comparisons(self) -> list["Figures"]:
        """Each sensitive column alone, and then their combinations."""
        return [each for each in map(self.by, self.question.breakdown.comparisons) if each]

    @cached_property
    def names(self) -> pl.Series:
        return pl.Series("name", self.sensitive.describe(self.values), pl.String)

    def _make(self, name: str, of: str) -> pl.DataFrame | None:
        return None

    def _compare(self, question: Question) -> "Figures | None":
        return None

    def _errors(self) -> pl.DataFrame:
        """Each figure is the mean of a prediction's error, of its size or of its square."""
        bias, mae, mse = (self.table("groups", kind) for kind in ERRORS)
        figures = {}
        for end, other_end in {"": "", "_low": "_high", "_high": "_low"}.items():
            figures[f"bias{end}"] = bias[f"mean{end}"]
            figures[f"mae{end}"] = mae[f"mean{end}"].clip(0)
            figures[f"rmse{end}"] = mse[f"mean{end}"].clip(0).sqrt()
            figures[f"mae_ratio{end}"] = (1 - mae[f"mean_gap{other_end}"]).clip(0)
        about = mae.select("^(p_adjusted|is_.*|n_missing|n_people|rounded_to|_ff_.*)$")
        return mae["group", "n"].with_columns(**figures).hstack(about.drop("is_wide", strict=False))

    def _pay_report(self, sexes: pl.Series) -> pl.DataFrame:
        """One row per figure that the UK or the EU asks for, about the groups in `sexes`."""
        is_men = pl.col("group") == self.table().filter("is_reference")["group"].item()
        has_men = (is_men & pl.col("is_reference")).any().over("_ff_within")
        asked = []  # Each figure's name, rows and column, and whether the UK asks for it too.
        for kind in self.question.kinds:
            for middle in ("mean", "median") if kind in WITH_MEDIANS else ("mean",):
                rows, is_uk = self.table("groups", kind), kind in (PAY, VARIABLE)
                asked.append((f"{middle} gap in {kind}", rows, f"{middle}_gap", is_uk))
        asked.append(("share who get variable pay", self.table("variable"), "share", True))
        if (quarters := self.get("quartiles")) is not None:
            for rows in quarters.partition_by("quarter"):
                asked.append((f"share of the {rows['quarter'][0]} quarter", rows, "share", True))
        for kind in self.question.kinds:
            asked.append((f"mean gap in {kind}", self.table("strata", kind), "mean_gap", False))
        found = []
        for name, rows, value, is_uk in (figure for figure in asked if figure[1].height):
            if value != "share":
                rows = rows.with_columns(pl.when(has_men).then(value)).filter(~is_men)
            own = rows.filter(pl.col("group").is_in(sexes.implode())).select(
                pl.lit(name).alias("figure"),
                pl.col("^_ff_within$").replace("", None).alias("category"),
                pl.col(value).alias("value"),
                pl.lit("UK, EU" if is_uk else "EU").alias("required_by"),
                "^(group|is_withheld|rounded_to)$",
            )
            found.append(own)
        return pl.concat(found, how="diagonal")


def _restored(question: Question, facts: Mapping[str, Any], record: Mapping[str, Any]) -> Figures:
    """Turns the stored tables back into what `public` made them from."""
    aliases = question.breakdown.groups.aliases
    values = pl.DataFrame(list(map(pl.Series.alias, stored_frame(record["groups"]), aliases)))
    figures, numbers = Figures(question, facts, values), {k: g for g, k in enumerate(values.rows())}
    figures.record = record
    for name in filter(record.get, TABLES):
        columns, at = stored_frame(record[name]).get_columns(), _LEADING.get(name, 0)
        keys = [columns.pop(at) for _ in aliases]
        within = [""] * len(keys[0])
        if name in ("strata", "periods"):
            part = columns.pop(0)
            within = list(map(Key(question.part_names[name], part.dtype).describe, part))
        rows = pl.DataFrame(columns).with_columns(
            pl.col("^is_.*$").cast(pl.Boolean),  # A column of nulls has lost its dtype.
            pl.col("^(scale|category)$").cast(pl.String),
            group=pl.Series([numbers[own] for own in zip(*keys, strict=True)]),
            _ff_within=pl.Series(within),
        )
        if "mean_gap" in rows and "scale" not in rows:  # Version 1 of the JSON.
            newer = ["mean_difference", "mean_difference_low", "mean_difference_high", "rounded_to"]
            rows = rows.with_columns(
                pl.col("is_reference").fill_null(False),
                **dict.fromkeys(newer, pl.lit(None, pl.Float64)) | MARKS,
                n_people="n",
                scale=pl.lit("ratio"),
            )
        figures._tables[("groups", VARIABLE) if name == "variable" else (name, PAY)] = rows
    return figures

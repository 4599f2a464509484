"""The tables of one comparison, by group number. They are as measured, or as may be shown."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from fairframe._errors import FairframeError
from fairframe._gaps.question import ERRORS, PAY, VARIABLE, WITH_MEDIANS, Question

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
_LEADING = {"periods": 1, "pay_report": 2}  # How many columns stand before the sensitive ones.


class Figures:
    """In a table, `group` is a place in `values`, and `_ff_within` names a stratum or a period.

    `facts` says when and from what they were made.
    """

    def __init__(self, question: Question, facts: Mapping[str, Any], values: pl.DataFrame) -> None:
        self.question, self.facts, self.values = question, facts, values
        self.sensitive = question.breakdown.groups
        self.names = pl.Series("name", self.sensitive.describe(values), pl.String)
        self._tables: dict[tuple[str, str], pl.DataFrame] = {}
        self._others: dict[frozenset[str], Figures] = {}

    def table(self, name: str = "groups", of: str = PAY) -> pl.DataFrame:
        """A table with each group's `name`. Groups and strata can be `of` any kind of amount.

        A table that these gaps do not have has no columns.
        """
        key = ("groups", VARIABLE) if name == "variable" else (name, of)
        if key not in self._tables:
            rows = self._make(*key)
            self._tables[key] = pl.DataFrame() if rows is None else self._named(rows)
        return self._tables[key]

    def public(self, name: str) -> pl.DataFrame | None:
        """One of the `TABLES`, with groups and parts under their own values."""
        if not (rows := self.table(name)).width:
            return None
        if name not in _LEADING:
            rows = rows.sort(self.values[rows["group"]], nulls_last=True, maintain_order=True)
        columns = rows.select(pl.exclude("group", "name", "^_ff_.*$")).get_columns()
        if name in ("strata", "periods"):
            heading = "stratum" if name == "strata" else self.question.part_names[name]
            heading += "_" if heading in rows.drop("name") else ""
            columns.insert(0, rows["_ff_value"].alias(heading))
        keys, at = self.values[rows["group"]], _LEADING.get(name, 0)
        keys.columns = self.sensitive.headings(beside=[column.name for column in columns])
        return pl.DataFrame([*columns[:at], *keys, *columns[at:]])

    def by(self, names: Sequence[str]) -> "Figures":
        """The comparison by some of the sensitive columns."""
        if set(names) == set(self.sensitive.names):
            return self
        if frozenset(names) not in self._others:
            self._others[frozenset(names)] = self._compare(self.question.by(names))
        return self._others[frozenset(names)]

    @property
    def comparisons(self) -> list["Figures"]:
        """Each sensitive column alone, and then their combinations."""
        return list(map(self.by, self.question.breakdown.comparisons))

    def _named(self, rows: pl.DataFrame) -> pl.DataFrame:
        return rows.with_columns(self.names.gather(rows["group"]))

    def _make(self, name: str, of: str) -> pl.DataFrame | None:
        return None

    def _compare(self, question: Question) -> "Figures":
        raise FairframeError("These gaps were pickled without those columns. Measure them again.")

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

    def _pay_report(self, sexes: Sequence[int]) -> pl.DataFrame:
        """One row per figure that the UK or the EU asks for, about the groups in `sexes`."""
        is_men = pl.col("group") == self.table().filter("is_reference")["group"].item()
        has_men = (is_men & pl.col("is_reference")).any().over("_ff_within")
        kinds = [kind for kind in self.question.amounts if kind not in ERRORS]
        asked = []  # Each figure's name, rows and column, and whether the UK asks for it too.
        for kind in kinds:
            for middle in ("mean", "median") if kind in WITH_MEDIANS else ("mean",):
                rows, is_uk = self.table("groups", kind), kind in (PAY, VARIABLE)
                asked.append((f"{middle} gap in {kind}", rows, f"{middle}_gap", is_uk))
        asked.append(("share who get variable pay", self.table("variable"), "share", True))
        if (quarters := self.table("quartiles")).height:
            for rows in quarters.partition_by("quarter"):
                asked.append((f"share of the {rows['quarter'][0]} quarter", rows, "share", True))
        asked += [(f"mean gap in {k}", self.table("strata", k), "mean_gap", False) for k in kinds]
        found = []
        for name, rows, value, is_uk in (figure for figure in asked if figure[1].height):
            if value != "share":
                rows = rows.with_columns(pl.when(has_men).then(value)).filter(~is_men)
            own = rows.filter(pl.col("group").is_in(sexes)).select(
                pl.lit(name).alias("figure"),
                pl.col("^_ff_within$").replace("", None).alias("category"),
                pl.col(value).alias("value"),
                pl.lit("UK, EU" if is_uk else "EU").alias("required_by"),
                "^(group|is_withheld|rounded_to)$",
            )
            found.append(own)
        return pl.concat(found, how="diagonal")

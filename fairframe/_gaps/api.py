"""`gaps` and its result: how far a number differs between groups, and what accounts for that."""

from inspect import signature
from os import PathLike
from typing import Any, Literal, NoReturn

import polars as pl

from fairframe import _options as default
from fairframe._engines.engine import open_any
from fairframe._errors import FairframeError, require, require_among
from fairframe._gaps.checks import raise_quotable, verdicts
from fairframe._gaps.figures import TABLES, Figures
from fairframe._gaps.findings import findings
from fairframe._gaps.measures import Measured
from fairframe._gaps.question import Question
from fairframe._gaps.report import report
from fairframe._gaps.shown import Shown
from fairframe._groups.spec import as_spelled
from fairframe._options import Bins, Names, Person, Sensitive, as_names
from fairframe._output.render import Reported
from fairframe._output.report import Report, Section, Table
from fairframe._output.stored import Format, Saving, stored_frame
from fairframe._output.words import in_words
from fairframe._types import Data, FilePath
from fairframe._verdicts.checks import as_frame

FORMAT = Format("gaps", version=2)
_OF_OTHERS = ("groups", "strata", "periods", "explained", "errors")


def gaps(
    data: Data,
    sensitive: Sensitive,
    outcome: Names,
    *,
    prediction: str | None = None,
    reference: Any = None,
    intersect: bool = True,
    explain: Names = (),
    background: Names = (),
    pooled: bool = False,
    hours: str | None = None,
    variable: Names = (),
    weight: str | None = None,
    person: Person = None,
    strata: str | None = None,
    over: str | None = None,
    period: Literal["day", "week", "month", "quarter", "year"] | None = None,
    unknown: Any = None,
    bins: Bins = None,
    categorical: Names = (),
    min_cell: int = default.MIN_CELL,
    min_share: float = default.MIN_SHARE,
    max_groups: int = default.MAX_GROUPS,
) -> "Gaps":
    """Measure how a number, such as pay, differs between groups.

    Parameters
    ----------
    data
        A Polars, pandas or Spark frame, an Arrow table, a DuckDB relation or a path.
    sensitive
        The column or columns whose values make the groups. A dict among them goes from each group's
        name to a column with the probability of being in it.
    outcome
        A column of numbers, Booleans or durations. Several are added up.
    prediction
        What a model predicts for the outcome. Adds `Gaps.errors`.
    reference
        The group that others are held against. By default, the one with the highest mean.
    explain, background
        Columns that the group may affect, such as a job level, and those that merely go with it.
    pooled
        Split by one fit of everyone, instead of a fit of each group.
    hours
        A column of the hours that the outcome pays for. The outcome is divided by it.
    variable
        The columns of bonuses and other variable pay. Makes a pay report, which counts employees.
    strata
        A column within whose values the groups are compared too, such as a category of workers.
    min_cell
        What is printed or saved withholds the figures of fewer people than this.
    intersect, weight, person, over, period, unknown, bins, categorical, min_share, max_groups
        As in `audit`.

    Examples
    --------
    >>> import polars as pl
    >>> staff = pl.DataFrame({"sex": list("FFMM"), "pay": [14, 16, 15, 25]})
    >>> gaps(staff, "sex", "pay").groups.select("sex", "mean", "mean_gap").rows()
    [('F', 15.0, 0.25), ('M', 20.0, 0.0)]
    """
    options = dict(locals())
    table = open_any(options.pop("data"), keys=as_spelled(**options))
    question = Question(table, **options)
    figures = Measured(table, question, by_employee=bool(question.variable))
    for name in TABLES:  # Any fault shows now. Only what may never be wanted is left for later.
        if name != "pay_report" or question.variable:
            figures.table(name)
    if question.breakdown.reference:
        figures.by(list(question.breakdown.reference))
    return Gaps(figures)


def _table(name: str, meaning: str) -> Any:
    def table(gaps: "Gaps") -> pl.DataFrame:
        if (rows := gaps._public(name)) is None:
            raise FairframeError(f"These gaps have no {name}. That needs {TABLES[name]}.")
        return rows

    return property(table, doc=meaning)


class Gaps(Reported):
    """What `gaps` found. Its tables hold every figure.

    What it prints or saves withholds and rounds what could give one person's amount away.
    """

    groups: pl.DataFrame = _table("groups", "One row per group: its mean, median and gaps.")
    strata: pl.DataFrame = _table("strata", "`groups` within each stratum.")
    periods: pl.DataFrame = _table("periods", "`groups` for each period.")
    quartiles: pl.DataFrame = _table("quartiles", "Each group's share of each quarter.")
    explained: pl.DataFrame = _table("explained", "Each group's difference in parts.")
    contributions: pl.DataFrame = _table("contributions", "What each column accounts for.")
    variable: pl.DataFrame = _table("variable", "`groups` among those who get variable pay.")
    pay_report: pl.DataFrame = _table("pay_report", "The figures that the UK and the EU ask for.")
    errors: pl.DataFrame = _table("errors", "Each group's bias, mae, rmse and mae_ratio.")

    def __init__(self, figures: Figures) -> None:
        self._figures, self._min_cell = figures, figures.question.min_cell
        self._safe = Shown(figures, self._min_cell)

    @classmethod
    def from_json(cls, path: FilePath) -> "Gaps":
        """Open what `to_json` saved, in any release, to read it or to use it as a baseline."""
        return FORMAT.load(path, _Saved)

    def by(self, sensitive: Names, *more: str) -> "Gaps":
        """The gaps by some of the sensitive columns. The table is read again on first use."""
        return Gaps(self._figures.by(as_names([*as_names(sensitive), *more])))

    def checks(
        self,
        mean_gap: float | Literal["auto"] | None = "auto",
        *,
        median_gap: float | None = None,
        adjusted_gap: float | None = None,
        strata_gap: float | None = None,
        mean_difference: float | None = None,
        mae_ratio: float | None = None,
        bias: float | None = None,
        mae: float | None = None,
        rmse: float | None = None,
        baseline: "Gaps | FilePath | None" = None,
        min_rows: int = 0,
        significant: bool = False,
        **misspelled: NoReturn,
    ) -> pl.DataFrame:
        """One row per comparison, measure, part and known group, as in `Audit.checks`.

        A gap fails if it reaches its limit in either direction, and any other figure if it is
        beyond its own. `mean_gap` is 0.05 unless there is a prediction or a `mean_difference`, and
        `strata_gap` is `mean_gap` unless given. With a prediction and no other limit, `mae_ratio`
        is 1.25. With a `baseline`, no group may have fallen behind another by more than chance.
        The check stops where so many rows lack an outcome or a prediction that they could turn it.
        """
        limits = {name: value for name, value in locals().items() if name in _LIMITS}
        return as_frame(self._verdicts(**limits, **misspelled), self._figures.sensitive)

    def check(self, mean_gap: float | Literal["auto"] | None = "auto", **limits: Any) -> None:
        """Raise `FairnessCheckError`, which lists the rows of `checks` that stop the job."""
        raise_quotable(self._verdicts(mean_gap, **limits), self._safe)

    def to_json(self, path: Saving = None) -> str:
        """The options, findings and tables as JSON text, which is also saved if given a `path`."""
        answers, notes = findings(self._safe)
        return FORMAT.dump(_as_record(self._safe, findings=answers + notes), path)

    def _public(self, name: str) -> pl.DataFrame | None:
        return self._figures.public(name)

    def _report(self, min_cell: int | None) -> Report:
        is_own = min_cell in (None, self._min_cell)
        return report(self._safe if is_own else Shown(self._figures, min_cell or 0))

    def _verdicts(self, mean_gap: Any, baseline: Any = None, **limits: Any) -> list[pl.DataFrame]:
        for name in limits:
            require_among("limit", name, _LIMITS, "a known limit")
        if isinstance(baseline, str | PathLike):
            baseline = Gaps.from_json(baseline)
        require(isinstance(baseline, Gaps | None), "baseline", baseline, "gaps or their JSON file")
        if baseline is not None:
            is_saved = isinstance(baseline, _Saved)
            baseline = baseline.record if is_saved else _as_record(baseline._figures)
        return verdicts(self._figures, mean_gap, baseline, **limits)


_LIMITS = list(signature(Gaps.checks).parameters)[1:-1]  # All but `self` and `misspelled`.


class _Saved(Gaps):
    """The tables and findings of a stored record, just as they were saved."""

    def __init__(self, record: dict[str, Any]) -> None:
        self.record, self._min_cell = record, record["options"]["min_cell"]
        if stored_frame(record["groups"]).schema["mean_gap"] != pl.Float64:
            raise ValueError("its groups have no gaps")

    @property
    def _figures(self) -> Figures:  # type: ignore[override]
        raise FairframeError("Saved gaps are withheld and rounded. Measure them again for this.")

    def to_json(self, path: Saving = None) -> str:
        return FORMAT.dump(self.record, path)

    def _public(self, name: str) -> pl.DataFrame | None:
        return stored_frame(rows) if (rows := self.record.get(name)) else None

    def _report(self, min_cell: int | None) -> Report:
        is_allowed = min_cell in (None, self._min_cell)
        require(is_allowed, "min_cell", min_cell, f"{self._min_cell}, as when the gaps were saved")
        names, said = filter(self.record.get, TABLES), self.record["findings"]
        tables = [Section(in_words(name), [Table.of(getattr(self, name))]) for name in names]
        return Report("Gaps", "As saved.", said, sections=lambda: tables, origin=self.record)


def _as_record(figures: Figures, **more: Any) -> dict[str, Any]:
    """The options and tables, and under `by` those of the other comparisons."""
    record = {**figures.facts, "options": figures.question.options(), **more}
    record |= {name: figures.public(name) for name in TABLES}
    record["by"] = [
        {"sensitive": each.sensitive.names, **{name: each.public(name) for name in _OF_OTHERS}}
        for each in figures.comparisons
        if each is not figures
    ]
    return record

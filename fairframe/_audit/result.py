"""`Audit`: the results as the user knows them, and the ways to check, show and save them."""

from collections.abc import Iterator, Mapping
from inspect import signature
from os import PathLike
from typing import Any, Literal, NoReturn

import polars as pl

from fairframe._audit import saved
from fairframe._audit.checks import verdicts
from fairframe._audit.features import RealRows
from fairframe._audit.proxies import proxies
from fairframe._audit.report.local_law import local_law_tables
from fairframe._audit.report.sections import audit_report, row_sections
from fairframe._audit.subgroups import MOST_SUBGROUPS, subgroups
from fairframe._audit.tables import Tables
from fairframe._errors import FairframeError, require, require_among
from fairframe._options import Names, as_names, require_count
from fairframe._output import report, stored
from fairframe._output.render import Reported, as_html, titled
from fairframe._output.report import Report, Section
from fairframe._row_check.report import new_rows_sections
from fairframe._tables.table import Table
from fairframe._types import FilePath
from fairframe._verdicts.breakdown import FOUR_FIFTHS
from fairframe._verdicts.checks import as_frame, raise_failures


def _table(name: str, meaning: str) -> Any:
    return property(lambda audit: audit._tables.table(name), doc=meaning)


class Audit(Reported):
    """What `audit` found. Each table is worked out on first use, from counts.

    Only `proxies`, `subgroups`, `consistency` and `look_alikes` go back to the rows, and a pickle
    has none.
    """

    groups: pl.DataFrame = _table("groups", "One row per group: its counts, rates and ratios.")
    pairs: pl.DataFrame = _table("pairs", "One row per pair of known groups, the worst first.")
    summary: pl.DataFrame = _table("summary", "One row: the worst cases, and overall performance.")
    periods: pl.DataFrame = _table("periods", "`groups` in each period, against its own reference.")
    classes: pl.DataFrame = _table("classes", "`groups` with each class in turn as the favorable.")
    curve: pl.DataFrame = _table("curve", "`groups` at each `cutoff` of the score.")
    calibration: pl.DataFrame = _table("calibration", "Mean score and rate, by group and tenth.")
    strata: pl.DataFrame = _table("strata", "Each group's rate and gap in each stratum.")

    def __init__(self, tables: Tables, table: Table | None = None) -> None:
        self._tables, self._table = tables, table

    @classmethod
    def from_json(cls, path: FilePath) -> "Audit":
        """Open what `to_json` saved, in this release or an earlier one."""
        return cls(saved.opened(path))

    def by(self, sensitive: Names, *more: str) -> "Audit":
        """The audit of some of the sensitive columns. The table is not read again."""
        return Audit(self._tables.by(list(as_names([*as_names(sensitive), *more]))), self._table)

    def checks(
        self,
        impact_ratio: float | None = FOUR_FIFTHS,
        *,
        adverse_ratio: float | None = None,
        equal_opportunity_ratio: float | None = None,
        predictive_equality_ratio: float | None = None,
        demographic_parity_difference: float | None = None,
        conditional_parity_difference: float | None = None,
        equal_opportunity_difference: float | None = None,
        predictive_equality_difference: float | None = None,
        average_odds_difference: float | None = None,
        equalized_odds_difference: float | None = None,
        predictive_parity_difference: float | None = None,
        baseline: "Audit | FilePath | None" = None,
        min_rows: int = 0,
        significant: bool = False,
        **misspelled: NoReturn,
    ) -> pl.DataFrame:
        """One row per comparison, measure and known group: its value, interval, limit and status.

        Each sensitive column is judged alone, and so are their combinations unless the audit has
        `intersect=False`. `adverse_ratio` is the most that any group may have, each other ratio is
        the least, and each difference is the most that any pair may have. `None` skips a limit.
        With a `baseline`, an earlier audit or its path, no group may have fallen behind another by
        more than chance. That compares only selection rates: to catch a model that has become less
        accurate for one group, add `equalized_odds_difference`.

        The status is ``"pass"``, ``"fail"`` or ``"too few"``, and `stops` marks the rows for which
        `check` raises. A check that cannot be made stops, but groups of fewer than `min_rows` rows
        are let through, and so, with `significant=True`, is an impact or adverse ratio that could
        be chance.
        """
        limits = {name: value for name, value in locals().items() if name in _LIMITS}
        return as_frame(self._verdicts(**limits, **misspelled), self._tables.sensitive)

    def check(self, impact_ratio: float | None = FOUR_FIFTHS, **limits: Any) -> None:
        """Raise `FairnessCheckError` if a group is beyond a limit, so that a job can stop.

        It takes the arguments of `checks`, and the error lists the rows that stop the job.
        """
        raise_failures(self._verdicts(impact_ratio=impact_ratio, **limits))

    def local_law_144(self, min_share: float = 0) -> dict[str, pl.DataFrame]:
        """The tables of a New York City bias audit, by title. The last counts the unknown.

        The law lets an auditor leave a category under 2% out of the ratios: `min_share=0.02`. It
        keeps its count and its rate.
        """
        if tables := local_law_tables(self._tables, min_share):
            return tables
        raise FairframeError(
            "Local Law 144 counts real applicants by their recorded categories, and this audit has "
            "only synthetic rows or probabilities to count. Audit the real rows."
        )

    def proxies(self, *, ignore: Names = (), seed: int = 0) -> pl.DataFrame:
        """The other columns, ranked by how far each gives a sensitive one away.

        `strength` is the share of the uncertainty about the `sensitive` column that knowing
        `column` removes: 0 for an unrelated column, 1 for a copy. `note` is null for a proxy, and
        marks a column that only spells the group, or follows from the decision.
        """
        return proxies(RealRows.of(self._rows, self._tables, ignore, seed))

    def subgroups(
        self,
        measure: Literal["selection_rate", "tpr", "accuracy"] = "selection_rate",
        *,
        most: int = MOST_SUBGROUPS,
        ignore: Names = (),
        seed: int = 0,
    ) -> pl.DataFrame:
        """The subgroups, of up to three conditions on any columns, that do worst.

        `measure` is ``"selection_rate"``, ``"tpr"`` or ``"accuracy"``. Only gaps that are more
        than chance, allowing for the whole search, are listed, so fair data gives an empty table.
        """
        require_count("most", most, least=1)
        return subgroups(RealRows.of(self._rows, self._tables, ignore, seed), measure, most)

    def consistency(
        self, *, sample: int | None = 10_000, ignore: Names = (), seed: int = 0
    ) -> pl.DataFrame:
        """One row: how often a decision agrees with those of the 5 most similar people.

        Above `sample` rows it is estimated from that many, with a 95% interval.
        """
        from fairframe._audit.alike import consistency  # It loads numba.

        if sample is not None:
            require_count("sample", sample, least=30)
        return consistency(RealRows.of(self._rows, self._tables, ignore, seed), sample)

    def look_alikes(
        self, *, at_least: float = 0.75, ignore: Names = (), seed: int = 0
    ) -> pl.DataFrame:
        """The people who were refused, though those most like them in the reference group were not.

        `at_least` is the share of those look-alikes that was selected. The list is for review.
        """
        from fairframe._audit.alike import look_alikes  # It loads numba.

        return look_alikes(self._rows, self._tables, at_least, ignore, seed)

    def to_json(self, path: FilePath | None = None) -> str:
        """The options, findings, tables and counts as JSON text. A `path` saves it too.

        Nothing is withheld, since an audit that is opened again must give the same checks.
        """
        printed = self._report(None)
        return saved.as_json(self._tables, [*printed.findings, *printed.notes], path)

    def to_html(
        self,
        path: FilePath,
        *,
        title: str | None = None,
        min_cell: int | None = None,
        local_law_144: bool = False,
        min_share: float = 0,
        after: "Audit | None" = None,
        checks: Mapping[str, pl.DataFrame] | None = None,
    ) -> None:
        """Save a report as one page that works offline.

        No outcome of fewer than `min_cell` people, by default 5, can be read or worked out from it.
        `local_law_144` adds the tables of that method, and `min_share` is that method's, not the
        audit's. `after` is a second audit of the same sensitive columns, to show beside this one.
        `checks` maps titles to small tables of your own, such as the result of `check_model`, each
        of which becomes a section. It sets no limit, and has no part in the verdict.
        """
        whole = self._whole_report(min_cell, local_law_144, min_share, after, checks or {})
        stored.saved(as_html(titled(whole, title)), path)

    def to_excel(
        self,
        path: FilePath,
        *,
        title: str | None = None,
        min_cell: int | None = None,
        local_law_144: bool = True,
        min_share: float = 0,
        after: "Audit | None" = None,
        checks: Mapping[str, pl.DataFrame] | None = None,
    ) -> None:
        """Save the findings and tables of `to_html` as a workbook, in which text stays text."""
        from fairframe._output.workbook import save_workbook

        whole = self._whole_report(min_cell, local_law_144, min_share, after, checks or {})
        save_workbook(titled(whole, title), path)

    def _report(self, min_cell: int | None) -> Report:
        return audit_report(self._tables, min_cell)

    def _whole_report(
        self,
        min_cell: int | None,
        has_law: bool,
        min_share: float,
        after: "Audit | None",
        checks: Mapping[str, pl.DataFrame],
    ) -> Report:
        names, least = self._tables.sensitive.names, self._least(min_cell)
        last = self if after is None else after
        if not isinstance(last, Audit) or last._tables.sensitive.names != names:
            raise FairframeError(f"after must be an audit by the same columns: {names}.")
        # Given among the `checks`, the law's tables are still named, placed and withheld as such.
        has_law = has_law or any("applicants" in table for table in checks.values())
        made = local_law_tables(self._tables, min_share) if has_law else {}
        law = {title: checks.get(title, rows) for title, rows in made.items()}

        def more(is_withholding: bool) -> Iterator[Section]:
            if self._table is not None and self._tables.n_real:
                yield from row_sections(RealRows.of(self._table, self._tables, (), seed=0), least)
            if last._table is not None and last._tables.subject.label is not None:
                spec = last._tables.subject.spec(last._table)
                sections = new_rows_sections(last._table, spec, least)
                yield from sections[:1] if is_withholding else sections  # The rest tell counts.
            for heading, rows in checks.items():
                if heading not in law:
                    yield Section(heading, [report.Table.of(rows)])

        return audit_report(self._tables, least, after._tables if after else None, law, more)

    def __getstate__(self) -> dict[str, Any]:
        return {"_tables": self._tables, "_table": None}

    def _verdicts(
        self,
        baseline: "Audit | FilePath | None" = None,
        min_rows: int = 0,
        significant: bool = False,
        **limits: float | None,
    ) -> list[pl.DataFrame]:
        for name in limits:
            require_among("limit", name, _LIMITS, "a known limit")
        if isinstance(baseline, str | PathLike):
            baseline = Audit.from_json(baseline)
        require(isinstance(baseline, Audit | None), "baseline", baseline, "an audit or its path")
        earlier = baseline._tables if baseline else None
        return verdicts(self._tables, limits, earlier, min_rows, significant)

    @property
    def _rows(self) -> Table:
        if self._table is None:
            raise FairframeError(
                "This audit holds only counts. Audit a local table with a row for each person and "
                "a column of groups, or a sample of one."
            )
        return self._table


_LIMITS = list(signature(Audit.checks).parameters)[1:-1]  # All but `self` and `misspelled`.

"""`Audit`: the results as the user knows them, and the ways to check, show and save them."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

import polars as pl

from fairframe._audit.check import Gate, checks, raise_failures
from fairframe._audit.computed import Computed
from fairframe._audit.doubts import counts_as_weights, unused_weight
from fairframe._audit.local_law import LEAST_SHARE, local_law_tables
from fairframe._audit.measures import Measures
from fairframe._audit.people import People
from fairframe._audit.proxies import proxies
from fairframe._audit.report import wording
from fairframe._audit.report.tables import as_text
from fairframe._audit.results import Results
from fairframe._audit.saved import AUDIT, Saved, as_json
from fairframe._audit.scan import scan
from fairframe._audit.subgroups import subgroups
from fairframe._audit.subject import FOUR_FIFTHS, Subject
from fairframe._errors import FairframeError, require, suggestion
from fairframe._options import Names, as_names, require_count, require_share
from fairframe._output.stored import saved
from fairframe._tables.base import AnyTable
from fairframe._tables.origin import origin
from fairframe._tables.table import Table

_MOST_SUBGROUPS = 5


class Audit:
    """What `audit` found. Each table is worked out on first use, from counts.

    Only `proxies`, `subgroups`, `consistency` and `look_alikes` go back to the rows, and a pickle
    has none.
    """

    def __init__(self, results: Results, table: Table | None = None) -> None:
        self._results, self._table = results, table

    @classmethod
    def from_json(cls, path: str | PathLike[str]) -> "Audit":
        """Open what `to_json` saved, in this release or an earlier one."""
        return cls(AUDIT.load(path, Saved))

    @property
    def groups(self) -> pl.DataFrame:
        """One row per group: its counts, rates and impact ratio, with intervals and p-values."""
        return self._results.table("groups")

    @property
    def pairs(self) -> pl.DataFrame:
        """One row per pair of known groups, the lowest disparate impact first."""
        return self._results.table("pairs")

    @property
    def summary(self) -> pl.DataFrame:
        """One row: the worst case of each measure, and the overall performance."""
        return self._results.table("summary")

    @property
    def periods(self) -> pl.DataFrame:
        """`groups` for each period of `over`, each against its own reference."""
        return self._results.table("periods")

    @property
    def classes(self) -> pl.DataFrame:
        """`groups` for each class of the prediction or the label, taken alone as favorable."""
        return self._results.table("classes")

    @property
    def curve(self) -> pl.DataFrame:
        """`groups` at each `cutoff` of the score, with the `share` of everyone that passes it."""
        return self._results.table("curve")

    @property
    def calibration(self) -> pl.DataFrame:
        """One row per group and tenth of the scores: the mean score beside the rate observed."""
        return self._results.table("calibration")

    @property
    def strata(self) -> pl.DataFrame:
        """One row per group and stratum: its selection rate, and its gap to the best one there."""
        return self._results.table("strata")

    def by(self, sensitive: Names, *more: str) -> "Audit":
        """The audit of some of the sensitive columns. The table is not read again."""
        names = as_names([*as_names(sensitive), *more])
        known = self._results.sensitive.names
        require(bool(names), "sensitive", sensitive, "one column or more")
        for name in names:
            if name not in known:
                raise FairframeError(
                    f"{name!r} is not a sensitive column of this audit. {suggestion(name, known)}"
                )
        return Audit(self._results.by(list(names)), self._table)

    def checks(
        self,
        impact_ratio: float | None = FOUR_FIFTHS,
        *,
        demographic_parity_difference: float | None = None,
        conditional_parity_difference: float | None = None,
        equal_opportunity_difference: float | None = None,
        predictive_equality_difference: float | None = None,
        average_odds_difference: float | None = None,
        equalized_odds_difference: float | None = None,
        predictive_parity_difference: float | None = None,
        baseline: "Audit | str | PathLike[str] | None" = None,
        min_rows: int = 0,
        significant: bool = False,
    ) -> pl.DataFrame:
        """One row per measure and known group: its value, interval, limit and `status`.

        `impact_ratio` is the least that any group may have, and each difference is the most that
        any pair may have. `None` skips a limit. With a `baseline`, an earlier audit or its path,
        no group's impact ratio may be lower than it was by more than chance.

        The status is ``"pass"``, ``"fail"`` or ``"too few"``, and `stops` marks the rows for which
        `check` raises. A check that cannot be made stops, but groups of fewer than `min_rows` rows
        are let through, and so, with `significant=True`, is an impact ratio that could be chance.
        """
        differences = {
            "demographic_parity_difference": demographic_parity_difference,
            "conditional_parity_difference": conditional_parity_difference,
            "equal_opportunity_difference": equal_opportunity_difference,
            "predictive_equality_difference": predictive_equality_difference,
            "average_odds_difference": average_odds_difference,
            "equalized_odds_difference": equalized_odds_difference,
            "predictive_parity_difference": predictive_parity_difference,
        }
        if isinstance(self._results, Computed) and counts_as_weights(self._results.measures):
            significant = False  # On a handful of rows, every gap could be chance.
        given = {name: limit for name, limit in differences.items() if limit is not None}
        limits = Gate(impact_ratio, given, _opened(baseline), min_rows, significant)
        return checks(self._results, limits)

    def check(self, impact_ratio: float | None = FOUR_FIFTHS, **limits: Any) -> None:
        """Raise `FairnessCheckError`, which lists the rows of `checks` that stop the job."""
        raise_failures(self._results, self.checks(impact_ratio, **limits))

    def local_law_144(self, min_share: float = LEAST_SHARE) -> dict[str, pl.DataFrame]:
        """The tables of a New York City bias audit, by title. The last counts the unknown.

        A category with less than `min_share` of the people keeps its count and rate, but is left
        out of the ratios.
        """
        require_share("min_share", min_share)
        return local_law_tables(self._results, min_share)

    def proxies(self, *, ignore: Names = (), seed: int = 0) -> pl.DataFrame:
        """The other columns, ranked by how far each gives a sensitive one away.

        `strength` is the share of the uncertainty about the `sensitive` column that knowing
        `column` removes: 0 for an unrelated column, 1 for a copy.
        """
        return proxies(self._people(ignore, seed))

    def subgroups(
        self,
        measure: str = "selection_rate",
        *,
        most: int = _MOST_SUBGROUPS,
        ignore: Names = (),
        seed: int = 0,
    ) -> pl.DataFrame:
        """The subgroups, of up to three conditions on any columns, that do worst.

        `measure` is ``"selection_rate"``, ``"tpr"`` or ``"accuracy"``. Only gaps that are more
        than chance, allowing for the whole search, are listed, so fair data gives an empty table.
        """
        require_count("most", most, least=1)
        return subgroups(self._people(ignore, seed), measure, most)

    def consistency(
        self, *, sample: int | None = 10_000, ignore: Names = (), seed: int = 0
    ) -> pl.DataFrame:
        """One row: how often a decision agrees with those of the 5 most similar people.

        Above `sample` rows it is estimated from that many, with a 95% interval.
        """
        from fairframe._audit.consistency import consistency  # It loads numba.

        if sample is not None:
            require_count("sample", sample, least=30)
        return consistency(self._people(ignore, seed), sample, seed)

    def look_alikes(
        self, *, at_least: float = 0.75, ignore: Names = (), seed: int = 0
    ) -> pl.DataFrame:
        """The people who were refused, though those most like them in the reference group were not.

        `at_least` is the share of those look-alikes that was selected. The list is for review.
        """
        from fairframe._audit.look_alikes import look_alikes  # It loads numba.

        return look_alikes(*self._rows(), at_least, ignore, seed)

    def to_json(self, path: str | PathLike[str] | None = None) -> str:
        """The options, findings and tables as JSON text, which is also saved if given a `path`."""
        return as_json(self._results, path)

    def to_excel(self, path: str | PathLike[str], *, title: str | None = None) -> None:
        """Save a workbook with one sheet for each table. No text in it becomes a formula."""
        from fairframe._audit.report.workbook import save_workbook

        save_workbook(self._results, title or wording.title(self._results), path)

    def to_html(
        self,
        path: str | PathLike[str],
        *,
        title: str | None = None,
        after: "Audit | None" = None,
        checks: Mapping[str, pl.DataFrame] | None = None,
    ) -> None:
        """Save a report as one page that works offline and holds nobody's row.

        `after` is a second audit of the same sensitive columns, to show beside this one. `checks`
        maps titles to small tables, each of which becomes a section.
        """
        from fairframe._audit.report.page import as_page
        from fairframe._row_check.report import new_rows_section

        results, audits = self._results, {"": self._results}
        if after is not None:
            names = results.sensitive.names
            if not isinstance(after, Audit) or after._results.sensitive.names != names:
                raise FairframeError(f"after must be an audit by the same columns: {names}.")
            audits = {"Before": results, "After": after._results}
        found: tuple[pl.DataFrame | None, pl.DataFrame | None] = None, None
        if self._table is not None and isinstance(results, Computed) and results.measures.n_people:
            people = self._people((), seed=0)
            found = proxies(people), subgroups(people, "selection_rate", _MOST_SUBGROUPS)
        last, new_rows = self if after is None else after, ""
        if isinstance(last._results, Computed) and last._results.measures.subject.has_label:
            new_rows = new_rows_section(last._table, last._results.measures.subject.spec)
        heading = title or wording.title(results)
        saved(as_page(heading, audits, *found, checks or {}, new_rows), path)

    def __repr__(self) -> str:
        return as_text(self._results)

    def _repr_html_(self) -> str:
        from fairframe._audit.report.page import as_snippet

        return as_snippet(self._results)

    def __getstate__(self) -> dict[str, Any]:
        return {"_results": self._results, "_table": None}

    def _people(self, ignore: Names, seed: int) -> People:
        require_count("seed", seed)
        return People.of(*self._rows(), ignore, seed)

    def _rows(self) -> tuple[Table, Measures]:
        if self._table is None or not isinstance(self._results, Computed):
            raise FairframeError(
                "This audit holds only counts. Audit a local table with a row for each person, "
                "or a sample of one."
            )
        return self._table, self._results.measures


def audit_of(table: AnyTable, subject: Subject) -> Audit:
    """Scan a table. Only rows on this machine, each of one person, can be gone back to."""
    measures = Measures(subject, scan(table, subject))
    made = origin(table, measures.census.n_rows)
    results = Computed(measures, made, unused_weight(table, measures))
    results.voice_doubts()
    is_counted = subject.spec.roles.count is not None
    return Audit(results, table if isinstance(table, Table) and not is_counted else None)


def _opened(baseline: "Audit | str | PathLike[str] | None") -> Results | None:
    if isinstance(baseline, str | PathLike):
        return AUDIT.load(baseline, Saved)
    require(isinstance(baseline, Audit | None), "baseline", baseline, "an audit or its JSON file")
    return None if baseline is None else baseline._results

"""`Audit`: the measures as the user knows the groups, and the ways to show and save them."""

from collections.abc import Mapping
from functools import cached_property
from os import PathLike

import polars as pl

from fairframe._audit.check import check
from fairframe._audit.measures import Measures
from fairframe._audit.people import People
from fairframe._audit.proxies import proxies
from fairframe._audit.report.record import as_json
from fairframe._audit.report.tables import as_text
from fairframe._audit.scan import scan
from fairframe._audit.subgroups import subgroups
from fairframe._audit.subject import Subject
from fairframe._errors import FairframeError, require, suggestion
from fairframe._options import Names, as_names, require_count
from fairframe._output.stored import saved
from fairframe._tables.base import AnyTable
from fairframe._tables.table import Table

_MOST_SUBGROUPS = 5


class Audit:
    """What `audit` found. Each table is worked out on first use, from counts.

    Only `proxies`, `subgroups` and `consistency` go back to the rows.
    """

    def __init__(self, measures: Measures, table: Table | None = None) -> None:
        self._measures, self._table = measures, table
        self._census = measures.census

    @cached_property
    def groups(self) -> pl.DataFrame:
        """One row per group: its counts, rates and impact ratio, with intervals and p-values."""
        return self._census.show(self._measures.groups)

    @cached_property
    def pairs(self) -> pl.DataFrame:
        """One row per pair of groups, the lowest disparate impact first."""
        pairs = self._measures.pairs
        return pairs.with_columns(map(self._census.structs, pairs["unprivileged", "privileged"]))

    @property
    def summary(self) -> pl.DataFrame:
        """One row: the worst case of each measure, and the overall performance."""
        return self._measures.summary

    @cached_property
    def calibration(self) -> pl.DataFrame:
        """One row per group and tenth of the scores: the mean score beside the rate observed."""
        return self._census.show(self._measures.calibration)

    @cached_property
    def strata(self) -> pl.DataFrame:
        """One row per group and stratum: its selection rate, and its gap to the best one there."""
        strata, rates = self._measures.strata
        rates = rates.with_columns(strata.values(rates["stratum"]).to_series().alias("stratum"))
        rates = rates.sort("stratum", nulls_last=True).drop("total")
        return self._census.show(rates.rename({"_ff_group": "group"}))

    def by(self, sensitive: Names, *more: str) -> "Audit":
        """The audit of some of the sensitive columns. The table is not read again."""
        names = as_names([*as_names(sensitive), *more])
        known = self._census.groups.names
        require(bool(names), "sensitive", sensitive, "one column or more")
        for name in names:
            if name not in known:
                raise FairframeError(
                    f"{name!r} is not a sensitive column of this audit. {suggestion(name, known)}"
                )
        return Audit(self._measures.by(names), self._table)

    def check(
        self,
        impact_ratio: float | None = 0.8,
        *,
        demographic_parity_difference: float | None = None,
        conditional_parity_difference: float | None = None,
        equal_opportunity_difference: float | None = None,
        predictive_equality_difference: float | None = None,
        average_odds_difference: float | None = None,
        equalized_odds_difference: float | None = None,
        predictive_parity_difference: float | None = None,
        min_rows: int = 0,
        significant: bool = False,
    ) -> None:
        """Raise `FairnessCheckError`, which lists the failing groups, if a limit is broken.

        `impact_ratio` is the least that any group may have, and each difference is the most that
        any pair may have. `None` skips a limit. Groups of fewer than `min_rows` rows are let
        through, and so, with `significant=True`, is an impact ratio that could be chance.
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
        check(self._measures, impact_ratio, differences, min_rows, significant)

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

    def to_json(self, path: str | PathLike[str] | None = None) -> str:
        """The options, findings and tables as JSON text, which is also saved if given a `path`."""
        return as_json(self, self._measures, path)

    def to_html(
        self,
        path: str | PathLike[str],
        *,
        after: "Audit | None" = None,
        checks: Mapping[str, pl.DataFrame] | None = None,
    ) -> None:
        """Save a report as one page that works offline and holds nobody's row.

        `after` is a second audit of the same sensitive columns, to show beside this one. `checks`
        maps titles to small tables, each of which becomes a section.
        """
        from fairframe._audit.report.page import as_page

        audits = {"": self._measures}
        if after is not None:
            names = self._census.groups.names
            if not isinstance(after, Audit) or after._census.groups.names != names:
                raise FairframeError(f"after must be an audit by the same columns: {names}.")
            audits = {"Before": self._measures, "After": after._measures}
        found: tuple[pl.DataFrame | None, pl.DataFrame | None] = None, None
        if self._table is not None and self._measures.n_people:
            people = self._people((), seed=0)
            found = proxies(people), subgroups(people, "selection_rate", _MOST_SUBGROUPS)
        saved(as_page(audits, *found, checks or {}), path)

    def __repr__(self) -> str:
        return as_text(self._measures)

    def _repr_html_(self) -> str:
        from fairframe._audit.report.page import as_snippet

        return as_snippet(self._measures)

    def _people(self, ignore: Names, seed: int) -> People:
        require_count("seed", seed)
        return People.of(self._table, self._measures, ignore, seed)


def audit_of(table: AnyTable, subject: Subject) -> Audit:
    """Scan a table. Only rows on this machine can be gone back to."""
    return Audit(
        Measures(subject, scan(table, subject)), table if isinstance(table, Table) else None
    )

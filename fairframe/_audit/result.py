"""`Audit`: the measures as the user knows the groups, and the ways to show and save them."""

from functools import cached_property

import polars as pl

from fairframe._audit.check import check
from fairframe._audit.measures import Measures
from fairframe._errors import FairframeError, require, suggestion
from fairframe._options import Names, as_names
from fairframe._tables.table import Table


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
        pairs, names = self._measures.pairs, self._census.grouping.sensitive
        return pairs.with_columns(
            self._census.values(pairs[side]).to_struct(side).struct.rename_fields(names)
            for side in ("unprivileged", "privileged")
        )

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
        known = self._census.grouping.sensitive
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

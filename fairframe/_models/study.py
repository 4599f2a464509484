"""What `compare` and `tune` share: a table's labelled rows, a model, and how to audit it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairframe._audit.api import Audit, audit
from fairframe._columns.roles import Roles
from fairframe._errors import listing, warn
from fairframe._groups.census import SUBGROUP, Census
from fairframe._learners.encoding import Floats
from fairframe._learners.estimators import Fitted, Flags, Model, make_model
from fairframe._rebalance.job import Job
from fairframe._tables.pandas import is_pandas
from fairframe._tables.table import Table, open_table

Numbers = NDArray[np.int64]


@dataclass(frozen=True)
class Study:
    """Inside a study the label is Boolean, and rows without one are left out."""

    table: Table
    job: Job  # The caller's options, checked.
    census: Census
    roles: Roles
    model: Model

    @classmethod
    def of(cls, data: Any, sensitive: Any, label: str, model: Any, **options: Any) -> "Study":
        """`options` are those of `rebalance`."""
        table = open_table(data)
        job = Job.of(table, sensitive, label, **options)
        census = Census.take(table, job.grouping)
        roles = Roles.of(table, job.overrides, census.n_rows)
        if roles.identifiers:
            warn(
                f"Taken for identifiers, so hidden from the model: {listing(roles.identifiers)}. "
                "Name them in ignore to agree, or in keep to use them as features."
            )
        learner = make_model(model, job.grouping, roles, seed=job.seed, pandas=is_pandas(data))
        return cls(table, job, census, roles, learner)

    @property
    def label(self) -> str:
        return self.job.grouping.label.name

    @property
    def groups(self) -> dict[str, Any]:
        """The options that put a study's rows into groups."""
        names = ("sensitive", "label", "bins", "categorical", "max_groups")
        return {name: self.job.options[name] for name in names}

    @property
    def settings(self) -> dict[str, Any]:
        """The options of `rebalance`, under which every part of the table has the whole's roles."""
        roles = self.roles
        return self.groups | {
            "ignore": (*roles.ignored, *roles.identifiers),
            "keep": (*roles.numbers, *roles.categories),
            **{name: self.job.options[name] for name in ("distance", "min_share", "max_growth")},
        }

    def people(self, sample: int | None) -> tuple[pl.DataFrame, Numbers]:
        """At most `sample` rows, with each subgroup's share kept, and their subgroups."""
        found = self.census.by_row(self.table, SUBGROUP).collect().to_series()
        subgroups = found.fill_null(-1).to_numpy().astype(np.int64)
        order = lined_up(subgroups, self.job.seed)[found.null_count() :]
        size = min(sample or len(order), len(order))
        is_kept = np.zeros(len(subgroups), dtype=bool)
        is_kept[order[(2 * np.arange(size) + 1) * len(order) // (2 * size)]] = True
        rows = self.table.filter(pl.LazyFrame({"keep": is_kept})).collect()
        # Looked up afresh, since the second read of a LazyFrame may have come in another order.
        found = self.census.by_row(open_table(rows), SUBGROUP).collect().to_series()
        rows, subgroups = rows.filter(found.is_not_null()), found.drop_nulls().to_numpy()
        return rows.with_columns(pl.Series(self.label, subgroups % 2 == 1)).rechunk(), subgroups

    def favorable(self, rows: pl.DataFrame) -> Flags:
        return rows.get_column(self.label).to_numpy()

    def fit(self, rows: pl.DataFrame, weight: Floats | None = None) -> Fitted:
        """Train on the table's own columns: a flag or a weight would give the label away."""
        own = pl.DataFrame([rows.get_column(name) for name in self.table.schema])
        return self.model.fit(own, self.favorable(rows), weight)

    def audit(self, rows: pl.DataFrame, selected: Flags) -> Audit:
        name = self.spare_name("prediction")
        decided = rows.with_columns(pl.Series(name, selected))
        return audit(decided, prediction=name, min_share=self.job.target.min_share, **self.groups)

    def spare_name(self, name: str) -> str:
        """`name`, or the nearest that the table does not use."""
        return self.spare_name(f"{name}_") if name in self.table.schema else name


def lined_up(subgroups: Numbers, seed: int) -> Numbers:
    """Positions by subgroup, shuffled within each. Every nth of them is a stratified sample."""
    shuffled = np.random.default_rng(seed).permutation(len(subgroups))
    return shuffled[np.argsort(subgroups[shuffled], kind="stable")]

"""What `compare` and `tune` share: a table's labelled rows, a model, and how to audit it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairframe._audit.result import Audit, audit_of
from fairframe._audit.subject import Subject
from fairframe._columns.roles import Roles
from fairframe._errors import listing, warn
from fairframe._groups.census import Census
from fairframe._groups.keys import Key
from fairframe._groups.outcome import SUBGROUP, Outcome, is_favorable
from fairframe._groups.spec import Spec
from fairframe._growth.job import Job
from fairframe._models.encoding import Floats
from fairframe._models.estimators import Fitted, Flags, Model, make_model
from fairframe._options import MODELS, Names
from fairframe._tables.pandas import is_pandas
from fairframe._tables.table import Table, open_table

Numbers = NDArray[np.int64]


@dataclass(frozen=True)
class Study:
    """Inside a study the label is Boolean, and rows without one are left out."""

    table: Table
    job: Job  # Under it, every part of the table has the roles of the whole.
    census: Census
    roles: Roles
    model: Model

    @classmethod
    def of(cls, table: Table, job: Job, model: Any, pandas: bool = False) -> "Study":
        job = job.on(table)
        census = Census.take(table, job.spec)
        roles = Roles.of(table, job.spec, census.n_rows)
        if roles.identifiers:
            warn(
                f"Taken for identifiers, so hidden from the model: {listing(roles.identifiers)}. "
                "Name them in ignore to agree, or in keep to use them as features."
            )
        learner = make_model(model, job.spec, roles, seed=job.seed, pandas=pandas)
        return cls(table, replace(job, spec=roles.pinned(job.spec)), census, roles, learner)

    @property
    def label(self) -> str:
        return self.job.spec.outcome.name

    @property
    def spec(self) -> Spec:
        """That of the rows of `people`."""
        return replace(self.job.spec, outcome=Outcome(Key(self.label, pl.Boolean())))

    def on(self, rows: pl.DataFrame, **changes: Any) -> "Study":
        """The study of some rows of `people`, with the same roles and model."""
        table, job = open_table(rows), replace(self.job, spec=self.spec, **changes)
        return replace(self, table=table, job=job, census=Census.take(table, job.spec))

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
        return rows.with_columns(
            pl.Series(self.label, is_favorable(subgroups))
        ).rechunk(), subgroups

    def favorable(self, rows: pl.DataFrame) -> Flags:
        return rows.get_column(self.label).to_numpy()

    def fit(self, rows: pl.DataFrame, weight: Floats | None = None) -> Fitted:
        """Train on the table's own columns: a flag or a weight would give the label away."""
        own = pl.DataFrame([rows.get_column(name) for name in self.table.schema])
        return self.model.fit(own, self.favorable(rows), weight)

    def audit(self, rows: pl.DataFrame, selected: Flags, spec: Spec | None = None) -> Audit:
        decisions = pl.Series(open_table(rows).spare_name("prediction"), selected)
        subject = Subject(spec or self.spec, prediction=Key(decisions.name, pl.Boolean()))
        return audit_of(open_table(rows.with_columns(decisions)), subject)


def plain_study(
    data: Any, sensitive: Names, label: str, model: Any = MODELS[0], favorable: Any = None
) -> Study:
    """A study with no other option, to train the library's own models by hand."""
    table = open_table(data)
    spec = Spec.of(table, sensitive, label, favorable=favorable)
    return Study.of(table, Job(spec), model, is_pandas(data))


def lined_up(subgroups: Numbers, seed: int) -> Numbers:
    """Positions by subgroup, shuffled within each. Every nth of them is a stratified sample."""
    shuffled = np.random.default_rng(seed).permutation(len(subgroups))
    return shuffled[np.argsort(subgroups[shuffled], kind="stable")]

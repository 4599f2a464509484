"""What `compare` and `tune` share: a table's labelled rows, a model, and how to audit it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairframe._audit.api import Audit, audit_table
from fairframe._columns.parts import hold_out
from fairframe._columns.people import People
from fairframe._columns.roles import Roles
from fairframe._errors import listing, require, warn
from fairframe._groups.census import Census
from fairframe._groups.outcome import SUBGROUP, group_of, is_favorable
from fairframe._groups.spec import Spec
from fairframe._groups.sql import query
from fairframe._growth.job import Job
from fairframe._growth.traits import Traits
from fairframe._models.containers import Container, container_of
from fairframe._models.encoding import Floats
from fairframe._models.estimators import Fitted, Flags, Model, make_model
from fairframe._options import MODELS, Names
from fairframe._tables.table import Table, open_table
from fairframe._tune.replay import subgroups_in

Numbers = NDArray[np.int64]


@dataclass(frozen=True)
class Cases:
    """Labelled rows, with each one's subgroup and, where people have several rows, its person."""

    rows: pl.DataFrame
    subgroups: Numbers
    people: Numbers | None

    def __len__(self) -> int:
        return self.rows.height

    def __getitem__(self, is_kept: Flags) -> "Cases":
        people = None if self.people is None else self.people[is_kept]
        return Cases(self.rows.filter(is_kept), self.subgroups[is_kept], people)

    @property
    def favorable(self) -> Flags:
        return is_favorable(self.subgroups)

    @property
    def groups(self) -> Numbers:
        return group_of(self.subgroups)


@dataclass(frozen=True)
class Study:
    table: Table
    job: Job  # Under it, every part of the table has the roles of the whole.
    census: Census
    roles: Roles
    model: Model

    @classmethod
    def of(cls, table: Table, job: Job, model: Any, blind: bool, container: Container) -> "Study":
        require(isinstance(blind, bool), "blind", blind, "True or False")
        job = job.on(table)
        census = Census.take(table, job.spec)
        roles = Roles.of(table, job.spec, census.n_rows)
        if roles.identifiers:
            warn(
                f"Taken for identifiers, so hidden from the model: {listing(roles.identifiers)}. "
                "Name them in ignore to agree, or in keep to use them as features."
            )
        job = replace(job, spec=roles.pinned(job.spec))
        learner = make_model(model, job.spec, roles, seed=job.seed, container=container)
        learner = learner.without(learner.sensitive) if blind else learner
        return cls(table, job, census, roles, learner)

    @cached_property
    def traits(self) -> Traits:
        return self.job.traits(self.table, self.census)

    @cached_property
    def standing(self) -> tuple[Flags, Flags]:
        """Which groups are known ones, and which are large."""
        found = query(
            "SELECT NOT is_unknown, _fair_is_large(n, sum(n) OVER (), $share) "
            'FROM (SELECT *, n_favorable + n_unfavorable AS n FROM sizes) ORDER BY "group"',
            {"share": float(self.census.groups.min_share)},
            sizes=self.census.by_group,
        )
        is_known, is_large = (column.to_numpy() for column in found)
        return is_known, is_large

    def on(self, cases: Cases, seed: int) -> "Study":
        """The study of some of the cases, with the same roles and model."""
        table, job = open_table(cases.rows), replace(self.job, spec=self._spec(cases), seed=seed)
        return replace(self, table=table, job=job, census=Census.take(table, job.spec))

    def cases(self, sample: int | None = None) -> Cases:
        """The labelled rows, or about `sample` of them with each subgroup's share kept."""
        table = self.table
        if sample is not None and self.census.n_rows > sample:
            strata = self.census.by_row(table, SUBGROUP).collect().to_series()
            is_kept = strata.is_not_null().to_numpy().copy()
            share = min(1, sample / is_kept.sum())
            is_kept[is_kept] = hold_out(strata.drop_nulls().to_numpy(), None, share, self.job.seed)
            rows = table.filter(pl.LazyFrame({"keep": is_kept})).collect()
        else:
            rows = table.rows.collect()
        # Looked up afresh, since the second read of a LazyFrame may have come in another order.
        subgroups = subgroups_in(self.census, rows)
        rows, subgroups = rows.filter(subgroups >= 0).rechunk(), subgroups[subgroups >= 0]
        spec = self.job.spec
        found = People.find(open_table(rows), spec.groups, spec.roles, (spec.outcome.name,))
        people = found.numbers(rows)
        return Cases(rows, subgroups, people)

    def own_columns(self, rows: pl.DataFrame) -> pl.DataFrame:
        return pl.DataFrame([rows.get_column(name) for name in self.table.schema])

    def fit(self, rows: pl.DataFrame, weight: Floats | None = None) -> Fitted:
        """Train on the table's own columns: a flag or a weight would give the label away."""
        return self.model.fit(
            self.own_columns(rows), is_favorable(subgroups_in(self.census, rows)), weight
        )

    def audit(self, cases: Cases, selected: Flags, groups: Numbers | None = None) -> Audit:
        """By the table's own groups, or by a number for each row."""
        rows, spec = cases.rows, self._spec(cases)
        shared = "sensitive", "label", "favorable", "bins", "unknown", "person"
        options = {name: spec.options()[name] for name in (*shared, "min_share", "max_groups")}
        options["categorical"] = [key.name for key in spec.groups.keys if key.is_code]
        decisions = pl.Series(selected)
        if groups is None and not spec.outcome.cut:  # True may be the unfavorable label.
            decisions = self.census.usual_labels().gather(selected.astype(np.uint32))
        decisions = decisions.alias(self.table.spare_name("prediction"))
        if groups is not None:
            numbers = pl.Series(self.table.spare_name("group"), groups)
            labels = pl.Series(spec.outcome.name, cases.favorable)
            rows = rows.with_columns(numbers, labels)
            options |= {"sensitive": numbers.name, "favorable": None, "bins": None}
            options |= {"categorical": [numbers.name], "unknown": None}
        table = open_table(rows.with_columns(decisions))
        return audit_table(table, **options, prediction=decisions.name)

    def _spec(self, cases: Cases) -> Spec:
        """Of several favorable values, a part of the table may lack some."""
        spec = self.job.spec
        if len(spec.outcome.favorable or ()) < 2:
            return spec
        held = cases.rows.get_column(spec.outcome.name).filter(cases.favorable).unique().sort()
        return replace(spec, outcome=replace(spec.outcome, favorable=tuple(held)))


def plain_study(
    data: Any, sensitive: Names, label: str, model: Any = MODELS[0], favorable: Any = None
) -> Study:
    """A study with no other option, to train the library's own models by hand."""
    table = open_table(data)
    spec = Spec.of(table, sensitive, label, favorable=favorable)
    return Study.of(table, Job(spec), model, False, container_of(data))

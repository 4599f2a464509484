"""What `compare` and `tune` share: a table's labelled rows, a model, and how to audit it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from fairframe._audit.api import Audit, audit_table
from fairframe._columns.roles import Roles, comparable
from fairframe._columns.splitting import hold_out
from fairframe._engines.engine import OneMachine
from fairframe._errors import listing, require, warn
from fairframe._groups.census import Census
from fairframe._groups.outcome import SUBGROUP
from fairframe._groups.spec import Spec, as_spelled
from fairframe._groups.targets import Target
from fairframe._groups.weights import weighted
from fairframe._growth.block import Traits
from fairframe._growth.job import Job
from fairframe._models.encoding import Floats, row_keys
from fairframe._models.estimators import Fitted, Flags, Model, make_model
from fairframe._options import MODELS, WEIGHT, Names, require_count
from fairframe._tables.base import AnyTable
from fairframe._tables.table import Table, open_table
from fairframe._tune import as_recorded
from fairframe._tune.goals import LEAST_PEOPLE
from fairframe._tune.membership import Cases, Membership, Numbers
from fairframe._verdicts.breakdown import Breakdown

# Of the variance of being in a group, a copy explains nearly all, whatever its spelling. A column
# that explains any when it is read as a probability, just as it stands, was made to be one.
_AS_A_COPY, _AS_A_PROBABILITY = 0.8, 0.1
_LEAST_SHARE = 0.02  # A smaller group is matched by some rare value by luck.
_NEARLY_ALL = 0.99


@dataclass(frozen=True)
class Study:
    table: AnyTable
    job: Job  # Under it, every part of the table has the roles of the whole.
    census: Census
    breakdown: Breakdown
    model: Model
    cases: Cases

    @classmethod
    def of(cls, **options: Any) -> "Study":
        """From a public function's arguments. `sample` is about the most cases to take."""
        data, blind, sample = options["data"], options.get("blind", False), options.get("sample")
        require(isinstance(blind, bool), "blind", blind, "True or False")
        if sample is not None:
            require_count("sample", sample, least=100)
        recorded: dict[str, Any] = as_recorded(options) | {"progress": False}
        table = open_table(data, keys=as_spelled(**recorded))
        job = Job.of(table, Spec.of(table, **recorded), **recorded).on(table)
        breakdown, census = breakdown_of(table, options), Census.take(table, job.spec)
        roles = Roles.of(table, job.spec, census.n_rows)
        if roles.identifiers:
            warn(
                f"Taken for identifiers, so hidden from the model: {listing(roles.identifiers)}. "
                "Name them in ignore to agree, or in keep to use them as features."
            )
        rows = sampled(table, census, sample, job.seed)
        cases = Cases.of(rows, census, breakdown.chances, job.spec.roles.weight)
        cases = cases.labelled(breakdown.people)

        model = make_model(options["model"], job.spec, roles, seed=job.seed)
        sensitive = sensitive_columns(breakdown)
        probabilities = sensitive[len(breakdown.recorded.keys) :]
        model = replace(model, numbers=(*model.numbers, *probabilities), sensitive=sensitive)
        model = _without_following(model.without(sensitive if blind else ()), cases, job.spec)
        model = model.suited_to(data, cases.rows, cases.favorable)
        job = replace(job, spec=roles.pinned(job.spec))
        study = cls(table, job, census, breakdown, model, cases)
        if blind and (names := list(study._stand_ins())):
            warn(
                f"The model is not blind while it reads {listing(names)}: that is the group, or "
                "its probability, under another name. Put it in ignore."
            )
        return study

    @cached_property
    def traits(self) -> Traits:
        return self.job.traits(self.table, self.census)

    @property
    def compared(self) -> dict[str, Any]:
        """The options that say which groups are compared, beside those of the job."""
        options = self.breakdown.options()
        return {name: options[name] for name in ("intersect", "reference", "probabilities")}

    @cached_property
    def membership(self) -> Membership:
        """That of the selection rates."""
        return Membership.of(self.cases, self.census, self.breakdown, ["selection_rate"])

    def on(self, cases: Cases, seed: int) -> "Study":
        """The study of other cases, with the same roles and model."""
        table, job = open_table(cases.rows), replace(self.job, spec=self._spec(cases), seed=seed)
        census = Census.take(table, job.spec)
        own = replace(cases, subgroups=Cases.of(cases.rows, census).subgroups)
        return replace(self, table=table, job=job, census=census, cases=own)

    @property
    def local(self) -> Table:
        """The table. Only that of a replay can be on a cluster."""
        assert isinstance(self.table, Table)
        return self.table

    def fit(self, rows: pl.DataFrame, weight: Floats | None = None) -> Fitted:
        """Train on the table's own columns: a flag or a weight would give the label away.

        The rows have their own weights, unless they are given others.
        """
        own = pl.DataFrame([rows.get_column(name) for name in self.cases.rows.columns])
        cases = Cases.of(own, self.census, weight=self.job.spec.roles.weight)
        cases = replace(cases, weights=cases.weights if weight is None else weight)
        cases = cases if (cases.subgroups >= 0).all() else cases[cases.subgroups >= 0]
        return self.model.fit(cases.rows, cases.favorable, cases.weights)

    def fit_to(self, target: Target, by_weights: bool) -> Fitted:
        """Train on the table, rebalanced or reweighed to a target that is not tuned."""
        if not by_weights:
            return self.fit(OneMachine(self.local).rebalance(replace(self.job, target=target)))
        name = self.table.spare_name(WEIGHT)
        rows = weighted(self.table, self.job.spec, target, name)
        return self.fit(rows, rows[name].to_numpy())

    def audit(self, cases: Cases, selected: Flags, groups: Numbers | None = None) -> Audit:
        """By the table's own groups, or by a number for each row."""
        spec, spare = self._spec(cases), self.table.spare_name
        options = audit_options(spec, **self.compared)
        added = {"prediction": pl.Series(selected)}
        if groups is not None:
            added |= {"sensitive": pl.Series(groups), "label": pl.Series(cases.favorable)}
            options |= dict.fromkeys(("favorable", "bins", "unknown", "reference"))
            options |= {"categorical": spare("sensitive"), "max_groups": len(self.census)}
        elif not spec.outcome.cut:  # True may be the unfavorable label.
            added["prediction"] = self.census.usual_labels().gather(selected.astype(np.uint32))
        if cases.people is not None and self.breakdown.chances is None:
            added["person"] = pl.Series(cases.people)
        rows = cases.rows.with_columns(column.alias(spare(name)) for name, column in added.items())
        options |= {name: spare(name) for name in added}
        return audit_table(open_table(rows), **options)

    def _spec(self, cases: Cases) -> Spec:
        """Of several favorable values, a part of the table may lack some."""
        spec = self.job.spec
        if len(spec.outcome.favorable or ()) < 2:
            return spec
        held = cases.rows.get_column(spec.outcome.name).filter(cases.favorable).unique().sort()
        return replace(spec, outcome=replace(spec.outcome, favorable=tuple(held)))

    def _stand_ins(self) -> Iterator[str]:
        """The model's columns that give a sensitive one away."""
        cases, members = self.cases, self.cases.probabilities[:, :-1]
        # The first bands are those of each recorded column alone.
        is_alone = self.membership.bands < len(self.breakdown.recorded.keys)
        is_large = self.membership.counts(cases) >= max(LEAST_PEOPLE, _LEAST_SHARE * len(cases))
        recorded = self.membership.members(cases)[:, np.flatnonzero(is_alone & is_large)]
        members = np.column_stack([members, recorded.toarray() > 0])
        for name in (*self.model.numbers, *self.model.categories):
            if _gives_away(cases.rows.get_column(name).alias(""), members):
                yield name


def plain_study(
    data: Any, sensitive: Names, label: str, model: Any = MODELS[0], favorable: Any = None
) -> Study:
    """A study with no other option, to train the library's own models by hand."""
    return Study.of(**locals())


def audit_options(
    spec: Spec, intersect: bool, reference: Any, probabilities: Mapping[str, str] | None
) -> dict[str, Any]:
    """The options of `audit` for a job. It undoes what `as_recorded` did for probabilities."""
    keys = [key for key in spec.groups.keys if key.name not in (probabilities or {}).values()]
    names = [key.name for key in keys]
    shared = "label", "favorable", "unknown", "weight", "min_share", "max_groups"
    return {name: spec.options()[name] for name in shared} | {
        "sensitive": [*names, probabilities] if probabilities else names,
        "bins": {key.name: key.edges for key in keys if key.edges},
        "categorical": [key.name for key in keys if key.is_code],
        "intersect": intersect,
        "reference": reference,
        "person": False,  # They have been looked for.
    }


def breakdown_of(table: AnyTable, options: dict[str, Any]) -> Breakdown:
    others = {name: value for name, value in options.items() if name != "sensitive"}
    return Breakdown.of(table, options["sensitive"], [str(options["label"])], **others)


def sensitive_columns(breakdown: Breakdown) -> tuple[str, ...]:
    """The recorded ones, then any probabilities."""
    probabilities = breakdown.chances.columns.values() if breakdown.chances else ()
    return *breakdown.recorded.names, *probabilities


def following_columns(cases: Cases, spec: Spec) -> list[str]:
    """Those that are filled in after the decision, such as a reason for a refusal.

    Under one label such a column has a single value. If that is null, the other label mostly has a
    value. If it is not, the other label has anything but that.
    """
    sides, names = (cases.favorable, ~cases.favorable), []
    if min(map(np.count_nonzero, sides)) < LEAST_PEOPLE:
        return []
    for column in cases.rows:
        if column.name in spec.names or column.dtype == pl.Object or column.dtype.is_nested():
            continue
        keys, is_null = row_keys([column]), column.alias("").is_null().to_numpy()
        for side in sides:
            is_usual = keys == np.sort(keys[side][:LEAST_PEOPLE])[LEAST_PEOPLE // 2]
            elsewhere = 0.5 if is_null[is_usual].all() else 1 - _NEARLY_ALL
            if is_usual[side].mean() >= _NEARLY_ALL and is_usual[~side].mean() < elsewhere:
                names.append(column.name)
                break
    return names


def _without_following(model: Model, cases: Cases, spec: Spec) -> Model:
    """A model that reads such a column only copies the label, and no table can move it."""
    read = {*model.numbers, *model.categories} - {*spec.roles.keep}
    names = [name for name in following_columns(cases, spec) if name in read]
    if not names or len(names) == len(model.numbers) + len(model.categories):
        return model
    warn(
        f"Taken to follow from the label, so hidden from the model: {listing(names)}. "
        "Name them in carry to agree, or in keep to use them as features."
    )
    return model.without(names)


def _gives_away(column: pl.Series, members: Floats) -> bool:
    """Whether a column is a copy of any group's membership, or its probability."""
    variances = members.var(axis=0)
    _, values, counts = np.unique(row_keys([column]), return_inverse=True, return_counts=True)
    if len(counts) * LEAST_PEOPLE <= len(column):
        means = (np.bincount(values, own) / counts for own in members.T)
        if any(m[values].var() > _AS_A_COPY * v > 0 for m, v in zip(means, variances, strict=True)):
            return True
    if not column.dtype.is_numeric() or len(counts) <= 2:
        return False
    amounts = comparable(column)
    is_known = np.isfinite(amounts)
    chances = amounts[is_known, None] / (100 if np.nanmax(amounts) > 1 else 1)
    errors = np.mean((members[is_known] - chances.clip(-9, 9)) ** 2, axis=0)
    return bool((errors < (1 - _AS_A_PROBABILITY) * variances).any())


def sampled(table: Table, census: Census, sample: int | None, seed: int) -> pl.DataFrame:
    """All rows, or about `sample` of the labelled ones with each subgroup's share kept."""
    if sample is None or census.n_rows <= sample:
        return table.rows.collect()
    strata = census.by_row(table, SUBGROUP).collect().to_series()
    is_kept = strata.is_not_null().to_numpy().copy()
    share = min(1, sample / is_kept.sum())
    is_kept[is_kept] = hold_out(strata.drop_nulls().to_numpy(), None, share, seed)
    return table.filter(pl.LazyFrame({"keep": is_kept})).collect()

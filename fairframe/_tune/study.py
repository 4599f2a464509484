"""What `compare` and `tune` share: a table's labelled rows, a model, and how to audit it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from fairframe._audit.api import Audit, audit_table
from fairframe._columns.amounts import Flags, Floats, Numbers
from fairframe._columns.people import People
from fairframe._columns.roles import Roles, comparable
from fairframe._columns.splitting import hold_out
from fairframe._engines.engine import rebalanced
from fairframe._errors import listing, require, warn
from fairframe._groups.census import Census
from fairframe._groups.spec import Spec, as_spelled
from fairframe._groups.targets import Target
from fairframe._groups.weights import weighted
from fairframe._growth.job import Job
from fairframe._growth.methods import find_method
from fairframe._growth.picks import subgroups_of
from fairframe._models.encoding import row_keys
from fairframe._models.estimators import Fitted, Model, make_model
from fairframe._options import METHOD, MODELS, WEIGHT, require_count
from fairframe._tables.base import AnyTable
from fairframe._tables.table import Table, open_table
from fairframe._tune import WEIGHTS, as_recorded, replay_by
from fairframe._tune.goals import LEAST_PEOPLE
from fairframe._tune.membership import Cases, Membership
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
    by_weights: bool = False  # If so, the job's method is not used.
    rates: tuple[str, ...] = ("selection_rate",)  # Those that are compared between groups.
    identifiers: tuple[str, ...] = ()

    @classmethod
    def of(cls, **options: Any) -> "Study":
        """From a public function's arguments. `sample` is about the most cases to take."""
        data, blind = options["data"], options.get("blind", False)
        require(isinstance(blind, bool), "blind", blind, "True or False")
        recorded: dict[str, Any] = as_recorded(options) | {"progress": False, "method": METHOD}
        table = open_table(data, keys=as_spelled(**recorded))
        job = Job.of(table, Spec.of(table, **recorded), **recorded).on(table)
        breakdown, census = breakdown_of(table, options), Census.take(table, job.spec)
        roles = Roles.of(table, job.spec, census.n_rows)
        if roles.identifiers:
            warn(
                f"Taken for identifiers, so hidden from the model: {listing(roles.identifiers)}. "
                "Name them in ignore to agree, or in keep to use them as features."
            )
        cases = _sampled(table, job, census, breakdown, options.get("sample"))
        model = make_model(options.get("model", MODELS[0]), job.spec, roles, seed=job.seed)
        sensitive = sensitive_columns(breakdown)
        probabilities = sensitive[len(breakdown.recorded.keys) :]
        model = replace(model, numbers=(*model.numbers, *probabilities), sensitive=sensitive)
        model = _without_following(model.without(sensitive if blind else ()), cases, job.spec)
        model = model.suited_to(data, cases.rows, cases.favorable)
        job = replace(job, spec=roles.pinned(job.spec))
        study = cls(table, job, census, breakdown, model, cases, identifiers=(*roles.identifiers,))
        if blind and (names := study._stand_ins()):
            warn(
                f"The model is not blind while it reads {listing(names)}: that is the group, or "
                "its probability, under another name. Put it in ignore."
            )
        return study

    def using(self, method: Any) -> "Study":
        """The study under one of the methods of `tune`."""
        if method == WEIGHTS:
            return replace(self, by_weights=True)
        return replace(self, job=replace(self.job, method=find_method(method, self.job.spec)))

    def sampled(self, sample: int | None) -> "Study":
        cases = _sampled(self.local, self.job, self.census, self.breakdown, sample)
        return replace(self, cases=cases)

    @property
    def way(self) -> str:
        return WEIGHTS if self.by_weights else replay_by(self.job)

    @property
    def compared(self) -> dict[str, Any]:
        """The options that say which groups are compared, beside those of the job."""
        options = self.breakdown.options()
        return {name: options[name] for name in ("intersect", "reference", "probabilities")}

    @cached_property
    def membership(self) -> Membership:
        return Membership.of(self.cases, self.census, self.breakdown, self.rates)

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

    def fit_to(self, target: Target) -> Fitted:
        """Train on the table, rebalanced or reweighed to a target that is not tuned."""
        if not self.by_weights:
            return self.fit(rebalanced(self.local, replace(self.job, target=target)))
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
        if cases.people is not None:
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

    def _stand_ins(self) -> list[str]:
        """The model's columns that give a sensitive one away."""
        cases, members = self.cases, self.cases.probabilities[:, :-1]
        # The first bands are those of each recorded column alone.
        is_alone = self.membership.bands < len(self.breakdown.recorded.keys)
        is_large = self.membership.counts(cases) >= max(LEAST_PEOPLE, _LEAST_SHARE * len(cases))
        recorded = self.membership.members(cases)[:, np.flatnonzero(is_alone & is_large)]
        members = np.column_stack([members, recorded.toarray() > 0])
        columns = map(cases.rows.get_column, self.model.columns)
        return [column.name for column in columns if _gives_away(column.alias(""), members)]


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


def people_of(breakdown: Breakdown) -> People:
    return (breakdown.chances or breakdown).people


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
    read = {*model.columns} - {*spec.roles.keep}
    names = [name for name in following_columns(cases, spec) if name in read]
    if not names or len(names) == len(model.columns):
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


def _sampled(
    table: Table, job: Job, census: Census, breakdown: Breakdown, sample: int | None
) -> Cases:
    """All labelled rows, or about `sample` of them with each subgroup's share kept."""
    rows = table.rows
    if sample is not None:
        require_count("sample", sample, least=100)
    if sample is not None and census.n_rows > sample:
        strata = subgroups_of(table, census)
        is_kept = strata >= 0
        is_kept[is_kept] = hold_out(strata[is_kept], None, min(1, sample / is_kept.sum()), job.seed)
        rows = table.filter(pl.LazyFrame({"keep": is_kept}))
    cases = Cases.of(rows.collect(), census, breakdown.chances, job.spec.roles.weight)
    return cases.labelled(people_of(breakdown))

"""What a report may show of an audit. Its sentences, tables and charts read only these views."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from fairframe._audit.checks import verdicts
from fairframe._audit.tables import Tables
from fairframe._output.words import DIGITS, and_list
from fairframe._verdicts.breakdown import ALPHA, FOUR_FIFTHS

_MOST_FIGURES = 1_000  # Where any group must be withheld, so are the least of more than this.
_MOST_BLUR = 0.01  # An approximate rate is right to within a point.
_IS_LARGE, _FAILS, _IS_SURE = ~pl.col("is_small"), pl.col("is_flagged"), pl.col("is_significant")
_LIMIT = {"impact_ratio": FOUR_FIFTHS}
# What a withheld row keeps: who is counted and, if it is large, whether it fails.
_KEPT = "^(name|by|against|n|n_people|has_labels|is_.*)$"
_AGAINST_REFERENCE = "^(impact_ratio|adverse_ratio|p_|shortfall).*$"
_BY_LABEL = "^(base_rate|tpr|fpr|ppv|accuracy|auc|calibration).*$"


@dataclass(frozen=True)
class View:
    """The audit by one choice of columns.

    `groups` is without what is withheld, the lowest rate first. A group that is not `is_exact` has
    an approximate rate or none, and one without `has_labels` has no error rates. One that fails the
    check `is_flagged` or, if it fails only against a small group, names that one in `against`.
    `checks` has the rows of `Audit.checks`, if these columns are judged.
    """

    tables: Tables
    groups: pl.DataFrame
    checks: pl.DataFrame | None
    min_cell: int
    side: str = ""  # "Before" or "After", where two audits are shown.

    @classmethod
    def of(cls, tables: Tables, checks: pl.DataFrame | None, min_cell: int) -> "View":
        if (safer := _with_a_large_reference(tables, min_cell)) is not None:
            # Whoever fails against that group fails the audit's own check too.
            tables, checks = safer, None if checks is None else verdicts(safer, _LIMIT)[-1]
        is_sure = (pl.col("p_adjusted") < ALPHA).fill_null(False)
        groups = _in_order(tables.named()).with_columns(
            is_significant=is_sure, is_exact=True, has_labels=True, against=pl.lit(None, pl.String)
        )
        if checks is not None:
            failing = checks.filter(status="fail").unique("_ff_name")
            rival = pl.col("name").replace_strict(*failing["_ff_name", "against"], default=None)
            holds = (pl.col("impact_ratio").round(DIGITS) >= FOUR_FIFTHS).fill_null(False)
            groups = groups.with_columns(
                is_flagged=rival.is_not_null() & ~holds,
                against=pl.when(holds).then(rival.cast(pl.String)),
            )
        return cls(tables, groups, checks, min_cell)

    @property
    def by(self) -> str:
        return and_list(self.tables.sensitive.names)

    @property
    def title(self) -> str:
        return f"{self.side}, by {self.by}" if self.side else f"By {self.by}"

    @property
    def is_alone(self) -> bool:
        return len(self.tables.sensitive.keys) == 1

    @property
    def known(self) -> pl.DataFrame:
        """A group `is_firm` if both it and the reference are large."""
        is_firm = _IS_LARGE & (_IS_LARGE & pl.col("is_reference")).any()
        return self.groups.filter(~pl.col("is_unknown")).with_columns(is_firm=is_firm)

    @property
    def exact(self) -> list[str]:
        return self.groups.filter("is_exact")["name"].to_list()

    @property
    def failing(self) -> pl.DataFrame:
        return self.known.filter(pl.col("is_flagged") | pl.col("against").is_not_null())

    @property
    def doubt(self) -> str | None:
        """Why the check cannot be made, if it cannot."""
        assert self.checks is not None
        return next(filter(None, self.checks.filter("stops", status="too few")["note"]), None)

    @cached_property
    def worst(self) -> dict[str, Any] | None:
        """The group that does worst, with its `gravity` and its `rival`, the reference.

        A small group on either side never comes first, and a real gap comes before a wider one.
        """
        is_real = _IS_SURE & (pl.col("impact_ratio") < 1)
        gravity = pl.concat_list("is_firm", _IS_LARGE, _FAILS & is_real, is_real, _FAILS)
        rival = pl.struct("name", "selection_rate").filter("is_reference").first()
        others = self.known.with_columns(gravity=gravity, is_real=is_real, rival=rival)
        others = others.filter(~pl.col("is_reference")).drop_nulls(["impact_ratio", "rival"])
        return max(others.to_dicts(), key=lambda group: group["gravity"], default=None)

    def counted(self, name: str) -> pl.DataFrame:
        """A table of the audit's, with the `part` and the `n_people` of each row."""
        rows = self.tables.named(name).rename({"stratum": "part"}, strict=False)
        if "n_people" in rows:
            return rows
        share = (self.groups["n_people"] / self.groups["n"]).fill_nan(0)
        people = pl.col("n") * pl.col("name").replace_strict(self.groups["name"], share, default=0)
        return rows.with_columns(n_people=people.round())

    def parts(self, name: str) -> pl.DataFrame | None:
        """The rows that may be shown of a table such as the periods, if the audit has it."""
        is_the_answer = name == "classes" and not self.tables.has_favorable  # However few they are.
        if self.tables.get(name) is None and not is_the_answer:
            return None
        shown = self.groups.filter("has_labels" if name == "calibration" else "is_exact")["name"]
        is_shown = pl.col("name").is_in(shown.implode()) & (pl.col("n_people") >= self.min_cell)
        rows = self.counted(name).with_columns(is_exact=is_shown, against=None)
        if "is_reference" in rows:
            rows = _without_hidden_reference(rows, pl.col("part") if "part" in rows else pl.lit(0))
        return rows.filter("is_exact")


class Views(NamedTuple):
    """By each column alone, by their gravest combination, and by all of them."""

    every: list[View]
    lead: View  # The gravest.

    @property
    def judged(self) -> list[View]:
        return [view for view in self.every if view.checks is not None]


def views(tables: Tables, after: Tables | None, min_cell: int) -> list[Views]:
    """Of one audit, or of two. The second shows no group that the first withholds."""
    first = _views(tables, min_cell, "Before" if after else "", [])
    return [first, _views(after, min_cell, "After", first.every)] if after else [first]


def _views(tables: Tables, min_cell: int, side: str, before: list[View]) -> Views:
    judged = zip(tables.comparisons, verdicts(tables, _LIMIT), strict=True)
    every = [View.of(own, checks, min_cell) for own, checks in judged]
    if tables.comparisons[-1] is not tables:
        every.append(View.of(tables, None, min_cell))
    gravest = max((view for view in every if not view.is_alone), key=_rank, default=None)
    every = [view for view in every if view.is_alone or view is gravest or view is every[-1]]
    if min_cell > 1:
        with threadpool_limits(1):  # Threads only slow a thousand small products down.
            every = _withheld(every, before)
    every = [replace(view, side=side) for view in every]
    return Views(every, max(every, key=lambda view: _rank(view)[1]))


def _with_a_large_reference(tables: Tables, min_cell: int) -> Tables | None:
    """The audit against its best large group, if its reference is too small to be shown."""
    keys, groups = tables.apart()
    is_hidden = groups.filter("is_reference", pl.col("n_people") < min_cell).height
    is_large = _IS_LARGE & ~pl.col("is_unknown")
    best = groups.select(pl.when(is_large).then("selection_rate").arg_max()).item()
    if not (is_hidden and tables.has_counts) or best is None:
        return None
    named = dict(zip(tables.sensitive.names, keys.row(best), strict=True))
    breakdown = replace(tables.subject.breakdown, reference=named)
    return replace(tables, subject=replace(tables.subject, breakdown=breakdown), record={})


def _rank(view: View) -> tuple[Any, ...]:
    """Higher is graver. Of equals, a column alone is easier to read than a combination."""
    if view.checks is None:
        return False, ()
    worst = view.worst
    gravity = (*worst["gravity"], view.is_alone, -worst["impact_ratio"]) if worst else (False,)
    return view.checks["stops"].any(), gravity


def _in_order(groups: pl.DataFrame) -> pl.DataFrame:
    order = ["is_unknown", "selection_rate", "is_reference"]
    return groups.sort(order, nulls_last=True, maintain_order=True)


def _without_hidden_reference(rows: pl.DataFrame, part: pl.Expr) -> pl.DataFrame:
    """A group's rate and its ratio would give the reference's rate away."""
    is_shown = (pl.col("is_reference") & pl.col("is_exact")).any().over(part)
    return rows.with_columns(pl.when(is_shown).then(pl.col(_AGAINST_REFERENCE)).name.keep())


def _figures(chosen: list[View], before: list[View]) -> pl.DataFrame:
    """The groups of every view, each with its `cells`: the groups of the last that it adds up."""
    keys, names, listed = chosen[-1].tables.apart()[0], chosen[-1].tables.sensitive.names, []
    for view in chosen:
        own = view.tables.sensitive
        places = pl.DataFrame({"name": own.describe(keys[:, list(map(names.index, own.names))])})
        members = places.with_row_index("cells").group_by("name").agg("cells")
        hidden = [b.groups.filter(~pl.col("is_exact"))["name"] for b in before if b.by == view.by]
        is_open = ~pl.col("name").is_in(hidden[0].implode()) if hidden else pl.lit(True)
        groups = view.groups.join(members, "name", "left", maintain_order="left")
        listed.append(groups.with_columns(by=pl.lit(view.by), depth=len(own.keys), is_open=is_open))
    # The figures that matter most are published first, so that others are the ones to give way.
    matters = [pl.col("is_reference"), ~pl.col("is_unknown"), _IS_LARGE & _FAILS.fill_null(False)]
    rows = pl.concat(listed, how="diagonal_relaxed")
    return rows.sort(-pl.col("depth"), *matters, "n_people", "name", descending=True)


def _withheld(chosen: list[View], before: list[View]) -> list[View]:
    whole, min_cell = chosen[-1].tables, chosen[-1].min_cell
    rows, cells, subject = _figures(chosen, before), whole.apart()[1], whole.subject
    # The reader knows a total already if a score selects a stated share, or if rows were added.
    has_total = (subject.is_scored and subject.cutoff is None) or whole.has_synthetic
    figures = rows["cells"]

    def safe(people: pl.Series, is_wanted: pl.Series) -> tuple[pl.Series, np.ndarray]:
        return _publish(figures, is_wanted, people.fill_null(0).to_numpy(), min_cell, has_total)

    is_exact, basis = safe(cells["n_people"], rows["is_open"] & (rows["n_people"] >= min_cell))
    has_labels = is_exact
    if subject.is_predicted:  # These go by the label too.
        for share in (cells["base_rate"], 1 - cells["base_rate"]):
            has_labels &= safe((cells["n_people"] * share).round(), has_labels)[0]
    near = [
        _approximate(own, cells, basis) if is_wanted else None
        for own, is_wanted in zip(rows["cells"], ~is_exact & ~rows["is_small"], strict=True)
    ]
    rate, exact = pl.col("selection_rate"), pl.col("is_exact")
    is_judged, reference = exact | _IS_LARGE, rate.filter("is_reference").first().over("by")
    ratio = pl.when(reference > 0).then(rate / reference)
    is_rival_shown = pl.format("{} {}", "by", "against").is_in(
        pl.format("{} {}", "by", "name").filter(exact).implode()
    )
    rows = (
        rows.with_columns(is_exact=is_exact, has_labels=has_labels)
        # The rows that a group was given tell of its outcomes.
        .with_columns(n=pl.when(exact).then("n").otherwise(pl.col("n") - pl.col("n_synthetic")))
        .with_columns(pl.when(has_labels).then(pl.col(_BY_LABEL)).name.keep())
        .with_columns(pl.when(exact).then(pl.exclude(_KEPT)).name.keep())
        .with_columns(
            rate.fill_null(pl.Series(near, dtype=pl.Float64)),
            pl.col("is_flagged", "is_significant", "is_reference") & is_judged,
            against=pl.when(is_judged & is_rival_shown).then("against"),
        )
        .with_columns(pl.col("impact_ratio").fill_null(ratio))
    )
    rows = _in_order(_without_hidden_reference(rows, pl.col("by")).sort("name"))
    return [replace(view, groups=rows.filter(by=view.by)[view.groups.columns]) for view in chosen]


def _publish(
    figures: pl.Series, is_wanted: pl.Series, people: np.ndarray, min_cell: int, has_total: bool
) -> tuple[pl.Series, np.ndarray]:
    """Which figures to show, taken in order, and an orthonormal basis of what follows from them.

    If they add and subtract to a sum over k people, those people's leverages in a least-squares
    fit add up to 1 or more. So while each is below 1 / (min_cell - 1), there is no such sum over
    fewer than `min_cell`.
    """
    if not ((people > 0) & (people < min_cell)).any():
        return is_wanted, np.zeros((0, len(people)))
    basis = np.zeros((min(_MOST_FIGURES + 1, len(people)), len(people)))
    is_shown, leverage, rank = np.zeros(len(figures), bool), np.zeros(len(people)), 0
    if has_total:
        basis[0], leverage, rank = np.sqrt(people / people.sum()), (people > 0) / people.sum(), 1
    for at in is_wanted.arg_true()[:_MOST_FIGURES]:
        cells = figures[at].to_numpy()
        roots = np.sqrt(people[cells])
        news = -(basis[:rank, cells] @ roots) @ basis[:rank]
        news[cells] += roots
        if (size := news @ news) > 1e-6:
            with_it = leverage + news**2 / size / people.clip(min=1)
            if with_it.max() * (min_cell - 1) > 1 - 1e-6:
                continue
            basis[rank], leverage, rank = news / np.sqrt(size), with_it, rank + 1
        is_shown[at] = True
    return pl.Series(is_shown), basis[:rank]


def _approximate(members: pl.Series, cells: pl.DataFrame, basis: np.ndarray) -> float | None:
    """A group's rate as the shown figures give it, if they all but do. So it tells nothing new."""
    people, weight, rate = cells["n_people", "weight_share", "selection_rate"].to_numpy().T
    own, roots = np.isin(np.arange(len(people)), members), np.sqrt(people)
    blend = (basis @ (own * roots)) @ basis / roots.clip(min=1)
    is_near = np.abs(blend - own) @ weight < _MOST_BLUR * (own @ weight)
    if not is_near or np.isnan(rate).all():
        return None
    return float(np.clip(np.nansum(blend * weight * rate) / (blend @ weight), 0, 1))

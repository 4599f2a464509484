"""The measures as the tables that users get, with groups and parts under their own values."""

import polars as pl

from fairframe._gaps.measures import Figures
from fairframe._gaps.places import PERIOD, STRATUM, WHOLE
from fairframe._gaps.quarters import QUARTERS

_BOTH, _EU = "UK, EU", "EU"


def groups(measures: Figures) -> pl.DataFrame:
    return _shown(measures, measures.outcome[WHOLE].drop("part"))


def strata(measures: Figures) -> pl.DataFrame | None:
    return _within(measures, STRATUM)


def periods(measures: Figures) -> pl.DataFrame | None:
    return _within(measures, PERIOD)


def quartiles(measures: Figures) -> pl.DataFrame | None:
    return None if measures.quarters is None else _shown(measures, measures.quarters)


def variable(measures: Figures) -> pl.DataFrame | None:
    if not measures.variable:
        return None
    rows = measures.variable[WHOLE].drop("part", "n_missing")
    return _shown(measures, rows.select("n", "share", pl.exclude("n", "share")))


def explained(measures: Figures) -> pl.DataFrame | None:
    if measures.split is None:
        return None
    first = ["group", "n", "difference", "direct", "indirect", "spurious", "adjusted_gap"]
    parts = measures.split.parts.drop("most_apart")
    return _shown(measures, parts.select(*first, pl.exclude(first)))


def contributions(measures: Figures) -> pl.DataFrame | None:
    return None if measures.split is None else _shown(measures, column_shares(measures))


def column_shares(measures: Figures) -> pl.DataFrame:
    """One row per `group` and explaining column, the explain columns first."""
    assert measures.split
    subject, column = measures.subject, pl.col("column")
    differences = measures.split.parts.select("group", "difference")
    rows = measures.split.columns.join(differences, "group")
    is_background = column < len(subject.background)
    return rows.sort("group", is_background, "column").select(
        "group",
        pl.lit(pl.Series([key.name for key in subject.columns])).gather(column).alias("column"),
        pl.when(is_background).then(pl.lit("spurious")).otherwise(pl.lit("indirect")).alias("part"),
        "amount",
        pl.when(pl.col("difference") != 0)
        .then(pl.col("amount") / pl.col("difference"))
        .alias("share"),
        "^is_withheld$",
    )


def pay_report(measures: Figures) -> pl.DataFrame | None:
    if measures.subject.reference is None or measures.quarters is None:
        return None
    rows = pay_figures(measures)
    values, rest = measures.places.groups.values(rows["group"]), rows.drop("group")
    values.columns = measures.subject.groups.headings(beside=rest.columns)
    return rest["figure", "category"].hstack(values).hstack(rest["value", "required_by"])


def pay_figures(measures: Figures) -> pl.DataFrame:
    """One row per figure that the UK or the EU asks for, by `group` and `category`, in words."""
    assert measures.quarters is not None
    is_other, strata = pl.col("group") != measures.reference, measures.places.parts.get(STRATUM)
    categories = pl.lit(pl.Series(strata.names() if strata else [], dtype=pl.String))

    def figure(name: str, rows: pl.DataFrame, value: str, rules: str = _BOTH) -> pl.DataFrame:
        return rows.filter(~measures.places.is_unknown).select(
            figure=pl.lit(name),
            category=categories.gather(pl.col("part")) if rules == _EU else pl.lit(None, pl.String),
            group="group",
            value=value,
            required_by=pl.lit(rules),
        )

    kinds = {"pay": measures.outcome, "variable pay": measures.variable}
    figures = [
        figure(f"{middle} gap in {kind}", views[WHOLE].filter(is_other), f"{middle}_gap")
        for kind, views in kinds.items()
        for middle in ("mean", "median") * bool(views)
    ]
    if measures.variable:
        figures.append(figure("share who get variable pay", measures.variable[WHOLE], "share"))
    for name in QUARTERS:
        quarter = measures.quarters.filter(quarter=name)
        figures.append(figure(f"share of the {name} quarter", quarter, "share"))
    figures += [
        figure(f"mean gap in {kind}", views[STRATUM].filter(is_other), "mean_gap", _EU)
        for kind, views in kinds.items()
        if STRATUM in views
    ]
    return pl.concat(figures)


def every_table(measures: Figures) -> dict[str, pl.DataFrame | None]:
    """By the names that `Gaps` gives them. Only `variable=` makes a saved form a pay report."""
    makers = (groups, quartiles, explained, contributions, strata, periods, variable)
    found = {make.__name__: make(measures) for make in makers}
    return found | {"pay_report": pay_report(measures) if measures.variable else None}


def _within(measures: Figures, view: str) -> pl.DataFrame | None:
    """A stratum follows the groups' columns, and a period leads under its own name."""
    if view not in measures.outcome:
        return None
    parts, rows = measures.places.parts[view], measures.outcome[view]
    rows = rows.with_columns(parts.values(rows["part"]).to_series().alias(view))
    if view == STRATUM:
        return _shown(measures, rows.select(view, pl.exclude(view, "part")))
    shown = _shown(measures, rows.rename({view: "_ff_period", "part": "_ff_part"}))
    shown = shown.sort("_ff_part", maintain_order=True).drop("_ff_part")
    (heading,) = parts.groups.headings(beside=shown.columns)
    return shown.drop("_ff_period").insert_column(0, shown["_ff_period"].alias(heading))


def _shown(measures: Figures, rows: pl.DataFrame) -> pl.DataFrame:
    return measures.places.groups.show(rows.drop("people", strict=False))

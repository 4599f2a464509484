"""The tables that New York City's Local Law 144 asks of a bias audit."""

import re
from collections.abc import Mapping

import polars as pl

from fairframe._audit.report.views import View, Views
from fairframe._audit.tables import Tables
from fairframe._options import require_share
from fairframe._output.report import Section, Table
from fairframe._output.words import Kind, and_list, count, percent, ratio_text

LEGAL_KINDS: dict[str, Kind] = {
    **dict.fromkeys(["applicants", "selected", "above_median", "people"], count),
    **dict.fromkeys(["selection_rate", "scoring_rate"], percent),
    "impact_ratio": ratio_text,
    "median_score": "{:g}".format,
}
_NOTE = (
    "The tables of a bias audit under New York City's Local Law 144 (6 RCNY 5-301). Each ratio is "
    "to the category with the highest rate among those shown, however small."
)
_SELECTED, _SCORED = ("selected", "selection_rate"), ("above_median", "scoring_rate")


def local_law_tables(tables: Tables, min_share: float) -> dict[str, pl.DataFrame]:
    """The audited decision by each sensitive column and by their intersection.

    The same follows for the scoring rate or for each class. The last table counts the unknown.
    There are none if the audit cannot tell how many real people are in each category.
    """
    require_share("min_share", min_share)
    subject, names = tables.subject, tables.sensitive.names
    choices = {and_list(choice): choice for choice in [*([name] for name in names), names]}
    audits = {by: people for by, own in choices.items() if (people := _applicants(tables.by(own)))}
    if len(audits) < len(choices):
        return {}
    is_median = subject.is_scored and subject.cutoff is None and subject.select is None
    found = {}
    for by, audit in audits.items() if tables.has_favorable else ():
        found[f"By {by}"] = _table(audit, "groups", _SCORED if is_median else _SELECTED, min_share)
    for by, audit in audits.items():
        if subject.is_scored and not is_median and "scoring_rate" in audit.table("groups"):
            found[f"Scoring rate by {by}"] = _table(audit, "scores", _SCORED, min_share)
        elif not subject.is_scored and audit.get("classes") is not None:
            found[f"Each class by {by}"] = _table(audit, "classes", _SELECTED, min_share)
    summary = tables.get("summary") if subject.is_scored else None
    if summary is not None and "median_score" in summary:
        column = pl.lit(subject.ranking).alias("column")
        found["Median score"] = summary.select(column, "median_score")
    unknown = [(f"By {by}", a.named().filter("is_unknown")["n"].sum()) for by, a in audits.items()]
    return found | {"Unknown category": pl.DataFrame(unknown, ["table", "people"], orient="row")}


def _applicants(tables: Tables) -> Tables | None:
    """The law counts people: each once, whatever their weight, and none that is made up."""
    if (real := tables.real) is None or tables.options["probabilities"]:
        return None
    people = (pl.col("_ff_n").cast(pl.Float64).alias(name) for name in ("_ff_w", "_ff_w2"))
    return real.reweighed(*people) if real.has_counts and tables.options["weight"] else real


def _table(audit: Tables, name: str, headings: tuple[str, str], min_share: float) -> pl.DataFrame:
    """The law's ratio is always to the most selected category, however few are in it."""
    keys, groups = audit.apart("groups" if name == "scores" else name)
    if name == "scores":
        above = (pl.col("n") * pl.col("scoring_rate")).round().cast(pl.Int64)
        groups = groups.with_columns(n_selected=above, selection_rate="scoring_rate")
    part = "part" if name == "classes" else pl.lit(0)
    is_small = pl.col("n") < min_share * pl.sum("n").over(part)
    rate = pl.when(~is_small & ~pl.col("is_unknown")).then("selection_rate")
    table = groups.select(
        *[pl.col("part").alias("class")] if name == "classes" else [],
        pl.col("n").alias("applicants"),
        pl.col("n_selected").alias(headings[0]),
        pl.col("selection_rate").alias(headings[1]),
        impact_ratio=(rate / rate.max().over(part)).fill_nan(None),
        note=pl.when(is_small).then(pl.lit(f"under {100 * min_share:g}%: left out of the ratios")),
    )
    keys.columns = audit.sensitive.headings(beside=[*table.columns, "class"])
    return keys.hstack(table).filter(~groups["is_unknown"])


def law_section(law: Mapping[str, pl.DataFrame], shown: Views) -> Section:
    tables, views = [], {view.by: view for view in shown.every}
    for title in sorted(law, key=lambda title: not title.startswith(("By ", "Unknown "))):
        rows = law[title].rename({"people": "applicants"}, strict=False)
        if "impact_ratio" in rows:
            _, by = re.split("^By | by ", title, maxsplit=1)
            tables.append(_withheld(rows, views[by], title))
        else:
            tables.append(Table.of(rows, LEGAL_KINDS, title=title))
    return Section("Local Law 144", tables, _NOTE)


def _withheld(rows: pl.DataFrame, view: View, title: str) -> Table:
    """The table by each `category` in words, without what the view withholds."""
    sensitive, groups, n_keys = view.tables.sensitive, view.groups, len(view.tables.sensitive.keys)
    names = pl.Series("category", sensitive.describe(rows[:, :n_keys]), pl.String)
    is_exact = names.is_in(view.exact)
    selected, rate = map(pl.col, rows.columns[-4:-2])
    near = names.replace_strict(groups["name"], groups["selection_rate"], default=None)
    # The audit's own rates are the law's only where each row is a real person who counts once.
    is_near = ~is_exact & near.is_not_null() & title.startswith("By")
    is_near &= not (view.tables.options["weight"] or view.tables.has_synthetic)
    rows = pl.DataFrame([names, *rows[:, n_keys:]]).with_columns(
        pl.when(is_exact).then(selected).name.keep(),
        pl.when(is_exact).then(rate).when(is_near).then(near).name.keep(),
    )
    rated = pl.when(pl.col("note").is_null()).then(rate)
    highest = rated.max().over("class") if "class" in rows else rated.max()
    note = pl.coalesce("note", pl.when(is_near).then(pl.lit("approximate")), pl.lit(""))
    rows = rows.with_columns(impact_ratio=(rated / highest).fill_nan(None), note=note)
    table = Table.of(rows if (rows["note"] != "").any() else rows.drop("note"), LEGAL_KINDS)
    return Table(rows.with_columns(is_withheld=~is_exact), table.kinds, title)

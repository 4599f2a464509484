"""The tables that New York City's Local Law 144 asks of a bias audit."""

import polars as pl

from fairframe._audit.tables import Tables
from fairframe._options import require_share
from fairframe._output.words import and_list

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
        column = pl.lit(subject.score).alias("column")
        found["Median score"] = summary.select(column, "median_score")
    unknown = [(f"By {by}", a.named().filter("is_unknown")["n"].sum()) for by, a in audits.items()]
    return found | {"Unknown category": pl.DataFrame(unknown, ["table", "people"], orient="row")}


def _applicants(tables: Tables) -> Tables | None:
    """The law counts people: each once, whatever their weight, and none that is made up."""
    real = tables.real
    if real is None or tables.options["probabilities"] or (real.counts and not real.counts.n_real):
        return None
    if real.counts is None or tables.options["weight"] is None:
        return real
    people = (pl.col("_ff_n").cast(pl.Float64).alias(name) for name in ("_ff_w", "_ff_w2"))
    return Tables(real.subject, real.counts.reweighed(*people), real.origin)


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

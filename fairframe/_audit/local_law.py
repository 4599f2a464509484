"""The tables that New York City's Local Law 144 asks of a bias audit."""

from dataclasses import replace

import polars as pl

from fairframe._audit.counts import Counts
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
    subject, names, people = tables.subject, tables.sensitive.names, _applicants(tables)
    if people is None:
        return {}
    choices = [[name] for name in names] + ([names] if len(names) > 1 else [])
    audits = {and_list(choice): people.by(choice) for choice in choices}
    is_median = subject.is_scored and subject.cutoff is None and subject.select is None
    found = {}
    for by, audit in audits.items():
        if tables.has_favorable:
            name = "groups" if audit.get("real_groups") is None else "real_groups"
            found[f"By {by}"] = _table(audit, name, _SCORED if is_median else _SELECTED, min_share)
    for by, audit in audits.items():
        if subject.is_scored and not is_median and "scoring_rate" in audit.table("groups"):
            found[f"Scoring rate by {by}"] = _table(audit, "scores", _SCORED, min_share)
        elif not subject.is_scored and audit.get("classes") is not None:
            found[f"Each class by {by}"] = _table(audit, "classes", _SELECTED, min_share)
    summary = tables.get("summary") if subject.is_scored else None
    if summary is not None and "median_score" in summary:
        found["Median score"] = summary.select(
            pl.lit(subject.score).alias("column"), "median_score"
        )
    real = (pl.col("n") - pl.col("n_synthetic")).filter("is_unknown").sum()
    unknown = {f"By {by}": audit.apart()[1].select(real).item() for by, audit in audits.items()}
    return found | {
        "Unknown category": pl.DataFrame({"table": list(unknown), "people": unknown.values()})
    }


def _applicants(tables: Tables) -> Tables | None:
    """The law counts people: each once, whatever their weight, and none that is made up."""
    counts, has_synthetic = tables.counts, tables.has_synthetic
    if counts is None:  # Release 0.2 kept the real rows of the whole audit only, and 0.1 none.
        is_kept = len(tables.sensitive.keys) == 1 and tables.get("real_groups") is not None
        return None if has_synthetic and not is_kept else tables
    if tables.options["probabilities"] or not counts.n_real:
        return None
    if not (has_synthetic or tables.options["weight"]):
        return tables
    people = pl.col("_ff_n").cast(pl.Float64)
    cells = counts.scanned.filter(~pl.col("_ff_synthetic")).with_columns(
        _ff_w=people, _ff_w2=people
    )
    real = Counts(counts.subject, cells, {}, counts.lowest_selected)
    return replace(tables, counts=real, record={})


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

"""The tables that New York City's Local Law 144 asks of a bias audit."""

import polars as pl

from fairframe._audit.report.wording import and_list
from fairframe._audit.tables import Tables

LEAST_SHARE = 0.02


def local_law_tables(results: Tables, min_share: float) -> dict[str, pl.DataFrame]:
    """A table for each sensitive column and for their intersection, then the people left out."""
    names = results.sensitive.names
    choices = [[name] for name in names] + [names] * (len(names) > 1)
    audits = {f"By {and_list(choice)}": results.by(choice) for choice in choices}
    unknown = [audit.apart()[1].filter("is_unknown")["n"].sum() for audit in audits.values()]
    tables = {title: _table(audit, min_share) for title, audit in audits.items()}
    return tables | {"Unknown category": pl.DataFrame({"table": list(audits), "people": unknown})}


def _table(results: Tables, min_share: float) -> pl.DataFrame:
    """The law's ratio is always to the most selected category, however few are in it."""
    has_classes = results.get("classes") is not None and not results.subject.is_scored
    keys, groups = results.apart("classes" if has_classes else "groups")
    part = "part" if has_classes else pl.lit(0)
    is_small = pl.col("n") < min_share * pl.sum("n").over(part)
    rate = pl.when(~is_small & ~pl.col("is_unknown")).then("selection_rate")
    is_median = results.subject.is_scored and results.options.get("cutoff") is None
    is_median &= results.options.get("select") is None
    selected, share = (
        ("above_median", "scoring_rate") if is_median else ("selected", "selection_rate")
    )
    table = groups.select(
        *[pl.col("part").alias("class")] if has_classes else [],
        pl.col("n").alias("applicants"),
        pl.col("n_selected").alias(selected),
        pl.col("selection_rate").alias(share),
        impact_ratio=(rate / rate.max().over(part)).fill_nan(None),
        note=pl.when(is_small).then(pl.lit(f"under {100 * min_share:g}%: left out of the ratios")),
    )
    keys.columns = results.sensitive.headings(beside=table.columns)
    return keys.hstack(table).filter(~groups["is_unknown"])

"""Plans for the methods that do more than add rows up to the target. See sql/methods.sql."""

import polars as pl

from fairframe._groups.census import Census
from fairframe._groups.sql import query


def shrunk(plan: pl.DataFrame, census: Census) -> pl.DataFrame:
    return query("FROM _fair_shrunk('plan')", plan=plan)


def independent(plan: pl.DataFrame, census: Census) -> pl.DataFrame:
    return query("FROM _fair_independent('plan')", plan=plan)


def relabeled(plan: pl.DataFrame, census: Census) -> pl.DataFrame:
    return query("FROM _fair_relabeled('plan')", plan=plan)


def largest(plan: pl.DataFrame, census: Census) -> pl.DataFrame:
    return query("FROM _fair_largest('plan')", plan=plan)

"""Data that ships with fairframe."""

from pathlib import Path

import polars as pl

__all__ = ["adult"]


def adult() -> pl.DataFrame:
    """The Adult census table: 48,842 people, and whether `income` is `">50K"`.

    By Barry Becker and Ronny Kohavi (1996), from the UCI Machine Learning Repository
    (DOI 10.24432/C5XW20), under CC BY 4.0. The training and test files are joined, `?` is null,
    and the test labels have lost their full stop.

    >>> adult().shape
    (48842, 15)
    """
    return pl.read_parquet(Path(__file__).with_name("adult.parquet"), glob=False)

"""The explaining columns as the terms of a linear fit, and the sums of their products.

A category is never spread out into a column for each level. So a row costs the same whether a
column has three levels or three hundred.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import combinations_with_replacement, product
from math import isqrt

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairframe._columns.people import PERSON
from fairframe._errors import FairframeError
from fairframe._gaps.question import PAY, Question, Reader
from fairframe._groups.group_set import folded
from fairframe._verdicts.chances import Floats

ONE, OUTCOME, LOG = range(3)  # The first terms. The explaining columns' own terms follow.
_MOST_GROUPS, _MOST_TERMS = 200, 2_000  # Each group has fits of its own, cubic in the terms.
_MOST_PRODUCTS = 20_000_000  # Each group holds the products of every two terms.
_MOST_GRADES = 20  # A number with no more values than this is a grade, whose steps may differ.
_CHUNK_ROWS, _CHUNK_PEOPLE = 1 << 16, 1 << 13
_MANY = "many"


@dataclass(frozen=True)
class Chunk:
    """Some rows of one group. A person's rows stand together, from their place in `starts`.

    Where there are no `starts`, the rows are all positive, or none is.
    """

    group: int
    weights: Floats
    is_positive: NDArray[np.bool_]  # Whether a row's outcome has a logarithm.
    numbers: Floats  # (terms, rows)
    levels: NDArray[np.intp]  # (categories, rows): the term that stands for each row's level.
    starts: NDArray[np.intp] | None

    def by_person(self, values: Floats) -> Floats:
        """Values that go by row, along their last axis, added up."""
        return values if self.starts is None else np.add.reduceat(values, self.starts, axis=-1)

    def add_products(self, sums: Floats, n_terms: int) -> None:
        """Add the weighted product of every two terms to the upper half of a flat matrix."""
        square, weighted = sums.reshape(n_terms, n_terms), self.numbers * self.weights
        square[: len(weighted), : len(weighted)] += weighted @ self.numbers.T
        for levels, (term, values) in product(self.levels, enumerate(weighted)):
            np.add.at(square[term], levels, values)
        for one, other in combinations_with_replacement(self.levels, 2):
            np.add.at(sums, one * n_terms + other, self.weights)

    def times(self, coefficients: Floats) -> Floats:
        """Each row's value under each set of `coefficients`: (sets, terms) gives (sets, rows)."""
        values = coefficients[:, : len(self.numbers)] @ self.numbers
        for levels in self.levels:
            values += coefficients.take(levels, axis=1)
        return values


class Design:
    """How pay and the columns `x0`, `x1` and so on of a `Reader` become terms.

    `groups` has the sensitive keys, then `group`. Rows of other groups are left out. `owners` has
    the explaining column that each term comes from, or -1.
    """

    def __init__(self, reader: Reader, question: Question, groups: pl.DataFrame) -> None:
        """Read the table once, for each number's centre and each category's levels.

        Centring keeps a large number's products from rounding.
        """
        amount, names = question.amounts[PAY], [key.name for key in question.columns]
        columns = [f"x{place}" for place in range(len(names))]
        found = reader.tally(amount, lambda rows: _survey(rows, columns), columns, ["x", "level"])
        y, sizes, categories = pl.col("y"), {}, {}
        numbers = [pl.repeat(1.0, pl.len()), y - _centre(found.filter(x="y"))]
        numbers.append(pl.when(y > 0).then(y.log()).otherwise(0.0))
        owners = [-1] * len(numbers)
        for place, name in enumerate(columns):
            x, seen = pl.col(name), found.filter(x=name)
            levels, is_text = seen["level"], seen["total"].has_nulls()
            # A grade needs rows enough for its levels: as many for each as there are levels.
            most = min(max(isqrt(int(seen["n"].sum())), 2), _MOST_GRADES)
            if is_text or (_MANY not in levels and levels.count() <= most):
                categories[place] = _coded(x, levels if is_text else levels.cast(pl.Float64))
            else:
                numbers.append((x - _centre(seen)).fill_null(0))
                if levels.has_nulls():  # Rows without a value get a level of their own.
                    numbers.append(x.is_null().cast(pl.Float64))
                owners += [place] * (len(numbers) - len(owners))
            sizes[names[place]] = len(levels) if place in categories else 1
        _refuse_large_fits(sizes, groups["group"].n_unique())
        terms = []
        for place, (code, n_levels) in categories.items():
            terms.append(code.cast(pl.Int64) + len(owners))
            owners += [place] * n_levels
        self.reader, self.amount, self.groups = reader, amount, groups
        self.numbers, self.levels, self.owners = numbers, terms, np.array(owners)

    def add_up(
        self, shape: tuple[int, ...], add: Callable[[Floats, Chunk], None], by_person: bool = False
    ) -> Floats:
        """An array to which `add` has added each chunk's sums, on whichever engine has the rows."""
        # Spark ships `count`, which must therefore not hold `self`.
        groups, keys, n_numbers = self.groups, self.groups.columns[:-1], len(self.numbers)
        terms = [term.alias(f"t{i}") for i, term in enumerate([*self.numbers, *self.levels])]
        beside = [f"x{place}" for place in range(self.owners.max() + 1)]
        person = [PERSON] if by_person else []
        chunk_of = 2 * pl.col("group") + (0 if by_person else pl.col("y"))

        def count(rows: pl.LazyFrame) -> pl.DataFrame:
            sums = np.zeros(shape)
            for batch in _batches(rows.drop_nulls("y"), by_person):
                coded = batch.select(*terms, "weight", pl.col("y") > 0, *person, *keys)
                coded = coded.join(groups, keys, nulls_equal=True, maintain_order="left")
                for part in coded.with_columns(chunk=chunk_of).partition_by("chunk"):
                    values = [column.to_numpy() for column in part[:, : len(terms)]]
                    chunk = Chunk(
                        part["group"][0],
                        part["weight"].to_numpy(),
                        part["y"].to_numpy(),
                        np.array(values[:n_numbers]),
                        np.array(values[n_numbers:], np.intp).reshape(-1, part.height),
                        part[PERSON].arg_unique().to_numpy() if by_person else None,
                    )
                    add(sums, chunk)
            slots = np.flatnonzero(sums)
            return pl.DataFrame({"slot": slots, "total": sums.ravel()[slots]})

        found = self.reader.tally(self.amount, count, beside + person, ["slot"])
        sums = np.zeros(shape)
        sums.ravel()[found["slot"].to_numpy()] = found["total"].to_numpy()
        return sums


def _batches(rows: pl.LazyFrame, by_person: bool) -> Iterable[pl.DataFrame]:
    """The stream only cuts the rows up: whatever it computed would wait in its buffers."""
    if not by_person:
        return rows.collect_batches(chunk_size=_CHUNK_ROWS)
    person = pl.col(PERSON)
    number = (person != person.shift()).fill_null(True).cum_sum().alias(PERSON)
    rows = rows.with_columns(pl.when(person.is_not_null()).then(person.hash()))  # It sorts faster.
    rows = rows.sort(PERSON).with_columns(number).with_columns(batch=person // _CHUNK_PEOPLE)
    return rows.collect().partition_by("batch")


def _survey(rows: pl.LazyFrame, columns: list[str]) -> pl.DataFrame:
    """One row for each `level` of each column, `x`. The levels of a number may just be `_MANY`."""
    counts, head = [], rows.head(_CHUNK_PEOPLE).collect()
    for name in ("y", *columns):
        x, is_text = pl.col(name), head[name].dtype == pl.String
        is_many = name == "y" or (not is_text and head[name].n_unique() > _MOST_GRADES + 1)
        total = pl.lit(None, pl.Float64) if is_text else x.sum()
        levels = rows.group_by(level=x.is_not_null() if is_many else x)
        found = levels.agg(n=pl.len().cast(pl.Int64), total=total)
        level = pl.when("level").then(pl.lit(_MANY)) if is_many else pl.col("level").cast(pl.String)
        counts.append(found.with_columns(level=level, x=pl.lit(name)))
    return pl.concat(counts).collect(engine="streaming")


def _centre(found: pl.DataFrame) -> float:
    present = found.drop_nulls("level")
    return float(present["total"].sum()) / max(int(present["n"].sum()), 1)


def _coded(column: pl.Expr, levels: pl.Series) -> tuple[pl.Expr, int]:
    """A category's level as a number, and how many there are. A null is a level too."""
    if levels.dtype == pl.Float64:
        passed = [column >= level for level in levels.drop_nulls().unique()]
        return pl.sum_horizontal(pl.repeat(0, pl.len()), *passed), len(passed) + 1
    levels = levels.sort(nulls_last=True)
    codes = folded(levels).rank("dense").fill_null(0)  # Spellings merge as a group's do.
    place = column.cast(pl.Enum(levels.drop_nulls())).to_physical().cast(pl.UInt32)
    return pl.lit(codes).gather(place.fill_null(len(levels) - 1)), int(codes.to_numpy().max()) + 1


def _refuse_large_fits(sizes: dict[str, int], n_groups: int) -> None:
    if n_groups > _MOST_GROUPS:
        raise FairframeError(
            f"There are {n_groups:,} groups, and at most {_MOST_GROUPS} are explained. "
            "Use fewer sensitive columns or wider bins."
        )
    if sum(sizes.values()) > (most := min(_MOST_TERMS, isqrt(_MOST_PRODUCTS // n_groups))):
        widest = max(sizes, key=sizes.__getitem__)
        raise FairframeError(
            f"{widest!r} has {sizes[widest]:,} values, and with {n_groups:,} groups the columns of "
            f"a fit may have {most:,} in all. Merge rare values, or leave the column out."
        )

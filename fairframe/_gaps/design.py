"""The explaining columns as the terms of a linear fit, and the sums of their products.

A category is never spread out into a column for each level. So a row costs the same whether a
column has three levels or three hundred.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from math import isqrt

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairframe._columns.people import PERSON
from fairframe._errors import FairframeError
from fairframe._gaps.question import Reader, weights
from fairframe._groups.group_set import folded
from fairframe._verdicts.chances import Floats

ONE, OUTCOME, LOG = range(3)  # The first terms. The explaining columns' own terms follow.
_MOST_TERMS = 2_000
_MOST_PRODUCTS = 20_000_000  # Each group holds the products of every two terms.
_MOST_GRADES = 20  # A number with no more values than this is a grade, whose steps may differ.
_CHUNK_ROWS, _CHUNK_PEOPLE = 1 << 16, 1 << 13
_MANY = "many"


@dataclass(frozen=True)
class Chunk:
    """Some rows of one group. A person's rows stand together, from their place in `starts`."""

    group: int
    weights: Floats
    is_positive: NDArray[np.bool_]  # Whether a row's outcome has a logarithm.
    numbers: Floats  # (terms, rows)
    codes: list[NDArray[np.intp]]  # For each category, each row's level.
    blocks: list[slice]  # For each category, its levels' places among the terms.
    starts: NDArray[np.intp] | None

    def by_sign(self) -> Iterator[tuple[bool, "Chunk"]]:
        """The rows whose outcome has no logarithm, and those whose outcome has one."""
        for sign in (False, True):
            if (own := self.is_positive == sign).all():
                yield sign, self
            elif own.any():
                numbers, codes = self.numbers[:, own], [codes[own] for codes in self.codes]
                yield sign, replace(self, weights=self.weights[own], numbers=numbers, codes=codes)

    def by_person(self, values: Floats) -> Floats:
        """Values that go by row, along their last axis, added up."""
        return values if self.starts is None else np.add.reduceat(values, self.starts, axis=-1)

    def products(self, n_terms: int) -> Floats:
        """The weighted sum of the products of every two terms."""
        sums, dense = np.zeros((n_terms, n_terms)), len(self.numbers)
        weighted = self.numbers * self.weights
        sums[:dense, :dense] = weighted @ self.numbers.T
        categories = list(zip(self.codes, self.blocks, strict=True))
        for codes, block in categories:
            size = block.stop - block.start
            sums[:dense, block] = [np.bincount(codes, term, size) for term in weighted]
            sums[block, block] = np.diag(sums[ONE, block])
        for (codes, block), (other_codes, other) in combinations(categories, 2):
            pairs = sums[block, other]
            counts = np.bincount(codes * pairs.shape[1] + other_codes, self.weights, pairs.size)
            pairs[:] = counts.reshape(pairs.shape)
        return np.triu(sums) + np.triu(sums, 1).T

    def times(self, coefficients: Floats) -> Floats:
        """Each row's value under each set of `coefficients`: (sets, terms) gives (sets, rows)."""
        values = self.numbers.T @ coefficients[:, : len(self.numbers)].T
        for codes, block in zip(self.codes, self.blocks, strict=True):
            values += np.ascontiguousarray(coefficients[:, block].T).take(codes, axis=0)
        return np.ascontiguousarray(values.T)

    def squares(self, form: Floats) -> Floats:
        """Each row's terms, times the symmetric `form`, times its terms again."""
        values = (self.times(form[: len(self.numbers)]) * self.numbers).sum(axis=0)
        places = [codes + block.start for codes, block in zip(self.codes, self.blocks, strict=True)]
        for place in places:
            values += (form[: len(self.numbers), place] * self.numbers).sum(axis=0)
            values += sum(form[place, other] for other in places)
        return values


@dataclass(frozen=True)
class Design:
    """How an amount and the columns `x0`, `x1` and so on of a `Reader` become terms."""

    reader: Reader
    amount: pl.Expr
    groups: pl.DataFrame  # The sensitive keys, then `group`. Rows of other groups are left out.
    numbers: list[pl.Expr]
    codes: list[pl.Expr]
    blocks: list[slice]
    owners: NDArray[np.intp]  # The explaining column that each term comes from, or -1.

    @classmethod
    def of(
        cls, reader: Reader, amount: pl.Expr, groups: pl.DataFrame, names: list[str]
    ) -> "Design":
        """Read the table once, for each number's centre and each category's levels.

        Centring keeps a large number's products from rounding.
        """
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
        _refuse_many_terms(sizes, groups["group"].n_unique())
        blocks = []
        for place, (_, n_levels) in categories.items():
            blocks.append(slice(len(owners), len(owners) + n_levels))
            owners += [place] * n_levels
        codes = [code for code, _ in categories.values()]
        return cls(reader, amount, groups, numbers, codes, blocks, np.array(owners))

    def add_up(
        self, shape: tuple[int, ...], add: Callable[[Floats, Chunk], None], by_person: bool = False
    ) -> Floats:
        """An array to which `add` has added each chunk's sums, on whichever engine has the rows."""
        # Spark ships `count`, which must therefore not hold `self`.
        groups, blocks, n_numbers = self.groups, self.blocks, len(self.numbers)
        terms = [term.alias(f"t{i}") for i, term in enumerate([*self.numbers, *self.codes])]
        keys, y = groups.columns[:-1], pl.col("y")

        def count(rows: pl.LazyFrame) -> pl.DataFrame:
            sums, weight = np.zeros(shape), weights(rows).alias("weight")
            for batch in _batches(rows.drop_nulls("y"), by_person):
                group = batch[keys].join(
                    groups, keys, "left", nulls_equal=True, maintain_order="left"
                )
                more = [batch[PERSON]] if by_person else []
                coded = batch.select(weight, y > 0, *terms, *more).with_columns(group["group"])
                for (number,), part in coded.partition_by("group", as_dict=True).items():
                    if number is not None:
                        w, is_positive, *values = (c.to_numpy() for c in part[:, : len(terms) + 2])
                        codes = [code.astype(np.intp) for code in values[n_numbers:]]
                        starts = part[PERSON].arg_unique().to_numpy() if by_person else None
                        numbers = np.array(values[:n_numbers])
                        add(sums, Chunk(number, w, is_positive, numbers, codes, blocks, starts))
            slots = np.flatnonzero(sums)
            return pl.DataFrame({"slot": slots, "total": sums.ravel()[slots]})

        beside = [f"x{place}" for place in range(self.owners.max() + 1)]
        beside += [PERSON] if by_person else []
        found, sums = self.reader.tally(self.amount, count, beside, ["slot"]), np.zeros(shape)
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


def _refuse_many_terms(sizes: dict[str, int], n_groups: int) -> None:
    if sum(sizes.values()) > (most := min(_MOST_TERMS, isqrt(_MOST_PRODUCTS // n_groups))):
        widest = max(sizes, key=sizes.__getitem__)
        raise FairframeError(
            f"{widest!r} has {sizes[widest]:,} values, and with {n_groups:,} groups the columns of "
            f"a fit may have {most:,} in all. Merge rare values, or leave the column out."
        )

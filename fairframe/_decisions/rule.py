"""A fitted decision rule."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
import polars as pl

from fairframe._decisions import stored
from fairframe._decisions.histogram import Array, as_score
from fairframe._decisions.matching import match_groups
from fairframe._errors import FairframeError
from fairframe._groups.grouping import Grouping
from fairframe._groups.keys import Key
from fairframe._groups.sql import query
from fairframe._tables.deferred import deferred
from fairframe._tables.table import Table, column_name, open_table

_NEED_PROBABILITIES = ("cost", "reject_option", "calibrated_odds")
_BATCH_ROWS = 1 << 18


@dataclass(frozen=True, eq=False, repr=False)
class DecisionRule:
    """Turns scores into decisions. `thresholds` fits one, and `from_json` reads one.

    Attributes
    ----------
    method, score, seed
        As they were given to `thresholds`.
    sensitive
        Each sensitive column's name, with the edges of its bins or None.
    decisions
        What `prediction` holds for an unfavorable decision, then for a favorable one.
    """

    method: str
    score: str
    seed: int
    sensitive: Mapping[str, tuple[Any, ...] | None]
    decisions: pl.Series
    _values: pl.DataFrame
    _chances: pl.DataFrame

    @property
    def groups(self) -> pl.DataFrame:
        """One row per group: its size, its thresholds and the chances of a favorable decision.

        A score above `high` has `chance_above`, any other above `low` has `chance_between`, and
        the rest have `chance_below`.
        """
        keys = tuple(Key(name, pl.String()) for name in self.sensitive)
        names = Grouping(keys, keys[0], None, (), 1).headings(beside=self._chances.columns)
        shown = pl.DataFrame(dict(zip(names, self._values, strict=True)))
        return shown.hstack(self._chances)

    def apply(self, data: Any, *, identifier: str | None = None) -> Any:
        """Add `prediction` to a table that has the score and the sensitive columns.

        A LazyFrame gives a LazyFrame, and anything else a Polars DataFrame. `prediction` is spelled
        as the label was, or is true for favorable if the label had over two values. It is null
        where the score is. ``"calibrated_odds"`` adds `adjusted_score` too.

        A row's draw in a lottery follows from the seed, its score and its position. Name an
        `identifier` column, and it follows from the seed and that value alone: a person then gets
        the same decision in any table.
        """
        table = open_table(data)
        column_name(table, "score", self.score, numeric=True)
        identifier = column_name(table, "identifier", identifier)
        for name in self.sensitive:
            table.column(name, "sensitive")
        keys = [Key(name, table.schema[name], edges) for name, edges in self.sensitive.items()]
        added = {"prediction": self.decisions.dtype}
        if self.method == "calibrated_odds":
            added["adjusted_score"] = pl.Float64()
        for name in added:
            table.require_free(name)
        schema = pl.Schema({**table.schema, **added})

        def batches() -> Iterator[pl.DataFrame]:
            start = 0
            for batch in table.rows.collect_batches(chunk_size=_BATCH_ROWS):
                yield self._decide(batch, keys, start, identifier)
                start += batch.height

        if table.is_lazy:
            return deferred(batches, schema)
        return self._decide(table.rows.collect(), keys, 0, identifier)

    def to_json(self, path: str | PathLike[str]) -> None:
        """Save the rule. It holds each group's values, size and thresholds, and nobody's row."""
        stored.write(self, path)

    @classmethod
    def from_json(cls, path: str | PathLike[str]) -> "DecisionRule":
        """Read a rule that `to_json` saved."""
        return cls(**stored.read(path))

    def __repr__(self) -> str:
        return f"DecisionRule(method={self.method!r}, score={self.score!r})\n{self.groups}"

    def _decide(
        self, rows: pl.DataFrame, keys: list[Key], start: int, identifier: str | None
    ) -> pl.DataFrame:
        table = open_table(rows)
        scores = rows.select(as_score(table.column(self.score)).alias("score")).to_series()
        check_scores(scores, self.score, self.method)
        if identifier is None:
            # The score counts too, or rows that come one at a time would all draw the same.
            positions = np.arange(start, start + rows.height, dtype=np.uint64)
            tickets = _scramble(positions) ^ scores.fill_null(0).to_numpy().view(np.uint64)
        else:
            tickets = _tickets(table, identifier)
        salt = np.random.SeedSequence(self.seed).generate_state(1, np.uint64)
        draws = pl.Series("draw", (_scramble(tickets ^ salt) >> 11) / 2**53)
        own = self._chances[match_groups(rows, keys, self._values)].with_columns(scores, draws)
        score, draw = pl.col("score"), pl.col("draw")
        added = {
            "prediction": pl.lit(self.decisions).gather((draw < chance_of(score)).cast(pl.UInt32))
        }
        if self.method == "calibrated_odds":
            withheld = (draw < pl.col("chance_below")) | (draw >= pl.col("chance_above"))
            withheld &= score.is_not_null()
            added["adjusted_score"] = pl.when(withheld).then("base_rate").otherwise(score)
        return rows.hstack(own.select(**added))


def chance_of(score: pl.Expr) -> pl.Expr:
    """The chance of a favorable decision, beside the columns of `DecisionRule.groups`."""
    return (
        pl.when(score > pl.col("high"))
        .then("chance_above")
        .when(score > pl.col("low"))
        .then("chance_between")
        .when(score.is_not_null())
        .then("chance_below")
    )


def check_scores(scores: pl.Series, name: str, method: str) -> None:
    """Refuse the scores that a method cannot read."""
    if scores.is_infinite().any():
        raise FairframeError(f"score={name!r} has infinite values. Use null for an unknown score.")
    if method in _NEED_PROBABILITIES and not scores.is_between(0, 1).all():
        raise FairframeError(
            f"method={method!r} needs probabilities, and score={name!r} runs from {scores.min()!r} "
            f"to {scores.max()!r}. Calibrate it, or use a method that takes any scale: "
            "'parity', 'equal_opportunity' or 'equalized_odds'."
        )


def _tickets(table: Table, identifier: str) -> Array:
    dtype = table.schema[identifier]
    if dtype.is_nested() or dtype in (pl.Object, pl.Binary, pl.Duration):
        raise FairframeError(f"identifier={identifier!r} holds {dtype}. Cast it to text first.")
    text = table.column(identifier).cast(pl.String)
    if dtype.is_float():  # 7.0 is 7.
        text = text.str.strip_suffix(".0").replace("NaN", None)
    people = table.rows.select(name=text).collect()
    if people["name"].has_nulls():
        raise FairframeError(f"identifier={identifier!r} has nulls. Give every row a value.")
    return query("SELECT _fair_ticket(name) FROM people", people=people).to_series().to_numpy()


def _scramble(bits: Array) -> Array:
    """SplitMix64. A saved rule must draw alike after an upgrade, and library hashes change."""
    bits = bits + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> 31)

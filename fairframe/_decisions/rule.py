"""A fitted decision rule, and its JSON. That is a stored format: see docs/decisions.md."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import partial
from math import isinf
from typing import Any

import numpy as np
import polars as pl

from fairframe._decisions.methods import CHANCES, Array
from fairframe._engines.engine import open_any
from fairframe._errors import FairframeError, listing
from fairframe._groups.groups import Groups
from fairframe._groups.keys import Key
from fairframe._groups.sql import query
from fairframe._groups.tally import as_score
from fairframe._options import as_names
from fairframe._output.stored import Format
from fairframe._tables.base import AnyTable, column_name
from fairframe._tables.table import Table, open_table
from fairframe._types import EagerData, FilePath, Frame

NEED_PROBABILITIES = ("cost", "reject_option", "calibrated_odds")
RULE = Format("rule", version=1, noun="decision rule")
_MICROSECOND = timedelta(microseconds=1)
# What JSON lacks is written as {"$date": "2020-01-31"}. A datetime is a date, so it comes first.
_TAGS: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "$datetime": (datetime, datetime.isoformat, datetime.fromisoformat),
    "$date": (date, str, date.fromisoformat),
    "$time": (time, str, time.fromisoformat),
    "$microseconds": (timedelta, lambda span: span // _MICROSECOND, _MICROSECOND.__mul__),
    "$decimal": (Decimal, str, Decimal),
    "$bytes": (bytes, bytes.hex, bytes.fromhex),
    "$float": (float, str, float),
}


@dataclass(frozen=True, eq=False, repr=False)
class DecisionRule:
    """Turns scores into decisions. `thresholds` fits one, and `from_json` reads one.

    Attributes
    ----------
    method, score, seed
        As they were given to `thresholds`. `score` names the `risk`, if that was given.
    decisions
        What `prediction` holds for an unfavorable decision, then for a favorable one.
    """

    method: str
    score: str
    seed: int
    decisions: pl.Series
    _groups: Groups
    _values: pl.DataFrame
    _chances: pl.DataFrame

    @property
    def sensitive(self) -> Mapping[str, tuple[Any, ...] | None]:
        """Each sensitive column's name, with the edges of its bins or None."""
        return {key.name: key.edges for key in self._groups.keys}

    @property
    def groups(self) -> pl.DataFrame:
        """One row per group: its size, its thresholds and the chances of a favorable decision.

        A score above `high` has `chance_above`, any other above `low` has `chance_between`, and
        the rest have `chance_below`.
        """
        names = self._groups.headings(beside=self._chances.columns)
        shown = pl.DataFrame(dict(zip(names, self._values, strict=True)))
        return shown.hstack(self._chances)

    def apply(self, data: Frame | EagerData, *, identifier: str | None = None) -> Frame:
        """Add `prediction` to a table that has the score and the sensitive columns.

        A LazyFrame or a Spark frame gives one of its kind, and anything else a Polars DataFrame.
        `prediction` is spelled as the label was, or is true for favorable if the label had over two
        values. It is null where the score is.
        ``"calibrated_odds"`` adds `adjusted_score` too.

        A row's draw in a lottery follows from the seed, its score and its position. Name an
        `identifier` column, and it follows from the seed and that value alone: a person then gets
        the same decision in any table.
        """
        keys = [name for name, edges in self.sensitive.items() if not edges]
        table = open_any(data, keys=keys)
        return self._applied(table, column_name(table, "identifier", identifier))

    def to_json(self, path: FilePath | None = None) -> str:
        """The rule as JSON text, which is also saved if given a `path`. It holds nobody's row."""
        groups = zip(self._values.iter_rows(), self._chances.iter_rows(named=True), strict=True)
        record = {
            "method": self.method,
            "score": self.score,
            "seed": self.seed,
            "sensitive": [{"name": name, "bins": edges} for name, edges in self.sensitive.items()],
            "unfavorable": self.decisions[0],
            "favorable": self.decisions[1],
            "groups": [{"values": values, **chances} for values, chances in groups],
        }
        if self._groups.unknown and any(self.sensitive.values()):  # Placeholders lie in no band.
            record["unknown"] = self._groups.unknown
        return RULE.dump(_tagged(record), path)

    @classmethod
    def from_json(cls, path: FilePath) -> "DecisionRule":
        """Read a rule that `to_json` saved."""
        return RULE.load(path, _restored, object_hook=_untagged)

    def __repr__(self) -> str:
        return f"DecisionRule(method={self.method!r}, score={self.score!r})\n{self.groups}"

    def _applied(self, table: AnyTable, identifier: str | None = None) -> Any:
        column_name(table, "score", self.score, numeric=True)
        added = {"prediction": self.decisions.dtype}
        if self.method == "calibrated_odds":
            added["adjusted_score"] = pl.Float64()
        for name in added:
            table.require_free(name)
        groups = self._groups.on(table)
        reads = as_names([self.score, *groups.names, identifier or self.score])
        return table.extended(reads, added, lambda: partial(self._decide, groups, identifier))

    def _decide(
        self, groups: Groups, identifier: str | None, rows: pl.DataFrame, positions: Array
    ) -> pl.DataFrame:
        table = open_table(rows)
        scores = rows.select(as_score(table.column(self.score)).alias("score")).to_series()
        check_scores(scores, self.score, self.method)
        if identifier is None:
            # The score counts too, or rows that come one at a time would all draw the same.
            tickets = _scramble(positions) ^ scores.fill_null(0).to_numpy().view(np.uint64)
        else:
            tickets = _tickets(table, identifier)
        salt = np.random.SeedSequence(self.seed).generate_state(1, np.uint64)
        draws = pl.Series("draw", (_scramble(tickets ^ salt) >> 11) / 2**53)
        own = self._chances[self._places(table, groups)].with_columns(scores, draws)
        score, draw = pl.col("score"), pl.col("draw")
        is_favored = draw < chance_of(score)
        added = {"prediction": pl.lit(self.decisions).gather(is_favored.cast(pl.UInt32))}
        if self.method == "calibrated_odds":
            ends = pl.col("chance_below", "chance_above")
            withheld = (draw < pl.min_horizontal(ends)) | (draw >= pl.max_horizontal(ends))
            withheld &= score.is_not_null()
            added["adjusted_score"] = pl.when(withheld).then("base_rate").otherwise(score)
        return own.select(**added)

    def _places(self, table: Table, groups: Groups) -> pl.Series:
        """Each row's place among the rule's groups, which a new table may spell in other ways."""
        keys = table.rows.select(groups.columns(table)).collect()
        distinct = keys.unique(maintain_order=True)
        values = groups.decode(distinct)
        matches = groups.look_up(values, self._values).filter(pl.col("group").is_unique())
        if matches.height < values.height:
            unseen = values.filter(~pl.int_range(pl.len()).is_in(matches["group"].implode()))
            names = [" / ".join(map(str, row)) for row in unseen.iter_rows()]
            raise FairframeError(
                f"The rule never saw {listing(names, most=5)} in {listing(groups.names)}. Fit it "
                "on rows of every group, each with a score and a label, or filter these out."
            )
        found = distinct.with_columns(matches["known"])
        found = keys.join(found, keys.columns, "left", nulls_equal=True, maintain_order="left")
        return found["known"]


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
    if method in NEED_PROBABILITIES and not scores.is_between(0, 1).all():
        raise FairframeError(
            f"method={method!r} needs probabilities, and score={name!r} runs from {scores.min()!r} "
            f"to {scores.max()!r}. Calibrate it, or use a method that takes any scale: "
            "'parity', 'equal_opportunity' or 'equalized_odds'."
        )


def _tickets(table: Table, identifier: str) -> Array:
    dtype = table.schema[identifier]
    if dtype.is_nested() or dtype in (pl.Object, pl.Binary, pl.Duration):
        raise FairframeError(f"identifier={identifier!r} holds {dtype}. Cast it to text first.")
    column = table.column(identifier)
    text = column.cast(pl.String)
    if dtype.is_float():  # A number draws the same in every dtype: 7.0 and 7.00 are 7.
        whole = pl.when(column == column.floor()).then(column.cast(pl.Int128, strict=False))
        text = pl.coalesce(whole.cast(pl.String), column.fill_nan(None).cast(pl.String))
    elif isinstance(dtype, pl.Decimal) and dtype.scale:
        text = text.str.strip_chars_end("0").str.strip_suffix(".")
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


def _restored(record: dict[str, Any]) -> DecisionRule:
    groups, columns = record["groups"], record["sensitive"]
    names = ["low", "high", *CHANCES]
    names += ["base_rate"] if record["method"] == "calibrated_odds" else []
    numbers = {name: [float(group[name]) for group in groups] for name in names}
    chances = pl.DataFrame({"n": [group["n"] for group in groups], **numbers})
    sound = [pl.col("low") <= pl.col("high"), pl.col(CHANCES).is_between(0, 1)]
    if not groups or not chances.select(pl.all_horizontal(sound).all()).item():
        raise ValueError("each group needs low <= high, and chances from 0 to 1")
    values = {f"key{i}": [group["values"][i] for group in groups] for i in range(len(columns))}
    keys = tuple(Key(c["name"], edges=c["bins"] and tuple(c["bins"])) for c in columns)
    sensitive = Groups(keys, unknown=tuple(record["unknown"]) if "unknown" in record else None)
    decisions = pl.Series("prediction", [record["unfavorable"], record["favorable"]])
    method, score, seed = record["method"], record["score"], int(record["seed"])
    return DecisionRule(method, score, seed, decisions, sensitive, pl.DataFrame(values), chances)


def _tagged(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _tagged(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_tagged, value))
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and not isinf(value):
        return value
    tags = ({tag: dump(value)} for tag, (kind, dump, _) in _TAGS.items() if isinstance(value, kind))
    return next(tags, value)


def _untagged(value: dict[str, Any]) -> Any:
    tag = next(iter(value), "")
    return _TAGS[tag][2](value[tag]) if tag in _TAGS else value

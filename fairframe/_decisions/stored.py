"""A decision rule as JSON. A stored format: docs/decisions.md describes it."""

from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from math import isinf
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from fairframe._groups.groups import Groups
from fairframe._groups.keys import Key
from fairframe._output.stored import Format, Saving

if TYPE_CHECKING:
    from fairframe._decisions.rule import DecisionRule

RULE = Format("rule", version=1, noun="decision rule")
_CHANCES = ("chance_below", "chance_between", "chance_above")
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


def write(rule: "DecisionRule", path: Saving) -> str:
    groups = zip(rule._values.iter_rows(), rule._chances.iter_rows(named=True), strict=True)
    record = {
        "method": rule.method,
        "score": rule.score,
        "seed": rule.seed,
        "sensitive": [{"name": name, "bins": edges} for name, edges in rule.sensitive.items()],
        "unfavorable": rule.decisions[0],
        "favorable": rule.decisions[1],
        "groups": [{"values": values, **chances} for values, chances in groups],
    }
    if rule._groups.unknown and any(rule.sensitive.values()):  # Placeholders lie in no band.
        record["unknown"] = rule._groups.unknown
    return RULE.dump(_tagged(record), path)


def read(path: str | PathLike[str]) -> dict[str, Any]:
    """The fields of a `DecisionRule`."""
    return RULE.load(path, lambda record: _fields(_untagged(record)))


def _fields(record: dict[str, Any]) -> dict[str, Any]:
    groups, columns = record["groups"], record["sensitive"]
    names = ["low", "high", *_CHANCES]
    names += ["base_rate"] if record["method"] == "calibrated_odds" else []
    numbers = {name: [float(group[name]) for group in groups] for name in names}
    chances = pl.DataFrame({"n": [group["n"] for group in groups], **numbers})
    sound = [pl.col("low") <= pl.col("high"), pl.col(_CHANCES).is_between(0, 1)]
    if not groups or not chances.select(pl.all_horizontal(sound).all()).item():
        raise ValueError("each group needs low <= high, and chances from 0 to 1")
    values = {f"key{i}": [group["values"][i] for group in groups] for i in range(len(columns))}
    keys = tuple(Key(c["name"], edges=c["bins"] and tuple(c["bins"])) for c in columns)
    return {
        "method": record["method"],
        "score": record["score"],
        "seed": int(record["seed"]),
        "_groups": Groups(keys, unknown=tuple(record["unknown"]) if "unknown" in record else None),
        "decisions": pl.Series("prediction", [record["unfavorable"], record["favorable"]]),
        "_values": pl.DataFrame(values),
        "_chances": chances,
    }


def _tagged(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, dict):
        return {name: _tagged(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_tagged, value))
    if isinstance(value, float) and not isinf(value):
        return value
    tags = ({tag: dump(value)} for tag, (kind, dump, _) in _TAGS.items() if isinstance(value, kind))
    return next(tags, value)


def _untagged(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_untagged, value))
    if not isinstance(value, dict):
        return value
    if (tag := next(iter(value), "")) in _TAGS:
        return _TAGS[tag][2](value[tag])
    return {name: _untagged(item) for name, item in value.items()}

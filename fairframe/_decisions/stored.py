"""A decision rule as JSON. A stored format: docs/decisions.md describes it."""

import json
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from math import isinf
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from fairframe._errors import FairframeError
from fairframe._tables.files.atomic import replacing

if TYPE_CHECKING:
    from fairframe._decisions.rule import DecisionRule

FORMAT, FORMAT_VERSION = "fairframe-rule", 1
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


def write(rule: "DecisionRule", path: str | PathLike[str]) -> None:
    groups = zip(rule._values.iter_rows(), rule._chances.iter_rows(named=True), strict=True)
    record = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "method": rule.method,
        "score": rule.score,
        "seed": rule.seed,
        "sensitive": [{"name": name, "bins": edges} for name, edges in rule.sensitive.items()],
        "unfavorable": rule.decisions[0],
        "favorable": rule.decisions[1],
        "groups": [{"values": values, **chances} for values, chances in groups],
    }
    text = json.dumps(_tagged(record), indent=2)
    with replacing(path) as draft:
        draft.write_text(text + "\n", encoding="utf-8")


def read(path: str | PathLike[str]) -> dict[str, Any]:
    """The fields of a `DecisionRule`."""
    try:
        record = json.loads(Path(path).expanduser().read_bytes(), object_hook=_untagged)
        if record["format"] != FORMAT:
            raise ValueError(f"its format is {record['format']!r}")
        if record["format_version"] == FORMAT_VERSION:
            return _fields(record)
    except OSError as error:
        raise FairframeError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (
        ValueError,
        LookupError,
        TypeError,
        ArithmeticError,
        pl.exceptions.PolarsError,
    ) as error:
        raise FairframeError(
            f"{path} is not a whole decision rule ({error!r}). Name a file that to_json wrote."
        ) from error
    raise FairframeError(
        f"{path} has format version {record['format_version']!r}, and this fairframe reads "
        f"version {FORMAT_VERSION}. Upgrade fairframe."
    )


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
    return {
        "method": record["method"],
        "score": record["score"],
        "seed": int(record["seed"]),
        "sensitive": {c["name"]: c["bins"] and tuple(c["bins"]) for c in columns},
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


def _untagged(fields: dict[str, Any]) -> Any:
    tag = next(iter(fields), "")
    return _TAGS[tag][2](fields[tag]) if tag in _TAGS else fields

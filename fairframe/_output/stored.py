"""The one way that results are saved as JSON, and opened again."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import polars as pl

from fairframe._errors import FairframeError
from fairframe._tables.files.places import locate, replacing
from fairframe._types import FilePath

Saving = FilePath | None
Result = TypeVar("Result")
_DAMAGED = (ValueError, LookupError, TypeError, ArithmeticError, pl.exceptions.PolarsError)


@dataclass(frozen=True)
class Format:
    """A stored format. Whatever an earlier version holds must stay readable."""

    kind: str
    version: int
    noun: str = "result"  # What a message calls it.

    @property
    def name(self) -> str:
        return f"fairframe-{self.kind}"

    def dump(self, parts: Mapping[str, Any], path: Saving = None) -> str:
        """JSON text that names its format. A frame becomes a list of rows. A `path` saves it."""
        record = {"format": self.name, "format_version": self.version, **parts}
        # JSON has no infinity or NaN, so those become text.
        plain = json.loads(json.dumps(record, default=_plain), parse_constant=str)
        return saved(json.dumps(plain, indent=2, ensure_ascii=False) + "\n", path)

    def load(self, path: FilePath, build: Callable[[Any], Result], **decoding: Any) -> Result:
        """What `build` makes of a saved record of this version or an earlier one."""
        place = locate(path)
        file = place.local
        try:
            record = json.loads(file.read_bytes(), **decoding)
            version = record["format_version"]
            if record.get("format", self.name) != self.name:
                raise ValueError(f"its format is {record['format']!r}, not {self.name!r}")
            if version in range(1, self.version + 1):
                return build(record)
        except OSError as error:
            raise FairframeError(f"Cannot read {path}: {error.strerror or error}.") from error
        except _DAMAGED as error:
            why = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise FairframeError(
                f"{path} is not a whole {self.noun} ({why}). Name a file that to_json wrote."
            ) from error
        raise FairframeError(
            f"{path} has format version {version!r}, and this fairframe reads up to "
            f"version {self.version}. Upgrade fairframe."
        )


def saved(text: str, path: Saving) -> str:
    """`text`, which is also written to `path` if there is one."""
    if path is not None:
        with replacing(path) as draft:
            draft.write_text(text, encoding="utf-8")
    return text


def stored_frame(rows: Any) -> pl.DataFrame:
    """A table from JSON. A column of nulls alone has lost its dtype, and is a flag or a rate."""
    frame = pl.DataFrame(rows, infer_schema_length=None, strict=False)
    flags = ("is_flagged", "strata_differ")
    empty = [name for name, dtype in frame.schema.items() if dtype == pl.Null]
    return frame.cast({name: pl.Boolean if name in flags else pl.Float64 for name in empty})


def _plain(value: Any) -> Any:
    if isinstance(value, pl.DataFrame):
        return value.to_dicts()
    return value.tolist() if hasattr(value, "tolist") else str(value)

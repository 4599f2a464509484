"""The `key` option: values for new rows that no other row has."""

import re
from dataclasses import dataclass

import polars as pl

from fairframe._errors import FairframeError
from fairframe._groups.spec import Spec
from fairframe._tables.base import AnyTable

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_UUID_PREFIX = "00000000-0000-4000-8000-"
_MOST_DIGITS = 18


@dataclass(frozen=True)
class FreshKeys:
    """They count on from the table's highest: after 41 comes 42, and after L-0041, L-0042."""

    name: str
    dtype: pl.DataType
    first: int
    prefix: str = ""
    width: int = 0

    @classmethod
    def of(cls, table: AnyTable, name: str, sample: pl.Series) -> "FreshKeys":
        dtype, column, prefix, width = table.schema[name], table.column(name), "", 0
        if not dtype.is_numeric():
            prefix, width = _pattern(sample)
            text = column.bin.encode("hex") if dtype == pl.Binary else column.cast(pl.String)
            # Only a key of this very form could clash.
            pattern = f"^{pl.escape_regex(prefix)}([0-9]{{1,{_MOST_DIGITS}}})$"
            column = text.str.extract(pattern).cast(pl.Int64)
        elif dtype.is_float():
            column = pl.when(column.is_finite()).then(column)
        found = table.tally(
            [column.alias("key")], lambda keys: keys.select(key_highest=pl.max("key")).collect()
        )
        return cls(name, dtype, int(found.item() or 0) + 1, prefix, width)

    def given(self, rows: pl.DataFrame, n_before: int) -> pl.DataFrame:
        """Some new rows with their keys, when `n_before` other new rows come first."""
        first = self.first + n_before
        offsets = pl.int_range(rows.height, eager=True).cast(pl.Int128)
        numbers = offsets + pl.Series([first], dtype=pl.Int128)
        if self.dtype.is_numeric():
            keys = numbers.cast(self.dtype, strict=False)
            if not keys.cast(pl.Int128, strict=False).equals(numbers):
                raise FairframeError(
                    f"key={self.name!r} is {self.dtype}, which cannot count on from {first - 1:,}. "
                    "Cast it to a wider type, or to text."
                )
        else:
            keys = self.prefix + numbers.cast(pl.String).str.zfill(self.width)
            keys = keys.str.decode("hex") if self.dtype == pl.Binary else keys.cast(self.dtype)
        return pl.DataFrame({c.name: keys if c.name == self.name else c for c in rows})


def require_key(table: AnyTable, spec: Spec) -> None:
    if (name := spec.roles.key) is None:
        return
    if name in (*spec.names, *spec.roles.carry, spec.roles.weight):
        raise FairframeError(f"{name!r} is used by another option, so it cannot be the key.")
    dtype = table.schema[name]
    if not (dtype.is_numeric() or dtype in (pl.String, pl.Categorical, pl.Binary)):
        raise FairframeError(f"key={name!r} holds {dtype}. A key must be numbers, text or bytes.")


def _pattern(sample: pl.Series) -> tuple[str, int]:
    """What comes before the number in a key, and how many digits that number has."""
    keys = sample.drop_nulls().head(100).to_list()
    if sample.dtype == pl.Binary:  # In hexadecimal, and as long as the others.
        return "00" * (max([8, *map(len, keys)]) - 8), 16
    if keys and all(map(_UUID.fullmatch, keys)):
        return _UUID_PREFIX, 12
    prefixes = {key.rstrip("0123456789") for key in keys}
    widths = [len(key) - len(key.rstrip("0123456789")) for key in keys]
    if len(prefixes) == 1 and 0 < min(widths) <= max(widths) < _MOST_DIGITS:
        return prefixes.pop(), min(widths)
    return "synthetic-", 0

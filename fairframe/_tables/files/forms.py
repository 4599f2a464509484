"""The ways that a column of text can spell numbers, dates and Booleans.

A form watches every value of a column go by and counts those that do not fit it. The form that
fits then reads the column, and spells new values as the file does.
"""

import re
from collections.abc import Iterator

import polars as pl

from fairframe._tables.files.reading import Reading

_UNITS = ("", "$", "€", "£", "%")
_SPACES = " \u00a0\u202f"
# Digits that would not survive as a number: a leading zero, a phone number, over 64 bits.
_CODE = r"^(?:0[0-9]+|\+[0-9]{7,}|[0-9]{20,}|9[2-9][0-9]{17})$"
_DAY_FORMATS = {
    **dict.fromkeys(["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y"]),
    **dict.fromkeys(["%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d%b%Y", "%b %d, %Y", "%B %d, %Y"]),
    **dict.fromkeys(["%d/%m/%Y", "%d-%m-%Y"], "day first"),
    **dict.fromkeys(["%m/%d/%Y", "%m-%d-%Y"], "month first"),
    **dict.fromkeys(["%d/%m/%y", "%m/%d/%y", "%d-%b-%y"]),
}
_FIELDS = {
    "Y": r"\d{4}",
    "y": r"\d\d",
    "m": r"\d\d?",
    "d": r"\d\d?",
    "b": "[A-Za-z]{3}",
    "B": "[A-Za-z]+",
    "f": ".*",
}
_CLOCKS = (
    *(gap + clock for gap in " T" for clock in ("%H:%M:%S%.f", "%H:%M", "%H:%M:%S%.f%#z")),
    *(" %I:%M:%S %p", " %I:%M %p"),
)


class Form:
    """One way to spell a column's values."""

    noun: str
    pattern: str
    # Where two forms can fit the same text, what tells them apart, and the option that says so.
    convention: str | None = None
    option = ""
    most_misfits = 0.5  # Up to this share, misfits are slips in the file. Past it, this is text.

    def __init__(self) -> None:
        self.is_ruled_out = False
        self.n_misfits = 0
        self.misfit: tuple[int, str] | None = None  # The first one's row and text.
        self.example: str | None = None  # A value that another convention would read otherwise.

    @property
    def dtype(self) -> pl.DataType:
        raise NotImplementedError

    def watch(self, values: pl.Series) -> pl.Series:
        """Learn from some distinct values, and return those that do not fit."""
        return values.filter(self.read(values).is_null())

    def read(self, text: pl.Series) -> pl.Series:
        """The values. What does not fit is null."""
        raise NotImplementedError

    def spell(self, value: pl.Expr) -> pl.Expr:
        return value.cast(pl.String)


class Boolean(Form):
    noun = "true and false"
    pattern = "(?i)^(true|false)$"
    dtype = pl.Boolean()

    def watch(self, values: pl.Series) -> pl.Series:
        self.example = self.example or values[0]
        return super().watch(values)

    def read(self, text: pl.Series) -> pl.Series:
        words = {"true": True, "false": False}
        return text.str.to_lowercase().replace_strict(words, default=None, return_dtype=self.dtype)

    def spell(self, value: pl.Expr) -> pl.Expr:
        word, seen = value.cast(pl.String), self.example or ""
        if seen.islower():
            return word
        return word.str.to_uppercase() if seen.isupper() else word.str.to_titlecase()


class Number(Form):
    """Digits with one decimal mark, perhaps grouped in thousands, perhaps with a unit."""

    noun = "numbers"

    def __init__(self, mark: str, unit: str) -> None:
        super().__init__()
        self.convention, self.option, self._unit = mark, f"decimal={mark!r}", unit
        gaps = _SPACES + "'" + ("," if mark == "." else ".")
        self._noise = gaps + unit
        whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{gaps}][0-9]{{3}})+)"
        digits = f"(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][+-]?[0-9]{{1,3}})?"
        marked = f"[{unit}][{_SPACES}]?-?{digits}|{digits}[{_SPACES}]?[{unit}]"
        self.pattern = f"^[+-]?(?:{marked if unit else digits + '|(?i:inf|infinity)'})$"
        self._is_whole, self._is_plain, self._unit_leads = True, True, False
        self._is_varied = False
        self._words: set[str] = set()

    @property
    def most_misfits(self) -> float:  # type: ignore[override]
        """Numbers among many words are codes (250, V57), and a few are ranks (1, 2, 3+)."""
        return 0.5 if self._is_varied and len(self._words) <= 3 else 0.01

    @property
    def dtype(self) -> pl.DataType:
        return pl.Int64() if self._is_whole else pl.Float64()

    def watch(self, values: pl.Series) -> pl.Series:
        fits = values.str.contains(self.pattern)
        numbers = values.filter(fits)
        self._unit_leads |= bool(self._unit and numbers.str.starts_with(self._unit).any())
        self._is_plain = self._is_plain and not numbers.str.contains(f"[{self._noise},]").any()
        self._is_whole = self._is_whole and not self.read(numbers).has_nulls()
        if self.example is None:
            self.example = next(iter(numbers.filter(numbers.str.contains("[.,]"))), None)
        misfits = values.filter(~fits)
        self._is_varied |= len(numbers) > 20
        self._words.update(misfits.filter(~misfits.str.contains(r"^-?\d+[.,]\d+$")).head(4))
        self.is_ruled_out |= numbers.str.contains(_CODE).any()
        return misfits

    def read(self, text: pl.Series) -> pl.Series:
        if not self._is_plain:
            text = text.str.replace_all(f"[{self._noise}]", "").str.replace(",", ".", literal=True)
        return text.cast(self.dtype, strict=False)

    def spell(self, value: pl.Expr) -> pl.Expr:
        digits = value.cast(pl.String).str.replace(".", self.convention or ".", literal=True)
        return self._unit + digits if self._unit_leads else digits + self._unit


class Moment(Form):
    """A day in one format, with or without a time of day."""

    noun = "dates"

    def __init__(self, day: str, convention: str | None = None, is_given: bool = False) -> None:
        super().__init__()
        self.convention, self.option, self._day = convention, f"date_format={day!r}", day
        self.is_given = is_given
        self.lacks_century = "%y" in day and not is_given
        shape = re.sub(
            r"%[\\.:#\d-]*(.)", lambda field: _FIELDS.get(field[1], ".+"), re.escape(day)
        )
        # The parser is lax, and would take 1/2/24 for the year 24. So the shape is checked first.
        self.pattern = rf"^{shape}(?:[ T]\d\d?:\d\d.*)?$"
        self._has_time = bool(re.search("%[HIRTs]", day))
        self._clocks = ("",) if self._has_time else ("", *_CLOCKS)
        self._formats: list[str] = []  # Those that the column uses, as they were met.
        self._in_nanoseconds = False

    @property
    def dtype(self) -> pl.DataType:
        if not self._has_time and self._formats == [self._day]:
            return pl.Date()
        is_zoned = any(used.endswith("z") for used in self._formats)
        return pl.Datetime("ns" if self._in_nanoseconds else "us", "UTC" if is_zoned else None)

    def watch(self, values: pl.Series) -> pl.Series:
        fits = values.str.contains(self.pattern)
        left = values.filter(fits)
        self._in_nanoseconds |= left.str.contains(r":\d\d\.\d{6}0*[1-9]").any()
        for layout in dict.fromkeys([*self._formats, *(self._day + c for c in self._clocks)]):
            if left.is_empty():
                break
            moments = left.str.to_datetime(layout, strict=False, cache=False)
            if moments.count() and layout not in self._formats:
                self._formats.append(layout)
            if self.example is None:
                uneven = left.filter(moments.dt.day() != moments.dt.month())
                self.example = next(iter(uneven), None)
            left = left.filter(moments.is_null())
        return values.filter(~fits).append(left)

    def read(self, text: pl.Series) -> pl.Series:
        unit = "ns" if self._in_nanoseconds else "us"
        moments = [
            pl.first().str.to_datetime(layout, time_unit=unit, strict=False).cast(self.dtype)  # type: ignore[arg-type]
            for layout in self._formats
        ]
        return text.to_frame().select(pl.coalesce(moments)).to_series()

    def spell(self, value: pl.Expr) -> pl.Expr:
        return value.dt.to_string(max(self._formats, key=len).replace("%#z", "%:z"))


class TimeOfDay(Form):
    noun = "times"
    pattern = r"^\d\d:\d\d:\d\d(?:\.\d+)?$"
    dtype = pl.Time()

    def read(self, text: pl.Series) -> pl.Series:
        return text.str.to_time("%H:%M:%S%.f", strict=False)

    def spell(self, value: pl.Expr) -> pl.Expr:
        return value.dt.to_string("%H:%M:%S%.f")


def every_form(reading: Reading) -> Iterator[Form]:
    """A fresh one of each. Where several fit and none is in doubt, the first is taken."""
    if reading.date_format:
        yield Moment(reading.date_format, is_given=True)
    yield from (Number(mark, unit) for unit in _UNITS for mark in ".,")
    yield from (Moment(day, convention) for day, convention in _DAY_FORMATS.items())
    yield from (Boolean(), TimeOfDay())

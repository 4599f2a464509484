"""The ways that text can spell numbers, dates and Booleans: to read a column, and to add to it."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cache, partial
from itertools import product

import polars as pl

from fairframe._errors import FairframeError
from fairframe._tables.files.reading import Reading

# What would not survive: a plus, a leading zero or a code such as 12E4; a leap second.
CODE, LEAP = r"^(\+|[^\d.,]*[0\uff10]\d|(\d\d+e|\d+E)\d+$)", r":\d\d:60|\.\d{9}0*[1-9]"
_SPACE = "[ \u00a0\u202f]"
_WIDE = {chr(ord(plain) + 0xFEE0): plain for plain in "0123456789."}  # As East Asia types them.
_BOOLEAN, _TIME = "(?i)^(true|false)$", r"^\d\d:\d\d:\d\d(\.\d+)?$"
_TWINS = {"%d/%m/%Y": "%m/%d/%Y", "%d-%m-%Y": "%m-%d-%Y", "%d/%m/%y": "%m/%d/%y"}
_TWINS |= {twin: day for day, twin in _TWINS.items()}
_DAYS = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", *_TWINS, "%d-%b-%y", "%d-%b-%Y")
_DAYS += ("%d %b %Y", "%d %B %Y", "%d%b%Y", "%b %d, %Y", "%B %d, %Y")
_CLOCKS = [gap + clock for gap in " T" for clock in ("%H:%M:%S%.f", "%H:%M", "%H:%M:%S%.f%#z")]
_CLOCKS += [" %I:%M:%S %p", " %I:%M %p"]
_FIELDS = {"Y": r"\d{4}", "y": r"\d\d", "m": r"\d\d?", "d": r"\d\d?", "b": "[A-Za-z]{3}", "f": ".*"}
_MOST_KNOWN = 5_000  # The texts of a column that new values take their spelling from.


@dataclass(frozen=True)
class Form:
    noun: str
    pattern: str
    dtype: pl.DataType
    parse: Callable[[pl.Expr], pl.Expr]
    style: str = ""  # The decimal mark or the date format.
    option: str = ""  # What picks this form over its twin, which can fit the same text.
    twin: Callable[[pl.Series], "Form"] | None = None
    lossy: str = LEAP
    lost: str | None = None  # A value with more digits than the dtype holds.
    is_given: bool = False  # Whether the user asked for it.

    def read(self, text: pl.Expr) -> pl.Expr:
        """What does not fit is null."""
        return pl.when(text.str.contains(self.pattern)).then(self.parse(text))

    def values(self, text: pl.Series) -> pl.Series:
        return text.to_frame().select(self.read(pl.first())).to_series()

    def misfits(self, text: pl.Series) -> pl.Series:
        return text.filter(self.values(text).is_null())

    def prints(self, text: pl.Series) -> bool:
        """Whether the texts are just what Polars prints for their values."""
        return self.values(text).cast(pl.String).equals(text)

    def witnesses(self, text: pl.Series) -> pl.Series:
        """The texts that could overturn the form, or a few of each kind where many are alike."""
        # One that is just what its value prints as can lose nothing. NaN is a missing value.
        printed = text.to_frame().select(self.parse(pl.first()).cast(pl.String)).to_series()
        odd = text.filter(printed.ne_missing(text) | (text == "NaN"))
        fits = self.values(odd).is_not_null()
        lossy = odd.filter(odd.str.contains(rf"{self.lossy}|[eE].?\d{{3}}"))
        size = text.str.len_bytes()
        few = [
            kind.head(100) for kind in (odd.filter(fits), lossy, text.filter(size == size.max()))
        ]
        return pl.concat([odd.filter(~fits), *few, text.gather_every(97)])


def number(mark: str, unit: str, seen: pl.Series) -> Form:
    """Digits with one decimal mark, perhaps grouped in thousands, perhaps with a unit."""
    other, pattern = ".,".strip(mark), _number_pattern(mark, unit)
    seen = seen.filter(seen.str.contains(pattern))
    is_plain = not seen.str.contains(f"[^0-9a-zA-Z{mark.strip(',')}+-]").any()

    def plain(text: pl.Expr) -> pl.Expr:
        marks = {**_WIDE, **dict.fromkeys(_SPACE + "'" + other + unit, ""), mark: "."}
        return text if is_plain else text.str.replace_many(marks)

    bare = seen.to_frame().select(plain(pl.first())).to_series()
    is_whole = not (bare.cast(pl.Int64, strict=False).has_nulls() or (bare == "-0").any())
    dtype = pl.Int64() if is_whole else pl.Float64()
    long = bare.filter((bare.str.len_bytes() > 15) | bare.str.contains(r"[eE]\D?\d{3}"))
    longest = long.gather(long.str.len_bytes().arg_sort(descending=True).head(200))
    lost = None if is_whole else next(filter(_is_too_long, longest), None)

    def parse(text: pl.Expr) -> pl.Expr:
        return plain(text).cast(dtype, strict=False)

    twin = partial(number, other, unit)
    return Form("numbers", pattern, dtype, parse, mark, f"decimal={mark!r}", twin, CODE, lost)


@cache
def _number_pattern(mark: str, unit: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}(({_SPACE}|['{'.,'.strip(mark)}])\d{{3}})+)"
    digits = rf"({whole}([{mark}\uff0e]\d*)?|[{mark}]\d+)([eE][+-]?\d{{1,3}})?"
    marked = f"[{unit}]{_SPACE}?-?{digits}|{digits}{_SPACE}?[{unit}]"
    pattern = f"^[+-]?({marked if unit else digits + '|(?i:inf|infinity)'})$"
    return pattern.replace(r"\d", "[0-9\uff10-\uff19]")


def _is_too_long(digits: str) -> bool:
    exact, value = Decimal(digits), float(digits)
    places = len("".join(map(str, exact.as_tuple().digits)).rstrip("0"))
    return exact not in (Decimal(repr(value)), Decimal(f"{value:.{max(places - 1, 0)}e}"))


def moment(day: str, seen: pl.Series) -> Form:
    """A day in one format, with or without a time of day."""
    pattern, has_time = _moment_pattern(day), bool(re.search("%[HIRTs]", day))
    left = seen = seen.filter(seen.str.contains(pattern))
    used: list[str] = []
    is_fine, is_far = seen.str.contains(r":\d\d\.\d{6}0*[1-9]").any(), False
    for layout in [day, *(day + clock for clock in _CLOCKS if not has_time)]:
        if len(left) and (found := left.str.to_datetime(layout, strict=False)).count():
            is_far |= not found.dt.year().is_between(1700, 2199).all()
            left, used = left.filter(found.is_null()), [*used, layout]
    zones = {layout.endswith("z") for layout in used}
    clock = pl.Datetime("ns" if is_fine else "us", "UTC" if any(zones) else None)
    dtype = clock if has_time or used != [day] else pl.Date()
    lost = seen[0] if len(zones) > 1 or (is_fine and is_far) else None  # No dtype holds them all.
    if is_fine and not is_far:  # So that a far year further down is noticed.
        pattern = pattern.replace(r"\d{4}", r"(1[7-9]|2[01])\d\d")

    def parse(text: pl.Expr) -> pl.Expr:
        return pl.coalesce(text.str.strptime(dtype, f, strict=False) for f in used or [day])

    twin = partial(moment, _TWINS[day]) if day in _TWINS else None
    style = max(used, key=len, default=day)
    return Form("dates", pattern, dtype, parse, style, f"date_format={day!r}", twin, lost=lost)


@cache
def _moment_pattern(day: str) -> str:
    """The parser is lax, and would take 1/2/24 for the year 24. So the shape is checked first."""
    shape = re.sub(r"%[\\.:#\d-]*(.)", lambda field: _FIELDS.get(field[1], ".+"), re.escape(day))
    return rf"^{shape}(?:[ T]\d\d?:\d\d.*)?$"


def given_moment(days: Sequence[str], seen: pl.Series) -> Form:
    """Days in the formats that the user gave, which may be mixed in one column."""
    forms = [moment(day, seen) for day in days]
    forms = [form for form in forms if form.values(seen).count()] or forms[:1]
    dtype = common_dtype([form.dtype for form in forms])
    if len(forms) == 1 or dtype is None:
        return replace(forms[0], is_given=True)
    readings = [form.read(pl.first()).cast(dtype) for form in forms]
    for text in seen.to_frame().filter(pl.min_horizontal(readings) != pl.max_horizontal(readings)):
        if len(text):
            raise FairframeError(f"date_format= reads {text[0]!r} in two ways. Leave one out.")

    def parse(text: pl.Expr) -> pl.Expr:
        return pl.coalesce(form.read(text).cast(dtype) for form in forms)

    pattern = "|".join(form.pattern for form in forms)
    return replace(forms[0], pattern=pattern, dtype=dtype, parse=parse, twin=None, is_given=True)


def boolean(_seen: pl.Series) -> Form:
    return Form("true and false", _BOOLEAN, pl.Boolean(), lambda text: text.str.len_bytes() == 4)


def time_of_day(_seen: pl.Series) -> Form:
    return Form("times", _TIME, pl.Time(), lambda text: text.str.to_time("%T%.f", strict=False))


def best_form(
    seen: pl.Series, reading: Reading, typed: Collection[pl.DataType]
) -> tuple[Form | None, pl.Series]:
    """The first form that fits the most values, and those that it does not."""
    units = ("", "$", "€", "£") if typed else ("", "$", "€", "£", "%")  # A sheet's 12% is 0.12.
    numbers = product(units, ",." if reading.decimal == "," else ".,")
    fits: list[tuple[str, Callable[[pl.Series], Form]]] = []
    if given := reading.date_format:
        fits.append(("|".join(map(_moment_pattern, given)), partial(given_moment, given)))
    fits += [(_number_pattern(mark, unit), partial(number, mark, unit)) for unit, mark in numbers]
    fits += [(_moment_pattern(day), partial(moment, day)) for day in _DAYS]
    fits += [(_BOOLEAN, boolean), (_TIME, time_of_day)]
    best, misfits, first = None, seen, seen.head(20).to_list()
    for fit in (fit for pattern, fit in fits if any(map(re.compile(pattern).search, first))):
        if len(misfits) and len(left := (form := fit(seen)).misfits(seen)) < len(misfits):
            best, misfits = form, left
    return best, misfits


def common_dtype(dtypes: list[pl.DataType]) -> pl.DataType | None:
    """The one that holds values of all these dtypes, if they are of one kind."""
    if len(set(dtypes)) == 1:
        return dtypes[0]
    zones = {getattr(dtype, "time_zone", None) for dtype in dtypes}
    kinds = {{pl.Int64: pl.Float64, pl.Date: pl.Datetime}.get(type(t), type(t)) for t in dtypes}
    frames = (pl.Schema({"": dtype}).to_frame() for dtype in dtypes)
    is_one_kind = len(kinds) == len(zones) == 1
    return pl.concat(frames, how="vertical_relaxed").dtypes[0] if is_one_kind else None


def speller(form: Form | None, seen: pl.Series, dtype: pl.DataType) -> pl.Expr:
    """Spells the first column of a frame as `seen` is. A value that is in it keeps its text."""
    value, fresh = pl.first(), pl.first().cast(pl.String)
    if form is None or (dtype == form.dtype and form.prints(seen)):
        return fresh
    seen = seen.head(_MOST_KNOWN)
    if form.dtype.is_numeric():
        fresh = _spell_number(value, form, seen)
    elif form.dtype.is_temporal():
        fresh = value.dt.to_string(_date_format(form, seen))
    known = pl.DataFrame({"value": form.values(seen).cast(dtype), "text": seen})
    values, texts = known.unique("value", keep="first")
    return value.replace_strict(values, texts, default=fresh, return_dtype=pl.String)


def _spell_number(value: pl.Expr, form: Form, seen: pl.Series) -> pl.Expr:
    """With the column's unit, thousands, decimal mark and least number of decimals."""
    mark, plain = form.style, value.abs().cast(pl.String)
    fewest = min(seen.str.extract(rf"[{mark}](\d*)").str.len_bytes().fill_null(0))
    whole, decimals = (plain.str.splitn(".", 2).struct[at] for at in (0, 1))
    decimals = decimals.fill_null("").str.strip_chars_end("0").str.pad_end(fewest, "0")
    if gap := seen.str.extract(rf"\d([^\deE{mark}-])\d{{3}}").drop_nulls().first():
        whole = whole.str.reverse().str.replace_all(r"(\d{3})\B", "${1}" + str(gap)).str.reverse()
    digits = (whole + mark + decimals).str.strip_suffix(mark)
    # Polars gives these an exponent, or calls them inf.
    is_extreme = (value != 0) & ~value.abs().is_between(1e-4, 1e15)
    digits = pl.when(is_extreme).then(plain.str.replace(".", mark, literal=True)).otherwise(digits)
    before, *_, after = re.split(r"[\d.,].*\d[.,]?|\d[.,]?|(?i:inf\w*)", seen[0].replace("-", ""))
    return pl.when(value < 0).then(pl.lit("-" + before)).otherwise(pl.lit(before)) + digits + after


def _date_format(form: Form, seen: pl.Series) -> str:
    style = form.style.replace("%#z", "%:z") or "%T%.f"
    if seen.str.contains(r"(^|/)\d/").any():  # As in 1/2/2024.
        return style.replace("%d", "%-d").replace("%m", "%-m")
    return style.replace("%:z", "Z") if seen[0].endswith("Z") else style

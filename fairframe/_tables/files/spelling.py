"""New values as text, spelled as the column's own are."""

import re

import polars as pl

from fairframe._tables.files.column import TextColumn
from fairframe._tables.files.forms import Form

_MOST_KNOWN = 5_000


def speller(column: TextColumn) -> pl.Expr:
    """Spells the first column of a frame. A value that the file has keeps the file's text."""
    value, form = pl.first(), column.form
    if form is None or (column.dtype == form.dtype and column.is_printed()):
        return value.cast(pl.String)
    seen = column.seen.head(_MOST_KNOWN)
    if form.dtype.is_numeric():
        fresh = _number(value, form, seen)
    elif form.dtype == pl.Boolean:
        fresh = _boolean(value, seen[0])
    else:
        fresh = value.dt.to_string(_date_format(form, seen))
    known = pl.DataFrame({"value": form.values(seen).cast(column.dtype), "text": seen})
    known = known.unique("value", keep="first")
    return value.replace_strict(
        known["value"], known["text"], default=fresh, return_dtype=pl.String
    )


def _number(value: pl.Expr, form: Form, seen: pl.Series) -> pl.Expr:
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


def _boolean(value: pl.Expr, example: str) -> pl.Expr:
    word = value.cast(pl.String)
    if example.islower():
        return word
    return word.str.to_uppercase() if example.isupper() else word.str.to_titlecase()


def _date_format(form: Form, seen: pl.Series) -> str:
    style = form.style.replace("%#z", "%:z") or "%T%.f"
    if seen.str.contains(r"(^|/)\d/").any():  # As in 1/2/2024.
        return style.replace("%d", "%-d").replace("%m", "%-m")
    return style.replace("%:z", "Z") if seen[0].endswith("Z") else style

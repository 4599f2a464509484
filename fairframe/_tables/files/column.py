"""A column of text, once it is known how to read it."""

from dataclasses import dataclass, field

import polars as pl

from fairframe._tables.files import formulas
from fairframe._tables.files.forms import Form
from fairframe._tables.files.reading import TYPED


@dataclass(eq=False)
class TextColumn:
    name: str
    text: str  # Its name in a batch of cells.
    seen: pl.Series  # Its distinct texts, or a part of very many.
    is_padded: bool
    dtype: pl.DataType = field(default_factory=pl.String)
    form: Form | None = None  # None for plain text, and where the format has typed every value.
    nulls: list[str] = field(default_factory=list)  # The texts that mean a missing value.
    has_typed: bool = False  # Whether the format has typed some of its values.
    is_disarmed: bool = False  # Whether each of its formulas has an apostrophe before it.
    doubt: str = ""  # Why it cannot be read without an option.
    note: str = ""  # What a user should hear about how it is read.

    def trimmed(self) -> pl.Expr:
        text = pl.col(self.text)
        return text.str.strip_chars() if self.is_padded else text

    def read(self, cells: pl.DataFrame) -> pl.Expr:
        """The column's values in a batch."""
        text = self.trimmed()
        if self.dtype == pl.String:
            value = formulas.restore(text) if self.is_disarmed else text
        else:
            value = self.form.parse(text) if self.form else pl.repeat(None, pl.len())
            value = value.cast(self.dtype)
            if (typed := TYPED + self.text) in cells:
                value = pl.col(typed).cast(self.dtype).fill_null(value)
        if self.nulls:
            value = pl.when(~text.is_in(self.nulls)).then(value)
        return value.alias(self.name)

    def is_printed(self) -> bool:
        """Whether its texts are just what Polars prints for their values."""
        return self.form is not None and self.form.printed(self.seen).equals(self.seen)

"""What the label means, and the subgroups into which it splits each group."""

import operator
import re
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from fairframe._errors import FairframeError, listing, require
from fairframe._groups.keys import Key
from fairframe._options import as_tuple
from fairframe._tables.base import AnyTable

# How `_fair_outcome` spells 1, true and yes, and their opposites.
YES, NO = "1.0", "0.0"
_MOST_LABELS = 10_000
_MOST_CLASSES = 20  # With more, few groups hold them all. Such a number is a measurement.
_COMPARISONS = {">=": operator.ge, ">": operator.gt, "<=": operator.le, "<": operator.lt}
_CUT_OFF = re.compile(r"\s*([<>]=?)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*")

# A census numbers its subgroups group by group, and within each by class. Null without a label.
SUBGROUP = pl.col("subgroup")


def is_favorable(subgroup: Any) -> Any:
    """Where some label is favorable, a group has its unfavorable rows and then the rest."""
    return subgroup % 2 == 1


def cut_off(favorable: tuple[Any, ...] | None) -> tuple[str, float] | None:
    """The sign and the number of a `favorable` that is written as a cut-off.

    >>> cut_off([">= 70"]), cut_off([">50K"])
    (('>=', 70.0), None)
    """
    found = favorable and len(favorable) == 1 and _CUT_OFF.fullmatch(str(favorable[0]))
    return (found[1], float(found[2])) if found else None


@dataclass(frozen=True)
class Outcome:
    """Classes, of which some may be favorable, or a number with a cut-off or with bands."""

    label: Key
    favorable: tuple[Any, ...] | None = None  # None stands for 1, true or yes.
    any_label: bool = False  # Whether the job can do without a favorable class.

    @classmethod
    def of(cls, table: AnyTable, label: str, favorable: Any) -> "Outcome":
        wanted = None if favorable is None else as_tuple(favorable)
        require(wanted != (), "favorable", favorable, "one value or more")
        return cls(Key(str(label)), wanted).on(table)

    def is_by_class(self, cells: pl.DataFrame) -> bool:
        """Whether no class of a census's label is favorable, so that each stands for itself."""
        if not self.any_label or self.favorable is not None:
            return False
        return bool(self.label.edges) or not cells["outcome"].is_in([YES, NO]).all()

    def on(self, table: AnyTable) -> "Outcome":
        """The same outcome in another table, whose dtype may differ."""
        table.column(self.name, "label")
        return replace(self, label=self.label.on(table.schema[self.name]))

    @property
    def name(self) -> str:
        return self.label.name

    @property
    def cut(self) -> tuple[str, float] | None:
        """Only a number has one: in a label of text, `>30` is a class like any other."""
        return cut_off(self.favorable) if self.label.dtype.is_numeric() else None

    @property
    def wanted(self) -> list[str]:
        """The favorable values of `column`, as SQL takes them."""
        values = [YES] if self.cut else self.favorable or [YES]
        return [value.decode() if isinstance(value, bytes) else str(value) for value in values]

    def column(self, table: AnyTable) -> pl.Expr:
        """The encoded label or, with a cut-off, whether it passes."""
        label = self.label.encode(table.column(self.name))
        if self.cut:
            sign, limit = self.cut
            # A Float32 of 0.7 lies below a Float64 of 0.7, so the limit takes the label's width.
            width = pl.Float32 if self.label.dtype == pl.Float32 else pl.Float64
            label = _COMPARISONS[sign](label.cast(width), pl.lit(limit, width))
        return label.alias("label")

    def refuse_many(self, labels: pl.Series) -> None:
        if labels.n_unique() > _MOST_LABELS:
            way_out = f"Turn it into a yes/no column: at most {_MOST_LABELS:,} are taken."
            raise self._unfit(labels.drop_nulls().unique(maintain_order=True), way_out)

    def check(self, cells: pl.DataFrame) -> None:
        """Refuse a label that does not split a census's rows into the classes that a job needs."""
        name, outcomes = self.name, set(cells["outcome"].drop_nulls().unique())

        def values() -> pl.Series:
            labels = cells.drop_nulls("outcome").sort("label")
            return self.label.decode(labels.unique("outcome", maintain_order=True)["label"])

        if self.cut and len(outcomes) == 1:
            raise FairframeError(
                f"{'Every' if YES in outcomes else 'No'} value of {name!r} is "
                f"{listing(self.favorable or ())}. Choose a cut-off with rows on both sides."
            )
        if len(outcomes) < 2:
            held = f"one value, {listing(values())}" if outcomes else "only nulls"
            raise FairframeError(
                f"label={name!r} has {held}. It needs two or more: "
                "check the column, and any filter before this step."
            )
        has_classes = self.is_by_class(cells) and len(outcomes) <= _MOST_CLASSES
        if self.cut or (has_classes and 2 * len(outcomes) <= cells["_ff_n"].sum()):  # They repeat.
            return
        if self.favorable is None and outcomes != {YES, NO}:
            fewer = f", or merge them into {_MOST_CLASSES} or fewer" if self.any_label else ""
            raise self._unfit(values(), f"Say which is the good outcome, with favorable={fewer}.")
        wanted = zip(self.favorable or (), cells["wanted_outcomes"][0], strict=False)
        if unmatched := [value for value, outcome in wanted if outcome not in outcomes]:
            hint = " For a cut-off, cast it to numbers." if cut_off(self.favorable) else ""
            raise FairframeError(
                f"favorable={listing(unmatched)} is not a value of {name!r}. "
                f"Choose from {listing(values())}.{hint}"
            )
        if cells["favorable"].all():
            raise FairframeError(f"favorable lists every value of {name!r}. Leave one out.")

    def _unfit(self, values: pl.Series, way_out: str) -> FairframeError:
        """The error for a label with too many values. A measurement has its own way out."""
        if self.label.dtype.is_numeric() and len(values) > _MOST_CLASSES:
            median = values.cast(pl.Float64).quantile(0.5, "higher")
            middle = f"{float(f'{median:.2g}'):.12g}"
            bands = f", or bands, as in bins={{{self.name!r}: [{middle}]}}"
            way_out = (
                f"Give a cut-off, as in favorable='>={middle}'{bands if self.any_label else ''}, "
                "or measure the gaps in the number itself with ff.gaps."
            )
        said = f"label={self.name!r} has {len(values):,} values ({listing(values)})."
        return FairframeError(f"{said} {way_out}")

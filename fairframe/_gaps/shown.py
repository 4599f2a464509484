"""The figures that may be printed or saved. Every such form is made from these alone.

Only a table of groups has levels, such as means. Whatever overlaps it, and so could be subtracted
from it or from its like, is given as rounded gaps. The step goes by the most that one person adds
to the figure, so it is the coarser the fewer the people.
"""

import polars as pl

from fairframe._gaps.figures import LIMIT, Figures
from fairframe._gaps.question import ANNUAL, ERRORS, PAY, VARIABLE, Question
from fairframe._verdicts.breakdown import ALPHA

# Steps, in units of what one person adds. The coarse one swallows a person whole, and is for
# figures that may differ by one person. The fine one is wider than a tenth of them on either side.
_COARSE, _FINE = 2.0, 0.25
_FINEST_GAP = 0.001  # The law asks for one decimal of a percent.
_COARSEST_GAP = 0.2  # A part's gap that is rounded by more says nothing.
_MOST_DOMINANCE = 0.4  # With more of the variance than this, a spread tells one person's amount.
_CELLS_FOR_A_MEDIAN = 4  # Its interval ends at people's own amounts, with a cell's worth beyond.
# What a withheld row keeps: who is counted, and nothing of what they get.
_COUNTS = (
    "^(group|name|column|part|n|n_missing|n_people|is_(small|unknown|reference|withheld)|_ff_.*)$"
)
_GAPS = "^(.*_gap|mean_difference|smd|p_|is_wide|is_significant).*$"
_SPREADS = "^(.*_low|.*_high|p_.*|log_error)$"
_HIDDEN, _IS_REFERENCE = pl.col("is_withheld"), pl.col("is_reference")
_PEOPLE = pl.col("_ff_fewest")
_IS_WIDE = pl.col("mean_gap").abs().round(12) >= LIMIT  # Whatever floating point made of it.
_IS_LOPSIDED = pl.col("_ff_dominance") > _MOST_DOMINANCE


class Shown(Figures):
    """`crossed` is the comparison by all the sensitive columns, if this one is by some of them."""

    def __init__(self, source: Figures, least: int, crossed: "Shown | None" = None) -> None:
        super().__init__(source.question, source.facts, source.values)
        self._source, self.least, self._crossed = source, least, crossed

    def _compare(self, question: Question) -> Figures:
        return Shown(self._source.by(question.breakdown.groups.names), self.least, crossed=self)

    def _make(self, name: str, of: str) -> pl.DataFrame | None:
        if name == "pay_report":
            sexes = self._source.table("quartiles")
            return self._pay_report(sexes["group"].to_list()) if self.question.variable else None
        if not (rows := self._source.table(name, of)).width:
            return None
        if name == "quartiles":  # The others' shares would tell which quarter a few people are in.
            return None if self.table().join(rows, "group")["is_withheld"].any() else rows
        if name == "errors":
            rows = self._errors()  # The root of a mean square is a spread.
            return _nulled(rows, "^rmse.*$", pl.col("bias_low").is_null() & (self.least > 1))
        rows = rows.with_columns(is_withheld=False, rounded_to=pl.lit(None, pl.Float64))
        if name in ("explained", "contributions"):
            return self._split(rows) if self.least > 1 else rows
        rows = rows.with_columns(is_wide=_IS_WIDE, is_significant=pl.col("p_adjusted") < ALPHA)
        return self._amounts(rows, name, of) if self.least > 1 else rows

    def _amounts(self, rows: pl.DataFrame, view: str, of: str) -> pl.DataFrame:
        rows = rows.with_columns(is_withheld=_PEOPLE.is_between(1, self.least - 1))
        rows = rows if view == "groups" else self._covered(rows, view)
        rows = _nulled(rows, _SPREADS, _IS_LOPSIDED)
        rows = _nulled(rows, "^median_(low|high)$", _CELLS_FOR_A_MEDIAN * self.least > _PEOPLE)
        rows = _nulled(rows, "^median_gap_.*$", _or_reference(pl.col("median_low").is_null()))
        rows = _nulled(rows, "^(mean_gap_|mean_difference_|p_).*$", _or_reference(_IS_LOPSIDED))
        rows = _nulled(rows, "^smd.*$", (_HIDDEN | _IS_LOPSIDED).any())  # Its scale is everyone's.
        rows = _nulled(rows, _GAPS, _or_reference(_HIDDEN))
        rows = _nulled(rows, pl.exclude(_COUNTS, "share"), _HIDDEN)
        if "share" in rows:  # It is a count, and tells of a person only where all are few.
            rows = _nulled(rows, "share", pl.lit(self.table()["is_withheld"]))
        if view != "groups":
            return self._parts(rows, is_fine=view == "strata" and not self._crossed)
        if of in (PAY, VARIABLE, *ERRORS):
            return _as_gaps(rows, _COARSE) if self._is_exposed(of) else rows
        if of == ANNUAL:
            return _as_gaps(rows, 0)
        # Total pay less basic pay would give a few bonuses away.
        few = self.table("variable").select(_or_reference(_HIDDEN)).to_series()
        return _as_gaps(rows, pl.when(few).then(_COARSE).otherwise(0))

    def _parts(self, rows: pl.DataFrame, is_fine: bool) -> pl.DataFrame:
        """Strata do not overlap. Periods do, and one can be set against a person in any other."""
        if not is_fine:
            top = (pl.col("_ff_top") * pl.col("n")).max().over("group") / pl.col("n").clip(1)
            rows = rows.with_columns(_ff_top=top)
        rows = _as_gaps(rows, _FINE if is_fine else _COARSE)
        is_blank = pl.col("mean_gap").is_not_null() & (pl.col("rounded_to") > _COARSEST_GAP)
        rows = rows.with_columns(_HIDDEN | is_blank.fill_null(False))
        return _nulled(rows, pl.exclude(_COUNTS), _HIDDEN)

    def _is_exposed(self, of: str) -> bool:
        """Whether these groups, less what is shown of the combinations, leave what is not."""
        if self._crossed is None:
            return False
        return self._crossed.table("groups", of).select((_HIDDEN | _IS_LOPSIDED).any()).item()

    def _covered(self, rows: pl.DataFrame, view: str) -> pl.DataFrame:
        """A group's total less its shown parts must leave nobody, or enough people.

        So where it would not, its gap in one more part is withheld: the smallest with no wide gap.
        That goes by the outcome for every kind of pay, or one kind would uncover another.
        """
        is_enough, is_told = self.least <= _PEOPLE, pl.col("is_told")
        has_gap = (is_enough & _IS_REFERENCE).any() & (is_enough.sum() > 1)
        by_part = self._source.table(view).group_by("_ff_part")
        parts = by_part.agg(_ff_wide=(_IS_WIDE & is_enough).any(), _ff_size=_PEOPLE.sum())
        rows = rows.with_row_index().with_columns(is_told=is_enough & has_gap.over("_ff_within"))
        rows = rows.join(parts, "_ff_part").sort(~is_told, "_ff_wide", "_ff_size", "index")
        # Where the same people may be in several parts, only the most in one surely differ.
        may_recur = self.table().filter(pl.col("n") > _PEOPLE).height > 0
        left = _PEOPLE.filter(~is_told)
        is_few = (left.max() if may_recur else left.sum()).is_between(1, self.least - 1)
        is_cover = is_few.over("group") & is_told & pl.col("group").is_first_distinct()
        rows = rows.with_columns(_HIDDEN | is_cover.fill_null(False))
        return rows.sort("index").drop("index", "is_told")

    def _split(self, rows: pl.DataFrame) -> pl.DataFrame:
        """A column's amount is a sum over its levels, and would tell of someone alone in one."""
        parts = self._source.table("explained")["group", "difference", "_ff_rarest"]
        is_thin = pl.col("_ff_rarest") < self.least * pl.max("_ff_rows_each")
        groups = self.table().join(parts, "group", "left")
        groups = groups.select(
            "group",
            is_withheld=_or_reference(_HIDDEN) | self._is_exposed(PAY),
            rounded_to=_step(pl.when(is_thin).then(_COARSE).otherwise(_FINE) * _top()),
            _ff_apart="difference",
            _ff_is_lopsided=_or_reference(_IS_LOPSIDED),
        )
        rows = rows.drop("is_withheld", "rounded_to").join(groups, "group", maintain_order="left")
        rows = _nulled(rows, _SPREADS, pl.col("_ff_is_lopsided"))
        rows = _rounded(rows, "direct|indirect|spurious|amount")
        if "share" in rows:
            rows = rows.with_columns(share=pl.col("amount") / pl.col("_ff_apart").replace(0, None))
        return _nulled(rows, pl.exclude(_COUNTS), _HIDDEN)


def _as_gaps(rows: pl.DataFrame, blur: float | pl.Expr) -> pl.DataFrame:
    """Rounded gaps alone. A difference stands in only where there is no gap: both give a level."""
    gap, has_gap = pl.col("mean_gap"), pl.col("mean_gap").is_not_null()
    in_units = pl.when(pl.col("mean_difference").is_not_null()).then(blur * _top())
    as_share = (in_units / _of_reference(pl.col("mean"))).clip(_FINEST_GAP)
    step = pl.when(~_IS_REFERENCE).then(_step(pl.when(has_gap).then(as_share).otherwise(in_units)))
    rows = rows.with_columns(rounded_to=step, _ff_limit=LIMIT * gap.sign())
    rows = _nulled(rows, "^mean_difference.*$", has_gap & ~_IS_REFERENCE)
    rows = _nulled(rows, "median_gap", ~has_gap)
    levels = "^((weighted_)?mean|median|(mean|median|median_gap)_(low|high)|smd.*|p_.*)$"
    rows = _rounded(_nulled(rows, levels, pl.lit(True)), "mean_gap|median_gap|mean_difference")
    is_lost = pl.col("is_wide") & (gap.abs() < LIMIT)  # Rounding never hides a wide gap.
    return rows.with_columns(mean_gap=pl.when(is_lost).then("_ff_limit").otherwise(gap))


def _step(least: pl.Expr) -> pl.Expr:
    """The first of 1, 2, 5, 10, 20 and so on, or of their tenths, that is at least so large."""
    power = 10 ** pl.when(least > 0).then(least).log10().floor()
    steps = [times * power for times in (1, 2, 5, 10)]
    return pl.coalesce(pl.when(step >= least).then(step) for step in steps).round_sig_figs(1)


def _rounded(rows: pl.DataFrame, names: str) -> pl.DataFrame:
    """The columns that match, to the step in `rounded_to`. Their intervals are rounded outward."""
    step = pl.col("rounded_to")
    for end, way in {"": pl.Expr.round, "_low": pl.Expr.floor, "_high": pl.Expr.ceil}.items():
        exact = pl.col(f"^({names}){end}$")
        rounded = (way((exact / step).round(9)) * step).round_sig_figs(12)
        rows = rows.with_columns(pl.when(step.is_not_null()).then(rounded).otherwise(exact))
    return rows


def _nulled(rows: pl.DataFrame, columns: str | pl.Expr, where: pl.Expr) -> pl.DataFrame:
    return rows.with_columns(pl.when(~where).then(columns))


def _of_reference(value: pl.Expr) -> pl.Expr:
    return value.filter(_IS_REFERENCE).first().over("_ff_within")


def _or_reference(holds: pl.Expr) -> pl.Expr:
    """Whether something holds for a row, or for the reference of its part."""
    return holds | _of_reference(holds).fill_null(False)


def _top() -> pl.Expr:
    """The most that one person adds to a row's mean, or to its reference's."""
    return pl.max_horizontal("_ff_top", _of_reference(pl.col("_ff_top")))

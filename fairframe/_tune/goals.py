"""A fairness goal, and the verdict of an audit on it."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import polars as pl

from fairframe._audit.api import Audit
from fairframe._errors import FairframeError, listing, require
from fairframe._options import MIN_CELL
from fairframe._output.words import ratio_text
from fairframe._tune import IMPACT_RATIO

LEAST_PEOPLE = 30  # A smaller group is held to a goal only where it misses by more than chance.
_Z_95 = 1.96  # Standard errors on each side of an audit's intervals.
# To be met, a goal must hold by so many standard errors. That leaves the closest group three
# chances in four, and the search aims further in.
SURE = 0.67


class Measure(NamedTuple):
    in_audit: str  # The name of its limit in `Audit.checks`.
    rates: tuple[str, ...]
    usual_limit: float  # Where it is not the goal, a small group counts if it surely misses this.


GOALS = {
    "impact_ratio": Measure("impact_ratio", ("selection_rate",), IMPACT_RATIO),
    "opportunity_gap": Measure("equal_opportunity_difference", ("tpr",), 0.1),
    "odds_gap": Measure("equalized_odds_difference", ("tpr", "fpr"), 0.1),
    "equal_opportunity_ratio": Measure("equal_opportunity_ratio", ("tpr",), IMPACT_RATIO),
}


@dataclass(frozen=True)
class Verdict:
    """What an audit's checks say of a goal."""

    value: float | None  # The worst among the groups that count, if two could be compared.
    low: float | None = None  # Its 95% interval.
    high: float | None = None
    by: str | None = None  # The columns of that comparison.
    holds: bool = False
    has_margin: bool = False  # Whether it holds by enough for groups of these sizes.
    is_precise: bool = False  # Whether every interval is narrow beside what the goal allows.
    is_one_sided: bool = False  # Whether it fails for treating nearly everyone the same.
    could_be_chance: bool = False  # Whether no group misses it beyond chance.
    excused: tuple[str, ...] = ()  # The groups that are too small to count.

    @property
    def is_sure(self) -> bool:
        return self.has_margin and self.is_precise


@dataclass(frozen=True)
class Goal:
    name: str
    limit: float
    select: float | None = None  # The top share that is accepted. None leaves that to the model.
    max_loss: float | None = None
    is_given: bool = True

    @classmethod
    def of(cls, **options: Any) -> "Goal":
        """From a public function's arguments."""
        given = {name: options[name] for name in GOALS if options.get(name) is not None}
        if len(given) > 1:
            raise FairframeError(
                f"{listing(given)} pull against each other when base rates differ. Give one goal."
            )
        name, limit = next(iter(given.items()), ("impact_ratio", IMPACT_RATIO))
        select, max_loss = options.get("select"), options.get("max_loss")
        require_select(select)
        is_limit = isinstance(limit, Real) and 0 < float(limit) < 1
        require(is_limit, name, limit, "above 0 and below 1")
        is_loss = max_loss is None or (isinstance(max_loss, Real) and 0 <= float(max_loss) < 1)
        require(is_loss, "max_loss", max_loss, "at least 0 and below 1, such as 0.01 for one point")
        shares = (None if share is None else float(share) for share in (select, max_loss))
        return cls(name, float(limit), next(shares), next(shares), bool(given))

    def __str__(self) -> str:
        return f"an {self.name} of at {'least' if self.is_ratio else 'most'} {self.limit:g}"

    @property
    def is_ratio(self) -> bool:
        return self.name.endswith("_ratio")

    @property
    def spends_all(self) -> bool:
        """Whether `max_loss` is spent in full, even past the limit."""
        return self.max_loss is not None and not self.is_given

    @property
    def cost(self) -> str:
        """The measure in which fairness is paid for."""
        return "accuracy" if self.select is None else "auc"

    @property
    def rates(self) -> tuple[str, ...]:
        return GOALS[self.name].rates

    @property
    def allowance(self) -> float:
        """The unfairness that the goal allows."""
        return self.unfairness(self.limit)

    def unfairness(self, value: float) -> float:
        """A value of the measure, on a scale where 0 is perfect."""
        return 1 - value if self.is_ratio else value

    def text(self, value: float) -> str:
        return ratio_text(value, self.limit) if self.is_ratio else f"{value:.3f}"

    def verdict(self, audit: Audit) -> Verdict:
        limits = {"impact_ratio": None, GOALS[self.name].in_audit: self.limit}
        checks = audit.checks(**limits, min_rows=LEAST_PEOPLE)  # type: ignore[arg-type]
        # A gap is given as a group's rate less the highest, so that lower is worse, as in a ratio.
        edge = self.limit if self.is_ratio else -self.limit
        value, low, high = pl.col("value"), pl.col("low"), pl.col("high")
        # The figure of a mere handful would tell their decisions, on a page that is passed on.
        is_beyond_chance = (high < edge) & (pl.col("n") >= MIN_CELL)
        counts = (pl.col("status") != "too few") | is_beyond_chance.fill_null(False)
        counted = checks.filter(counts).drop_nulls("value")
        if counted.drop_nulls("against").is_empty():
            return Verdict(None)
        worst = counted.sort("value").row(0, named=True)
        holds = worst["value"] >= edge and not checks["stops"].any()
        found = counted.select(
            has_margin=(value - (value - low) * SURE / _Z_95 >= edge).all() & holds,
            is_precise=(value - low <= self.allowance).all(),
            could_be_chance=(high >= edge).all(),
        ).row(0, named=True)
        groups = checks.filter(~counts)[:, : checks.columns.index("measure")].rows()
        excused = tuple(" / ".join(str(v) for v in group if v is not None) for group in groups)
        ends = worst["low"], worst["high"]
        if not self.is_ratio:
            ends = max(0, -ends[1]), -ends[0]
        return Verdict(abs(worst["value"]), *ends, worst["by"], holds, **found, excused=excused)


def require_select(select: float | None) -> None:
    is_share = select is None or (isinstance(select, Real) and 0 < select < 1)
    require(is_share, "select", select, "a share above 0 and below 1")

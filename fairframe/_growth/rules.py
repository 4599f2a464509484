"""The `rules` option, and the checks that hold new rows to rules and to ties."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NoReturn

import numpy as np
import polars as pl

from fairframe._columns.amounts import Flags
from fairframe._columns.ties import Limits, Tie, Values
from fairframe._errors import FairframeError, listing, suggestion, warn
from fairframe._growth.block import Block, Draft
from fairframe._tables.base import AnyTable

_MOST_DIRT = 0.06  # Of a subgroup's rows: a little more than a tie may have in the whole table.


@dataclass(frozen=True, eq=False)
class Rule(Tie):
    """As in SQL's CHECK, a row meets a rule unless it comes out false: null will do."""

    condition: pl.Expr
    text: str
    kind: ClassVar[str] = "rule"

    def __str__(self) -> str:
        return self.text

    def breaks(self, rows: Values) -> Flags:
        try:
            holds = rows.frame().select(self.condition).to_series()
        except pl.exceptions.PolarsError as error:
            raise FairframeError(f"The rule {self.text!r} cannot be run: {error}") from error
        if holds.dtype != pl.Boolean or len(holds) != rows.height:
            raise FairframeError(f"The rule {self.text!r} must give true or false for each row.")
        return ~holds.fill_null(True).to_numpy()

    def keeps(self, new: Values, donors: Values) -> Flags:
        return ~self.breaks(new)


def read_rules(rules: Any, schema: Mapping[str, pl.DataType]) -> tuple[Rule, ...]:
    """One rule or several, checked against a table's schema."""
    is_one = isinstance(rules, str | pl.Expr) or not isinstance(rules, Iterable)
    return tuple(_read(rule, schema) for rule in ([rules] if is_one else rules) if rule is not None)


def _read(given: Any, schema: Mapping[str, pl.DataType]) -> Rule:
    if not isinstance(given, str | pl.Expr):
        raise FairframeError(
            f"rules holds a {type(given).__name__}. Give Polars expressions, or SQL conditions "
            'such as "start <= finish".'
        )
    text = str(given)
    try:
        condition = pl.sql_expr(given) if isinstance(given, str) else given
    except pl.exceptions.PolarsError as error:
        raise FairframeError(f"The rule {text!r} is not an SQL condition: {error}") from error
    names = tuple(dict.fromkeys(condition.meta.root_names()))
    for name in names:
        if name not in schema:
            raise FairframeError(
                f"The rule {text!r} reads {name!r}, which is not a column of this table. "
                + suggestion(name, schema)
            )
    rule = Rule(names, condition, text)
    rule.breaks(Values(pl.Series(name, [None, None], dtype) for name, dtype in schema.items()))
    return rule


def broken(rules: Iterable[Tie], rows: Values) -> Flags:
    """The rows that break any of some rules."""
    return np.logical_or.reduce([np.zeros(rows.height, bool), *(r.breaks(rows) for r in rules)])


def refuse_unfit(groups: Collection[str] = ()) -> NoReturn:
    raise FairframeError(
        f"No real row meets every rule in a subgroup that has to grow{': ' * bool(groups)}"
        f"{listing(groups)}. A new row starts from one, so loosen the rules or leave out the group."
    )


def report_breaks(rules: tuple[Rule, ...], table: AnyTable, n_rows: int) -> list[int]:
    """Count the real rows that break each rule, and warn of those."""
    if not rules:
        return []
    names = [name for name, dtype in table.schema.items() if dtype != pl.Object]

    def count(rows: pl.LazyFrame) -> pl.DataFrame:
        named = rows.rename({f"read{at}": name for at, name in enumerate(names)})
        totals = ((~rule.condition).sum().cast(pl.Int64) for rule in rules)
        sums = named.select(total.alias(f"rule{at}") for at, total in enumerate(totals))
        return sums.collect(engine="streaming")

    reads = [table.column(name).alias(f"read{at}") for at, name in enumerate(names)]
    counts = list(table.tally(reads, count).row(0))
    for rule, n_broken in zip(rules, counts, strict=True):
        if n_broken:
            warn(
                f"The rule {rule.text!r} is broken by {n_broken:,} of the table's {n_rows:,} rows. "
                "They are kept as they are, and no new row grows from them."
            )
    return counts


def fit_rows(block: Block, ties: Sequence[Tie], rules: Sequence[Rule], seed: int) -> Block:
    """The block without the rows that break a rule, and without a few dirty rows.

    Where many of a subgroup's rows break a found tie, they are no dirt but its way, and they stay.
    """
    parts, is_fit = block.parts, ~broken(rules, block.values)
    if not parts.total(is_fit).all():
        refuse_unfit()
    for tie in ties:
        if (is_dirty := tie.breaks(block.values) & is_fit).any():
            n_dirty, n_fit = parts.total(is_dirty), parts.total(is_fit)
            is_few = n_dirty <= np.minimum(_MOST_DIRT * n_fit + 2, n_fit - 2)
            is_fit &= ~(is_dirty & is_few[parts.of_rows])
    if is_fit.all():
        return block
    kept, draws = np.flatnonzero(is_fit), block.draws
    if draws is not None:  # The others take over what those rows owed.
        owed = replace(parts, quotas=parts.total(draws * ~is_fit))
        heirs = owed.first(block.random(seed).spawn(1)[0].permutation(kept))
        draws = (draws + np.bincount(heirs, minlength=len(block)))[kept]
    return block.take(kept, replace(parts, sizes=parts.total(is_fit)), draws)


def check(draft: Draft, ties: Sequence[Tie], limits: Limits | None, rules: Sequence[Rule]) -> None:
    """Wherever a tie, a limit or a rule might not hold, its columns go back to the donor's."""
    # A rule with a selector reads columns that it does not name. Then the whole row goes back.
    every = [*ties, *rules, *(replace(rule, columns=tuple(draft.changed)) for rule in rules)]
    is_unchecked = draft.differs(draft.changed)
    while is_unchecked.any():  # Going back can break another tie. At worst the row ends as a copy.
        culprits = limits.culprits(draft.rows, np.flatnonzero(is_unchecked)) if limits else {}
        undone = [draft.go_back([name], is_outside) for name, is_outside in culprits.items()]
        for tie in every:
            if (draft.differs(tie.columns) & is_unchecked).any():
                undone.append(draft.go_back(tie.columns, ~tie.keeps(draft.rows, draft.donors)))
        is_unchecked = np.logical_or.reduce(undone, initial=False)
    for rule in rules:
        if rule.breaks(draft.rows).any():
            raise FairframeError(
                f"No new row can meet the rule {rule.text!r}. A rule must judge each row by "
                "itself, and identifiers or ignored columns are null in new rows."
            )

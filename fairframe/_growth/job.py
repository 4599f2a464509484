"""One rebalance, with its options checked, and the steps that come before any row is made."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, fields, replace
from functools import partial
from numbers import Real
from os import PathLike
from typing import Any

import numpy as np
import polars as pl

from fairframe import _options as default
from fairframe._columns.amounts import Counts, Floats
from fairframe._columns.roles import Roles
from fairframe._columns.sample import draw_sample
from fairframe._columns.ties import Ties
from fairframe._errors import FairframeError, listing, require, warn
from fairframe._groups.census import Census
from fairframe._groups.spec import Spec
from fairframe._groups.targets import Target, warn_of_groups_left_alone, warn_of_shifted_share
from fairframe._growth.block import Block
from fairframe._growth.cutting import Chunk, Cut, stream_blocks
from fairframe._growth.keys import FreshKeys, require_key
from fairframe._growth.methods import METHODS, Method, find_method
from fairframe._growth.picks import Replay
from fairframe._growth.rules import Rule, read_rules
from fairframe._growth.traits import Hvdm, Traits
from fairframe._options import FLAG, PROVENANCE, RELABELED, require_choice, require_count
from fairframe._tables.base import AnyTable
from fairframe._tables.table import Table


@dataclass(frozen=True)
class Job:
    spec: Spec
    method: Method = METHODS[default.METHOD]
    target: Target = Target(default.TARGET)
    seed: int = 0
    distance: str = default.DISTANCE
    max_growth: float = default.MAX_GROWTH
    block_rows: int | None = default.BLOCK_ROWS
    provenance: bool = False
    record: str | PathLike[str] | None = None
    progress: bool = False
    rules: tuple[Rule, ...] = ()
    # For tuned targets: what learns their replay on a table. `_tune.replaying` sets it.
    learn: Callable[[AnyTable, "Job", Census, Roles], Replay] | None = None
    learned: Replay | None = None  # Where the caller has the replay already, for this very table.

    def __post_init__(self) -> None:
        require_count("seed", self.seed)
        require_choice("distance", self.distance, default.DISTANCES)
        if self.block_rows is not None:
            require_count("block_rows", self.block_rows, least=2)
        is_factor = isinstance(self.max_growth, Real) and self.max_growth >= 0
        require(is_factor, "max_growth", self.max_growth, "0 or more")

    @classmethod
    def of(cls, table: AnyTable, spec: Spec, /, **options: Any) -> "Job":
        """From all of a public function's arguments. Those that are its own are passed over."""
        given = {f.name: options[f.name] for f in fields(cls) if f.name in options}
        given["method"] = find_method(options.get("method", default.METHOD), spec)
        given["target"] = Target.of(options.get("target", default.TARGET), spec.groups)
        given["rules"] = read_rules(options.get("rules", ()), table.schema)
        return cls(spec, **given)

    def on(self, table: AnyTable) -> "Job":
        """The job, once it is known to fit a table's schema. No row is read."""
        table.require_free(FLAG, "Rebalance the original rows instead, or drop that column first.")
        for name in self.added_columns:
            table.require_free(name)
        require_key(table, self.spec)
        self.method.check_target(self.target)
        return replace(self, spec=self.spec.on(table))

    @property
    def added_columns(self) -> dict[str, pl.Expr]:
        """The columns that the result gains, with what a real row holds in each."""
        flags = dict.fromkeys([FLAG, RELABELED] if self.method.relabels else [FLAG], pl.lit(False))
        if self.target.flags_turned_rows:
            flags = {RELABELED: pl.lit(False)} | flags
        return flags | dict.fromkeys(PROVENANCE if self.provenance else (), pl.lit(None, pl.Int64))

    def options(self) -> dict[str, Any]:
        """The options that made it, for the record."""
        own = ("seed", "distance", "provenance", "block_rows", "max_growth")
        chosen = {"method": self.method.name, "target": self.target.goal}
        rules = {"rules": [rule.text for rule in self.rules]}
        return self.spec.options() | chosen | rules | {name: getattr(self, name) for name in own}

    def count(self, table: AnyTable) -> Census:
        """The table's census, once its label is known to suit the options."""
        census = Census.take(table, self.spec)
        if self.method.needs_favorable:
            census.require_favorable(f"method={self.method.name!r}")
        if self.distance == "hvdm":
            census.require_favorable('distance="hvdm"')
        return census

    def plan(self, census: Census, replay: Replay | None = None) -> pl.DataFrame:
        plan = replay.plan(self.method.relabels) if replay else self.target.plan(census)
        if self.method.sizes and not replay:
            # Unknown groups neither count in a method's own rule nor change under it.
            is_out = pl.col("is_unknown")
            parts = [self.method.sizes(plan.filter(~is_out), census), plan.filter(is_out)]
            plan = pl.concat(parts, how="diagonal_relaxed").sort("_ff_group", "class")
            plan = plan.with_columns(pl.col("^(drop|relabel)$").fill_null(0))
        n_added = sum(plan["add"])  # Python's integers cannot overflow.
        if n_added > self.max_growth * census.n_rows:
            remedy = "another method" if self.method.own_targets else 'target="overall"'
            remedy = "tuning to a looser goal" if replay else remedy
            remedy = "merging rare classes" if census.is_by_class else remedy
            raise FairframeError(
                f"The plan adds {n_added:,} rows to {census.n_rows:,}, more than "
                f"{self.max_growth:g} times the table. Try {remedy}, or raise max_growth."
            )
        if self.learned:  # Then `tune` has said in its notes what this does to the table.
            return plan
        warn_of_groups_left_alone(census, plan)
        is_steered = not (replay or self.method.own_targets)
        warn_of_shifted_share(census, _growth(plan), is_steered and self.target.rule != "overall")
        return plan

    def traits(self, table: AnyTable, census: Census, surveyed: Traits | None = None) -> Traits:
        """The `survey`, with its warnings, and with what the distance learns from a whole table."""
        traits = surveyed or self.survey(table, census.n_rows)
        if self.method.grow and (identifiers := traits.roles.identifiers):
            warn(
                f"Taken for identifiers, and null in new rows: {listing(identifiers)}. Name them "
                "in ignore to agree, in carry to copy them from the parent, or in keep to use "
                "them as features."
            )
        if self.method.grow and traits.keys:
            traits.keys.announce()
        if self.distance == "hvdm" and isinstance(table, Table):
            return replace(traits, hvdm=Hvdm.learn(traits.roles, table, census))
        return traits

    def warn_of_copies(self, share: float) -> None:
        """Unless copies are what the caller asked for, or `tune` has said so in its notes."""
        if share > 0.5 and self.method.invents and self.spec.roles.move != () and not self.learned:
            warn(
                f"{share:.0%} of the new rows are copies of real ones, since few amounts are free "
                "to move. Copies train a model about as well, but reveal more. To agree, pass "
                'method="duplicate". Amounts that you name in move do move, but then no total or '
                "other tie is kept."
            )

    def survey(self, table: AnyTable, n_rows: int, beside: Executor | None = None) -> Traits:
        """It needs no counts and warns of nothing. With `beside`, the ties are still to come."""
        spec, sample = self.spec, draw_sample(table, n_rows)
        roles, keys = Roles.of(table, spec, n_rows, sample), None
        for name in {*(spec.roles.move or ())} - {*roles.numbers}:
            raise FairframeError(
                f"move={name!r} is not an amount. Name numbers, dates or times that no other "
                "option uses."
            )
        if spec.roles.key:
            options = self.options() | {"provenance": None}  # Whatever decides the new rows.
            if isinstance(options["target"], pl.DataFrame):
                options["target"] = options["target"].rows()
            keys = FreshKeys.of(table, spec, roles, sample, n_rows, repr(options))
        find = partial(Ties.find, sample, roles, spec) if self.method.invents else partial(Ties, {})
        return Traits(roles, beside.submit(find) if beside else find(), keys, spec.roles.weight)

    def replay(self, table: AnyTable, census: Census, roles: Roles) -> Replay | None:
        """For tuned targets, which say nothing of a table until their guide has seen it."""
        if self.learned or self.learn is None:
            return self.learned
        return self.learn(table, self, census, roles)

    def cuts(self, sizes: Counts, quotas: Counts | None) -> dict[int, Cut]:
        """By subgroup, for those that grow. Without `quotas`, any row may be a parent."""
        thins = self.method.thins and quotas is not None and self.spec.roles.weight is None
        quotas = sizes if quotas is None else quotas
        return {
            at: Cut.of(int(sizes[at]), int(quotas[at]), self.block_rows, thins)
            for at in np.flatnonzero(quotas).tolist()
        }

    def blocks(
        self, chunks: Iterable[Chunk], sizes: Counts, quotas: Counts | None, traits: Traits
    ) -> Iterator[Block]:
        cuts = self.cuts(sizes, quotas)
        # A shared block has one random stream. The published method's subgroups keep their own,
        # unless they are too many for that.
        shares = self.method.keeps_ties or len(cuts) > 100
        return stream_blocks(chunks, cuts, traits, self.seed, shares)


def _growth(plan: pl.DataFrame) -> Floats:
    """Each subgroup's size after a plan, over its size before."""
    n, added, dropped, turned = (
        plan[what].to_numpy() if what in plan else 0 for what in ("n", "add", "drop", "relabel")
    )
    # Only a favorable label is turned, so those rows go to the group's other subgroup.
    gained = np.reshape(turned, (-1, 2))[:, ::-1].ravel() if "relabel" in plan else 0
    return (n + added - dropped - turned + gained) / np.maximum(n, 1)

"""What is learned about a table's columns once, and travels with each of its blocks."""

from dataclasses import dataclass

from fairframe._columns.roles import Roles
from fairframe._columns.ties import Ties
from fairframe._growth.keys import FreshKeys


@dataclass(frozen=True)
class Traits:
    roles: Roles
    ties: Ties
    keys: FreshKeys | None = None
    weight: str | None = None

"""Measure and repair unequal outcomes between groups in a training table."""

from importlib import import_module
from typing import TYPE_CHECKING

from fairframe._errors import FairframeError as FairframeError
from fairframe._errors import FairframeWarning as FairframeWarning
from fairframe._errors import FairnessCheckError as FairnessCheckError

__version__ = "0.3.0"

# Each name loads on first use, so that a program pays only for the libraries that it needs.
_HOMES = {
    "Audit": "_audit.api",
    "audit": "_audit.api",
    "compare": "_compare.api",
    "Comparison": "_compare.comparison",
    "thresholds": "_decisions.api",
    "check_model": "_decisions.checks",
    "DecisionRule": "_decisions.rule",
    "Gaps": "_gaps.api",
    "gaps": "_gaps.api",
    "register": "_groups.sql",
    "plan": "_rebalance.plan",
    "rebalance": "_rebalance.rebalance",
    "reweigh": "_rebalance.reweigh",
    "Rebalancer": "_rebalance.sampler",
    "split": "_rebalance.split",
    "RowCheck": "_row_check.api",
    "check_rows": "_row_check.api",
    "scan": "_tables.files.scan",
    "write": "_tables.files.writing",
    "tune": "_tune.api",
    "Tuning": "_tune.tuning",
}

if TYPE_CHECKING:
    from fairframe import datasets as datasets
    from fairframe._audit.api import Audit as Audit
    from fairframe._audit.api import audit as audit
    from fairframe._compare.api import compare as compare
    from fairframe._compare.comparison import Comparison as Comparison
    from fairframe._decisions.api import thresholds as thresholds
    from fairframe._decisions.checks import check_model as check_model
    from fairframe._decisions.rule import DecisionRule as DecisionRule
    from fairframe._gaps.api import Gaps as Gaps
    from fairframe._gaps.api import gaps as gaps
    from fairframe._groups.sql import register as register
    from fairframe._rebalance.plan import plan as plan
    from fairframe._rebalance.rebalance import rebalance as rebalance
    from fairframe._rebalance.reweigh import reweigh as reweigh
    from fairframe._rebalance.sampler import Rebalancer as Rebalancer
    from fairframe._rebalance.split import split as split
    from fairframe._row_check.api import RowCheck as RowCheck
    from fairframe._row_check.api import check_rows as check_rows
    from fairframe._tables.files.scan import scan as scan
    from fairframe._tables.files.writing import write as write
    from fairframe._tune.api import tune as tune
    from fairframe._tune.tuning import Tuning as Tuning
else:
    __all__ = ["FairframeError", "FairframeWarning", "FairnessCheckError", "datasets", *_HOMES]


def __getattr__(name: str) -> object:
    if name == "datasets":
        return import_module("fairframe.datasets")
    if name in _HOMES:
        return getattr(import_module(f"fairframe.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'fairframe' has no attribute {name!r}")


def __dir__() -> list[str]:
    return globals()["__all__"]

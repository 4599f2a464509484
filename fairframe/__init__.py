"""Measure and repair unequal outcomes between groups in a training table."""

from importlib import import_module
from typing import TYPE_CHECKING

from fairframe._errors import FairframeError, FairframeWarning, FairnessCheckError

if TYPE_CHECKING:
    from fairframe import datasets
    from fairframe._audit.api import Audit, audit
    from fairframe._compare.api import compare
    from fairframe._compare.comparison import Comparison
    from fairframe._decisions.api import thresholds
    from fairframe._decisions.checks import check_model
    from fairframe._decisions.rule import DecisionRule
    from fairframe._gaps.api import Gaps, gaps
    from fairframe._groups.sql import register
    from fairframe._rebalance.plan import plan
    from fairframe._rebalance.rebalance import rebalance
    from fairframe._rebalance.reweigh import reweigh
    from fairframe._rebalance.sampler import Rebalancer
    from fairframe._rebalance.split import split
    from fairframe._row_check.api import RowCheck, check_rows
    from fairframe._tables.files.scan import scan
    from fairframe._tables.files.writing import write
    from fairframe._tune.api import tune
    from fairframe._tune.tuning import Tuning

__version__ = "0.3.0"

__all__ = [
    "Audit",
    "Comparison",
    "DecisionRule",
    "FairframeError",
    "FairframeWarning",
    "FairnessCheckError",
    "Gaps",
    "Rebalancer",
    "RowCheck",
    "Tuning",
    "audit",
    "check_model",
    "check_rows",
    "compare",
    "datasets",
    "gaps",
    "plan",
    "rebalance",
    "register",
    "reweigh",
    "scan",
    "split",
    "thresholds",
    "tune",
    "write",
]

# Each name loads on first use, so that a program pays only for the libraries that it needs.
_HOMES = {
    "Audit": "_audit.api",
    "Comparison": "_compare.comparison",
    "DecisionRule": "_decisions.rule",
    "Gaps": "_gaps.api",
    "Rebalancer": "_rebalance.sampler",
    "RowCheck": "_row_check.api",
    "Tuning": "_tune.tuning",
    "audit": "_audit.api",
    "check_model": "_decisions.checks",
    "check_rows": "_row_check.api",
    "compare": "_compare.api",
    "gaps": "_gaps.api",
    "plan": "_rebalance.plan",
    "rebalance": "_rebalance.rebalance",
    "register": "_groups.sql",
    "reweigh": "_rebalance.reweigh",
    "scan": "_tables.files.scan",
    "split": "_rebalance.split",
    "thresholds": "_decisions.api",
    "tune": "_tune.api",
    "write": "_tables.files.writing",
}


def __getattr__(name: str) -> object:
    if name == "datasets":
        return import_module("fairframe.datasets")
    if name in _HOMES:
        return getattr(import_module(f"fairframe.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'fairframe' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__

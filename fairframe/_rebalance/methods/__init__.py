"""Every `method`. Each adds only what is particular to it: see `Method`."""

from typing import Any

from fairframe import _options
from fairframe._errors import FairframeError, suggestion
from fairframe._groups.grouping import Grouping
from fairframe._rebalance.methods import catalog
from fairframe._rebalance.methods.generator import Generator
from fairframe._rebalance.methods.method import Method

__all__ = ["METHODS", "Method", "find_method"]

METHODS: dict[str, Method] = {
    name: getattr(catalog, name.upper().replace("-", "_")) for name in _options.METHODS
}


def find_method(method: Any, grouping: Grouping) -> Method:
    """The method of a name, or the one that wraps a user's generator."""
    if callable(method):
        return Method(grow=Generator.of(method, grouping), is_thread_safe=False)
    if method not in _options.METHODS:
        raise FairframeError(f"method={method!r} is unknown. {suggestion(method, METHODS)}")
    return METHODS[method]

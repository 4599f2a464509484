"""Every `method`. Each adds only what is particular to it: see `Method`."""

from typing import Any

from fairframe._groups.spec import Spec
from fairframe._growth.methods.catalog import METHODS
from fairframe._growth.methods.generator import Generator
from fairframe._growth.methods.method import Method
from fairframe._options import require_choice

__all__ = ["METHODS", "Method", "find_method"]


def find_method(method: Any, spec: Spec) -> Method:
    """The method of a name, or the one that wraps a user's generator."""
    if callable(method):
        name = getattr(method, "__name__", type(method).__name__)
        return Method(name, grow=Generator.of(method, spec), is_thread_safe=False, mixes_rows=True)
    require_choice("method", method, METHODS)
    return METHODS[method]

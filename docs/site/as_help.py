"""Tells griffe, which reads the source without running it, what `help()` would show."""

from ast import literal_eval
from contextlib import suppress
from typing import Any

import griffe


class AsHelp(griffe.Extension):
    def on_function(self, *, func: griffe.Function, **_: Any) -> None:
        """A default's value, where the source has a constant's name."""
        for parameter in func.parameters:
            path = getattr(parameter.default, "canonical_path", "")
            if path.startswith("fairframe.") and path.rpartition(".")[2].isupper():
                with suppress(KeyError):  # griffe sees no constant that is unpacked from a tuple.
                    parameter.default = func.modules_collection[path].value

    def on_attribute(self, *, attr: griffe.Attribute, **_: Any) -> None:
        """The docstring of a property that is made by `_table(name, meaning)`."""
        if isinstance(attr.value, griffe.ExprCall) and str(attr.value.function) == "_table":
            attr.docstring = griffe.Docstring(literal_eval(str(attr.value.arguments[-1])))
            attr.value, attr.labels = None, {"property"}

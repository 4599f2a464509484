"""Makes the site's signatures show a default's value, where the source has a constant's name."""

from contextlib import suppress
from typing import Any

import griffe


class Defaults(griffe.Extension):
    def on_function(self, *, func: griffe.Function, **_: Any) -> None:
        for parameter in func.parameters:
            path = getattr(parameter.default, "canonical_path", "")
            if path.startswith("fairframe.") and path.rpartition(".")[2].isupper():
                with suppress(KeyError):  # griffe sees no constant that is unpacked from a tuple.
                    parameter.default = func.modules_collection[path].value

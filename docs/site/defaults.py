"""Makes the site's signatures show a default's value, where the source has a constant's name."""

from typing import Any

import griffe


class Defaults(griffe.Extension):
    def on_function(self, *, func: griffe.Function, **_: Any) -> None:
        for parameter in func.parameters:
            path = getattr(parameter.default, "canonical_path", "")
            if path.startswith("fairframe."):
                constant = func.modules_collection[path]
                parameter.default = getattr(constant, "value", parameter.default)

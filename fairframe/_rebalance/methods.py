"""Every `method`, by name."""

from fairframe._errors import FairframeError, suggestion
from fairframe._rebalance.block import Method
from fairframe._rebalance.dbscan import dbscan, dbscan_strict

METHODS: dict[str, Method] = {"dbscan": dbscan, "dbscan-strict": dbscan_strict}


def find_method(name: str) -> Method:
    if name not in METHODS:
        raise FairframeError(f"method={name!r} is unknown. {suggestion(name, METHODS)}")
    return METHODS[name]

"""Imports go one way, as docs/architecture.md draws them."""

import re
from pathlib import Path

import fairframe

PACKAGE = Path(fairframe.__file__).parent
LAYERS = [
    *("_errors", "_options", "_tables", "_groups", "_columns", "_neighbors", "_learners"),
    *("_rebalance", "_audit", "_decisions", "_models", "_spark", "_cli"),
]


def test_no_package_imports_one_above_it():
    upward = [
        f"{path.relative_to(PACKAGE)} imports {imported}"
        for path in PACKAGE.glob("_*/**/*.py")
        for indent, imported in re.findall(r"(?m)^( *)from fairframe\.(_\w+)", path.read_text())
        if LAYERS.index(imported) > LAYERS.index(path.relative_to(PACKAGE).parts[0])
        and not (indent and imported == "_spark")  # A Spark frame is handed over on arrival.
    ]
    assert upward == []

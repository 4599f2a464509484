"""Imports go one way, as docs/architecture.md lists the packages."""

import ast
import re
from pathlib import Path

import fairframe

PACKAGE = Path(fairframe.__file__).parent
ARCHITECTURE = (Path(__file__).parents[1] / "docs" / "architecture.md").read_text(encoding="utf-8")
LAYERS = re.findall(r"(?m)^\| `(_\w+)` \|", ARCHITECTURE)


def imports():
    """Each module's path, and every name that it imports, inside functions too."""
    for path in [*PACKAGE.glob("_[a-z]*.py"), *PACKAGE.glob("_*/**/*.py")]:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                origin = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((path.relative_to(PACKAGE), origin + name.name) for name in node.names)


def layer(path):
    return path.parts[0].removesuffix(".py")


def test_no_package_imports_one_below_it():
    backward = [
        f"{path} imports {name}"
        for path, name in imports()
        if (package := re.match(r"fairframe\.(_[a-z][a-z_]*)", name))
        and LAYERS.index(package[1]) > LAYERS.index(layer(path))
    ]
    assert backward == []


def test_only_the_engines_know_of_spark():
    importers = {layer(path) for path, name in imports() if re.search(r"^pyspark|\.spark\b", name)}
    assert importers == {"_engines"}

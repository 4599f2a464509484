"""The wheel holds all that the library needs, away from the checkout."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parents[1]


def test_the_wheel_runs_alone(tmp_path):
    [wheel] = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    code = (
        "import fairframe as ff; print(ff.__file__);"
        "print(len(ff.plan(ff.datasets.adult(), 'race', 'income', favorable='>50K')))"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment)
    package = tmp_path / "site" / "fairframe"
    assert output.decode().splitlines() == [str(package / "__init__.py"), "5"]
    for source, shipped in [(ROOT / "sql", package / "sql"), (ROOT / "fairframe", package)]:
        files = [path for path in source.rglob("*.*") if "__pycache__" not in path.parts]
        assert [path for path in files if not (shipped / path.relative_to(source)).exists()] == []

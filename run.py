"""Sets up `.venv` with nothing but Python, then runs one task in it.

python run.py demo    rebalance Adult, and show a model before and after
python run.py test    run the tests; further arguments go to pytest
python run.py lint    run ruff on everything, and mypy on the source
"""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

# Without Java, PySpark is left out and its tests skip.
TEST_EXTRAS = "[test,spark]" if shutil.which("java") else "[test]"
TASKS = {
    "demo": ("", [["fairframe", "demo"]]),
    "test": (TEST_EXTRAS, [["pytest", "--numprocesses=auto", "--dist=loadgroup", *sys.argv[2:]]]),
    "lint": ("[lint]", [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"]]),
}


def main():
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit(__doc__)
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("fairframe needs Python 3.11 or later.")
    extras, commands = TASKS[sys.argv[1]]
    if not PYTHON.exists():
        print("Installing into .venv. This takes a minute, once.", file=sys.stderr)
        venv.create(ENVIRONMENT, with_pip=True)
    for command in [["pip", "install", "--quiet", "--editable", f".{extras}"], *commands]:
        if code := subprocess.call([PYTHON, "-m", *command], cwd=ROOT):
            sys.exit(code)


if __name__ == "__main__":
    main()

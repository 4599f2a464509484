"""Sets up `.venv` with nothing but Python, then runs one task in it.

python run.py demo    rebalance Adult, and show a model before and after
python run.py test    run the tests; further arguments go to pytest
python run.py lint    run ruff on everything, and mypy on the source
python run.py oldest  run the core tests on the oldest releases that pyproject.toml allows
"""

import os
import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
# Without Java, PySpark is left out and its tests skip.
SPARK = ["spark"] if shutil.which("java") else []
PYTEST = ["-m", "pytest", "--numprocesses=auto", "--dist=loadgroup"]
# They cross every library that has a floor. The other tests mostly exercise our own logic.
CORE_TESTS = [
    *("tests/test_options.py", "tests/test_sql.py", "tests/groups", "tests/audit/test_verdicts.py"),
    *(
        "tests/rebalance/test_running.py",
        "tests/decisions/test_rules.py",
        "tests/gaps/test_groups.py",
    ),
    *("tests/files/test_formats.py", "tests/cli/test_commands.py", "tests/spark/test_releases.py"),
    *("tests/files/test_stores.py", "tests/files/test_lakes.py", "tests/spark/test_connect.py"),
]


def program(environment, name):
    return ROOT / environment / (f"Scripts/{name}.exe" if os.name == "nt" else f"bin/{name}")


def python(*arguments, environment=".venv", **variables):
    command = [program(environment, "python"), *arguments]
    variables = {name: str(value) for name, value in variables.items()}
    if code := subprocess.call(command, cwd=ROOT, env=os.environ | variables):
        sys.exit(code)


def install(*extras):
    if not program(".venv", "python").exists():
        print("Installing into .venv. This takes a minute, once.", file=sys.stderr)
        venv.create(ROOT / ".venv", with_pip=True)
    project = f".[{','.join(extras)}]" if extras else "."
    python("-m", "pip", "install", "--quiet", "--no-compile", "--editable", project)


def install_apart(environment, *requirements):
    """For packages whose versions clash with those in `.venv`."""
    venv.create(ROOT / environment)
    python(
        "-m",
        "uv",
        "pip",
        "install",
        "--quiet",
        "--python",
        program(environment, "python"),
        *requirements,
    )


def demo():
    install()
    python("-m", "fairframe", "demo")


def test():
    install("test", *SPARK)
    install_apart(".venv-dbt", "dbt-duckdb", "dbt-core<1.12")
    install_apart(".venv-duckdb", "duckdb==1.4.2")  # The first that runs a later release's macros.
    others = {"FAIRFRAME_DBT": program(".venv-dbt", "dbt")}
    others["FAIRFRAME_OLD_DUCKDB"] = program(".venv-duckdb", "python")
    python(*PYTEST, *sys.argv[2:], **others)


def lint():
    install("lint")
    for command in (["ruff", "check"], ["ruff", "format", "--check"], ["mypy"]):
        python("-m", *command)


def oldest():
    import tomllib

    install("test", *SPARK)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = project["optional-dependencies"]
    wanted = project["dependencies"] + [
        requirement
        for extra in ("delta", "iceberg", "stata", *SPARK)
        for requirement in extras[extra]
    ]
    floors = [re.sub(r">=([\d.]+).*", r"==\1", requirement) for requirement in wanted]
    # PySpark 3.5 needs the distutils that setuptools carries, and predates pandas 3.
    tools = [*extras["test"], "setuptools", "pandas<2.3"]
    install_apart(".venv-oldest", *floors, *tools)
    tests, kernels = sys.argv[2:] or CORE_TESTS, str(ROOT / ".venv-oldest" / "numba")
    # PySpark 3.5 ships no Connect server, so its client talks to the newest one.
    server = next((ROOT / ".venv").glob("[Ll]ib/**/site-packages/pyspark"), "")
    variables = {"NUMBA_CACHE_DIR": kernels, "FAIRFRAME_SPARK_SERVER": server}
    python(*PYTEST, *tests, environment=".venv-oldest", **variables)


if __name__ == "__main__":
    tasks = {task.__name__: task for task in (demo, test, lint, oldest)}
    if len(sys.argv) < 2 or sys.argv[1] not in tasks:
        sys.exit(__doc__)
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("fairframe needs Python 3.11 or later.")
    tasks[sys.argv[1]]()

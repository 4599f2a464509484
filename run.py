"""Sets up `.venv` with nothing but Python, then runs one task in it.

python run.py demo         rebalance Adult, and show a model before and after
python run.py test         run the quick tests; further arguments go to pytest
python run.py test --slow  run the others, which need dbt, an old DuckDB and, with Java, Spark
python run.py test --all   run both
python run.py lint         run ruff on everything, and mypy on the source
python run.py docs         build the manual into build/site; a warning fails the build
python run.py oldest       run the core tests on the oldest releases that pyproject.toml allows
python run.py newest       run the core tests on the newest Python that pyproject.toml lists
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
    "tests/audit/test_verdicts.py",
    "tests/cli/test_commands.py",
    "tests/decisions/test_rules.py",
    "tests/files/test_formats.py",
    "tests/files/test_lakes.py",
    "tests/files/test_stores.py",
    "tests/gaps/test_groups.py",
    "tests/groups",
    "tests/rebalance/test_running.py",
    "tests/test_options.py",
    "tests/test_sql.py",
]
CORE_SPARK_TESTS = ["tests/spark/test_connect.py", "tests/spark/test_releases.py"] if SPARK else []
# The site is built from a copy of these, so a link leads to the same file there and in a clone.
SITE_SOURCES = ["README.md", "CHANGELOG.md", "LICENSE", "docs", "examples", "sql"]


def program(environment, name):
    return ROOT / environment / (f"Scripts/{name}.exe" if os.name == "nt" else f"bin/{name}")


def call(*command, **variables):
    # Without cached bytecode, every process that a test starts compiles each library anew.
    variables["PYTHONDONTWRITEBYTECODE"] = ""
    variables = {name: str(value) for name, value in variables.items()}
    if code := subprocess.call(command, cwd=ROOT, env=os.environ | variables):
        sys.exit(code)


def python(*arguments, environment=".venv", **variables):
    call(program(environment, "python"), *arguments, **variables)


def pip_install(*requirements):
    if not program(".venv", "python").exists():
        print("Installing into .venv. This takes a minute, once.", file=sys.stderr)
        venv.create(ROOT / ".venv", with_pip=True)
    python("-m", "pip", "install", "--quiet", "--no-compile", *requirements)


def uv(command, *arguments):
    """uv installs the test tools in seconds, where pip takes minutes."""
    if not program(".venv", "uv").exists():
        pip_install("uv")
    python("-m", "uv", "--quiet", *command.split(), *arguments)


def install(*extras, environment=".venv"):
    wanted = f".[{','.join(extras)}]"
    uv("pip install", "--python", program(environment, "python"), "--editable", wanted)


def install_apart(environment, *requirements):
    """For packages whose versions clash with those in `.venv`."""
    venv.create(ROOT / environment)
    uv("pip install", "--python", program(environment, "python"), *requirements)


def project():
    import tomllib  # Not at the top, so that an older Python gets as far as our message.

    return tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]


def run_apart(environment, tests, **variables):
    # Kernels that one numba compiled are of no use to another.
    kernels = ROOT / environment / "numba"
    python(*PYTEST, *tests, environment=environment, NUMBA_CACHE_DIR=kernels, **variables)


def demo():
    pip_install("--editable", ".")
    python("-m", "fairframe", "demo")


def test(*arguments):
    for_pytest = [argument for argument in arguments if argument not in ("--slow", "--all")]
    if len(for_pytest) == len(arguments):
        install("test")
        python(*PYTEST, "-m", "not slow", *for_pytest)
        return
    install("test", *SPARK)
    install_apart(".venv-dbt", "dbt-duckdb", "dbt-core<1.12")
    install_apart(".venv-duckdb", "duckdb==1.4.2")  # The first that runs a later release's macros.
    python(
        *PYTEST,
        *([] if "--all" in arguments else ["-m", "slow"]),
        *for_pytest,
        FAIRFRAME_DBT=program(".venv-dbt", "dbt"),
        FAIRFRAME_OLD_DUCKDB=program(".venv-duckdb", "python"),
    )


def lint():
    install("lint")
    for command in (["ruff", "check"], ["ruff", "format", "--check"], ["mypy"]):
        python("-m", *command)


def docs():
    install("docs")
    pages = ROOT / "build" / "pages"
    shutil.rmtree(pages, ignore_errors=True)
    pages.mkdir(parents=True)
    for name in SITE_SOURCES:
        copy = shutil.copytree if (ROOT / name).is_dir() else shutil.copy
        copy(ROOT / name, pages / name)
    python("-m", "zensical", "build", "--clean", "--strict")
    print(f"Open {ROOT / 'build' / 'site' / 'index.html'}")


def oldest(*tests):
    install("test", *SPARK)
    extras = project()["optional-dependencies"]
    wanted = project()["dependencies"]
    for extra in ("delta", "iceberg", "stata", *SPARK):
        wanted += extras[extra]
    floors = [re.sub(r">=([\d.]+).*", r"==\1", requirement) for requirement in wanted]
    # PySpark 3.5 needs the distutils that setuptools carries, and predates pandas 3.
    install_apart(".venv-oldest", *floors, *extras["test"], "setuptools", "pandas<2.3")
    # PySpark 3.5 ships no Connect server, so its client talks to the newest one.
    server = next((ROOT / ".venv").glob("[Ll]ib/**/site-packages/pyspark"), "")
    run_apart(".venv-oldest", tests or CORE_TESTS + CORE_SPARK_TESTS, FAIRFRAME_SPARK_SERVER=server)


def newest(*tests):
    version = re.findall(r"Python :: (3\.\d+)", " ".join(project()["classifiers"]))[-1]
    interpreter = version  # uv finds this Python, or downloads it.
    if shutil.which("micromamba") and os.name != "nt":
        prefix = ROOT / ".venv-python"
        call("micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", f"python={version}")
        interpreter = program(prefix, "python")
    uv("venv", "--allow-existing", "--python", interpreter, ".venv-newest")
    install("test", environment=".venv-newest")
    # imbalanced-learn holds scikit-learn back, and no core test needs it. Users get the newest.
    # numba goes with it, or NumPy would pass the last release that numba supports.
    upgrade = "--upgrade", "scikit-learn", "numba"
    uv("pip install", "--python", program(".venv-newest", "python"), *upgrade)
    run_apart(".venv-newest", tests or [*CORE_TESTS, "-m", "not slow"])


if __name__ == "__main__":
    tasks = {task.__name__: task for task in (demo, test, lint, docs, oldest, newest)}
    name, *arguments = sys.argv[1:] or [""]
    if name not in tasks or (arguments and name in ("demo", "lint", "docs")):
        sys.exit(__doc__)
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("fairframe needs Python 3.11 or later.")
    tasks[name](*arguments)

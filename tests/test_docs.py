"""The manual's code runs, prints what the manual says, and its links lead somewhere."""

import inspect
import re
from collections import Counter
from pathlib import Path

import pytest

import fairframe as ff

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# A Python block, and the output block that directly follows it, if there is one.
BLOCK = re.compile(r"^```python\n(.*?)^```\n(?:\n```output\n(.*?)^```)?", re.MULTILINE | re.DOTALL)


def text_of(page):
    return page.read_text(encoding="utf-8")


def as_case(page):
    """Most pages fit models on Adult. The README is the one that the quick tests run."""
    return pytest.param(page, id=page.name, marks=[] if page == PAGES[0] else [pytest.mark.slow])


@pytest.mark.filterwarnings("ignore::fairframe.FairframeWarning")
@pytest.mark.parametrize("page", [as_case(page) for page in PAGES if BLOCK.search(text_of(page))])
def test_the_code_runs(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for code, output in BLOCK.findall(text_of(page)):
        exec(compile(code, page.name, "exec"), namespace)
        printed = capsys.readouterr().out
        assert not output or printed.split() == output.split()


def test_links_lead_somewhere():
    for page in PAGES:
        for link in re.findall(r"\]\((?!https?:)([^)#]+)", text_of(page)):
            assert (page.parent / link).exists(), f"{page.name} links to {link}"


def test_the_readme_lists_every_page():
    paths = [page.relative_to(ROOT).as_posix() for page in PAGES[1:]]
    assert [path for path in paths if path not in text_of(PAGES[0])] == []


def test_the_api_page_lists_every_public_name():
    page = text_of(ROOT / "docs" / "api.md")
    assert [name for name in ff.__all__ if f"ff.{name}" not in page] == []


def test_the_site_has_every_page_and_every_public_name():
    paths = [page.relative_to(ROOT).as_posix() for page in PAGES]
    assert [path for path in paths if f'"{path}"' not in text_of(ROOT / "zensical.toml")] == []
    shown = re.findall(
        r"^::: fairframe\.([a-zA-Z]\w+)", text_of(ROOT / "docs" / "reference.md"), re.M
    )
    assert sorted(shown) == sorted(ff.__all__)


def table_after(start):
    """The cells of the table in the API page whose first line starts so, without its rule."""
    page = text_of(ROOT / "docs" / "api.md")
    header, _, *rows = page[page.index(start) :].split("\n\n")[0].splitlines()
    return [line.replace("`", "").strip("| ").split(" | ") for line in (header, *rows)]


def test_the_table_of_options_matches_the_signatures_and_explains_each_gap():
    (_, *functions), *rows = table_after("| Option | `rebalance` |")
    reasons = {letter for letter, _ in table_after("| Letter |")[1:]}
    marks = {option: row for names, *row in rows for option in names.split(", ")}
    callables = {name: getattr(ff, name) for name in ff.__all__ if name != "datasets"}
    taken = {name: inspect.signature(callables[name]).parameters for name in functions}

    for option, row in marks.items():
        for function, mark in zip(functions, row, strict=True):
            assert (mark == "✓") == (option in taken[function]), f"{option} in {function}"
    assert {mark for row in marks.values() for mark in row} == {"✓", *reasons}

    about_groups = {
        name
        for name, value in callables.items()
        if inspect.isfunction(value) and "sensitive" in inspect.signature(value).parameters
    }
    assert about_groups <= set(functions)
    uses = Counter(option for options in taken.values() for option in options)
    # Every function has a table, and `method` is listed among the names with two meanings.
    assert {option for option, n in uses.items() if n > 3} - set(marks) == {"data", "method"}

"""A report as a workbook: a summary, and a sheet for each section that has more than charts."""

import re
from collections.abc import Iterable
from functools import cache
from io import BytesIO
from math import ceil
from os import PathLike
from textwrap import wrap
from typing import Any

from xlsxwriter import Workbook

from fairframe._errors import printable
from fairframe._output.charts import INK, MUTED, RED, RULE
from fairframe._output.report import Chart, Report, Section, Table
from fairframe._output.words import Kind
from fairframe._tables.files.places import replacing

_LONGEST_NAME = 31  # Excel's limit for a sheet.
_LARGEST = 1e15  # Excel keeps 15 digits, so a longer code is written as text.
_PROSE, _WIDEST = 100, 64  # The letters in a line of a sentence, and of a cell.
_POINTS_A_LINE = 15
_HEADING = {"bold": True, "font_color": "white", "bg_color": INK}
_EVERY_CELL = {"text_wrap": True, "valign": "top"}
_NOTE = {"font_color": MUTED}


def save_workbook(report: Report, path: str | PathLike[str]) -> None:
    content = BytesIO()
    with Workbook(content, {"in_memory": True}) as book:
        first = _Sheet(book, "Summary", [])
        first.say([report.title], bold=True, font_size=16)
        first.say([f"{report.scope} {report.dateline}", ""], **_NOTE)
        first.say(report.findings[:1], bold=True)
        first.say([*report.findings[1:], "", *report.notes, ""])
        first.say([report.caveat], **_NOTE)
        for section in report.sections():
            _add_section(book, section)
    with replacing(path) as draft:
        draft.write_bytes(content.getbuffer())


def _add_section(book: Workbook, section: Section) -> None:
    blocks = [block for block in section.blocks if not isinstance(block, Chart)]
    tables, widths = [block for block in blocks if isinstance(block, Table)], dict[int, int]()
    for table in tables:
        for at, (name, kind) in enumerate(table.kinds.items()):
            texts = [*wrap(table.heading(name), 14, break_long_words=False), "withheld"]
            texts += (kind(value) for value in table.rows[name] if value is not None)
            widths[at] = min(max(widths.get(at, 0), max(map(len, texts)) + 4), _WIDEST)
    if not blocks or section.sheet is None:
        return
    sheet = _Sheet(book, section.sheet or section.heading, list(widths.values()))
    sheet.say([section.heading], bold=True, font_size=14)
    sheet.say([section.note], **_NOTE)
    for block in blocks:
        if isinstance(block, str):
            sheet.say([block])
        else:
            sheet.table(block, is_alone=len(tables) == 1)


class _Sheet:
    """Filled from the top down. Not every program fits a row to its text, so heights are set."""

    def __init__(self, book: Workbook, name: str, widths: list[int]) -> None:
        name = re.sub(r"[\[\]:*?/\\']", " ", printable(name))[:_LONGEST_NAME].strip()
        if name.lower() in map(str.lower, book.sheetnames):
            name = f"{name[: _LONGEST_NAME - 4]} {len(book.sheetnames) + 1}"
        self._sheet, self._row = book.add_worksheet(name), 0
        self._widths = [*widths, *[_PROSE // 4] * ceil((_PROSE - sum(widths)) / (_PROSE // 4))]
        self._format = cache(lambda **style: book.add_format(style | _EVERY_CELL))
        for at, width in enumerate(self._widths):
            self._sheet.set_column(at, at, width)
        self._sheet.hide_gridlines(2)
        if sum(widths) > 1.3 * _PROSE:  # Upright, it would be printed too small to read.
            self._sheet.set_landscape()
        self._sheet.fit_to_pages(1, 0)

    def say(self, sentences: Iterable[str], **style: Any) -> None:
        for sentence in sentences:
            scale = style.get("font_size", 11) / 11
            n_lines = ceil(len(sentence) * scale / sum(self._widths)) or 1
            self._sheet.set_row(self._row, _POINTS_A_LINE * scale * n_lines + 3)
            if sentence:
                self._sheet.merge_range(self._row, 0, self._row, len(self._widths) - 1, "")
                self._put(0, sentence, printable(sentence), **style)
            self._row += 1

    def table(self, table: Table, is_alone: bool) -> None:
        self.say(["", table.title] if table.title else [""], bold=True)
        top, kinds = self._row, table.kinds.values()
        self._add([(text, text) for text in map(table.heading, table.kinds)], kinds, **_HEADING)
        for row in table.rows.iter_rows(named=True):
            color = RED if row.get("is_flagged") else MUTED if row.get("is_withheld") else INK
            self._add(table.cells(row), kinds, font_color=color)
        if is_alone and len(table.rows) > 25:  # It is longer than a screen.
            self._sheet.freeze_panes(top + 1, 0)
            self._sheet.repeat_rows(top)
            self._sheet.autofilter(top, 0, self._row - 1, len(kinds) - 1)
        self.say([table.note] if table.note else [], **_NOTE)

    def _add(self, cells: list[tuple[Any, str]], kinds: Iterable[Kind], **style: Any) -> None:
        """A row. Words are indented, so that they stand clear of the number on their left."""
        n_lines = 1
        for at, ((value, text), kind) in enumerate(zip(cells, kinds, strict=True)):
            side = {"align": "left", "indent": min(at, 1)} if kind is str else {"align": "right"}
            self._put(at, value, text, bottom=1, bottom_color=RULE, **side, **style)
            n_lines = max(n_lines, len(wrap(text, self._widths[at] - 3)))
        self._sheet.set_row(self._row, _POINTS_A_LINE * n_lines + 1)
        self._row += 1

    def _put(self, at: int, value: Any, text: str, **style: Any) -> None:
        place, plain = (self._row, at), self._format(**style)
        if value is None:
            self._sheet.write_blank(*place, None, plain)
        elif type(value) in (int, float) and abs(value) < _LARGEST:
            shown = self._format(num_format=_number_format(text), **style)
            self._sheet.write_number(*place, value, shown)
        elif text.startswith("<r>"):  # XlsxWriter would paste this into the sheet as markup.
            self._sheet.write_rich_string(*place, "<", "r", text[2:], plain)
        else:
            self._sheet.write_string(*place, text, plain)


def _number_format(text: str) -> str:
    """The format under which a sheet shows a number as this text does.

    >>> [_number_format(text) for text in ("13.7%", "+1,200", "1000", "<0.001")]
    ['0.0%', '+#,##0;-#,##0', '0', '"<0.001";"<0.001"']
    """
    if not (match := re.fullmatch(r"([+-]?)([\d,]+)(\.\d+)?(%?)", text)):
        return f'"{text}";"{text}"'
    sign, whole, decimals, unit = match.groups("")
    digits = ("#,##0" if "," in whole else "0") + re.sub(r"\d", "0", decimals) + unit
    return f"+{digits};-{digits}" if sign == "+" else digits

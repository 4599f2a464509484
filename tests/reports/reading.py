"""Pages and workbooks, read as their readers see them."""

import re
from base64 import b64decode
from decimal import ROUND_HALF_UP, Decimal
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import openpyxl


class Page(HTMLParser):
    """`text` has no style in it, and `rows` has the cells of every table."""

    def __init__(self, html):
        super().__init__()
        self.html, self.tags, self.links, self.rows = html, set(), [], []
        self._texts, self._cell = [], None
        self.feed(html)
        self.text = " ".join(" ".join(self._texts).split())

    @classmethod
    def of(cls, result, folder, **options):
        result.to_html(path := Path(folder, "page.html"), **options)
        return cls(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "srcset", "href")]
        if tag == "tr":
            self.rows.append([])
        elif tag in ("td", "th") and ("class", "plot") not in attributes:
            self._cell = ""

    def handle_endtag(self, tag):
        if tag in ("td", "th") and self._cell is not None:
            self.rows[-1].append(self._cell)
            self._cell = None

    def handle_data(self, data):
        if self.lasttag != "style":
            self._texts.append(data)
        if self._cell is not None:
            self._cell += data

    @property
    def charts(self):
        return [b64decode(link.split(",")[1]).decode() for link in self.links]

    @property
    def chart_text(self):
        return "".join(text for svg in self.charts for text in ElementTree.XML(svg).itertext())


def sheets(result, folder, **options):
    """Each sheet's rows, as their cells are displayed, without the empty cells at the end."""
    result.to_excel(path := Path(folder, "book.xlsx"), **options)
    return {
        sheet.title: [trimmed(map(displayed, row)) for row in sheet.rows]
        for sheet in openpyxl.load_workbook(path)
    }


def trimmed(cells):
    cells = list(cells)
    while cells and not cells[-1]:
        cells.pop()
    return cells


def displayed(cell):
    """What a spreadsheet shows. Any number must have a format that says how."""
    if cell.value is None or cell.data_type == "s":
        return cell.value or ""
    assert cell.data_type == "n"
    positive, _, negative = cell.number_format.partition(";")
    form = negative if negative and cell.value < 0 else positive
    if form.startswith('"'):
        return form.strip('"')
    sign, commas, zeros, unit = re.fullmatch(r"([+-]?)(#,##)?0\.?(0*)(%?)", form).groups("")
    value = Decimal(f"{abs(cell.value) if sign else cell.value:.15g}") * (100 if unit else 1)
    value = value.quantize(Decimal(10) ** -len(zeros), ROUND_HALF_UP)
    return f"{sign}{value:z{',' if commas else ''}f}{unit}"

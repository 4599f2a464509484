"""The findings as HTML: a page of their own, or a section of the audit's report."""

from markupsafe import Markup

from fairframe import __version__
from fairframe._errors import printable
from fairframe._output.html import render
from fairframe._row_check import words
from fairframe._row_check.findings import Findings

_MOST_LISTED = 500
_MOST_DRAWN = 24  # Columns of one subgroup.


def as_page(found: Findings) -> str:
    return render(
        __package__,
        "page.html",
        title="Check of new rows",
        section=as_section(found),
        version=__version__,
    )


def as_section(found: Findings) -> Markup:
    """It needs the shared `page.css`, and brings the rest of its style."""
    drawn = zip(found.names(), found.shifts, strict=False)
    section = render(
        __package__,
        "section.html",
        headline=words.headline(found),
        answers=words.answers(found) if found.subgroups.height else {},
        grid=words.grid(found, _MOST_LISTED),
        legend=words.legend(found),
        ties=found.ties.head(_MOST_LISTED).rows(),
        drawn=[(name, shifts[:_MOST_DRAWN]) for name, shifts in drawn if shifts],
        printable=printable,
        share=words.share,
    )
    return Markup(section)

"""An audit's report: the answer, then the law's tables, then the detail."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import ceil
from typing import TYPE_CHECKING, Any

import polars as pl

from fairframe._audit.features import RealRows
from fairframe._audit.proxies import LEAST_STRENGTH, proxies
from fairframe._audit.report.findings import findings
from fairframe._audit.report.local_law import law_sections
from fairframe._audit.report.views import View, Views, views
from fairframe._audit.subgroups import MOST_SUBGROUPS, subgroups
from fairframe._audit.tables import Tables
from fairframe._errors import printable
from fairframe._output.charts import BAND, GREY, MUTED, lines, palette
from fairframe._output.report import Bars, Chart, Column, Kind, Report, Section, Table
from fairframe._output.words import and_list, count, in_words, p_text, percent, ratio_text, signed
from fairframe._verdicts.breakdown import FOUR_FIFTHS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Colors = Mapping[str, str]

_MOST_DRAWN = 12  # So many groups fit the first page.
_MOST_PARTS, _MOST_PROXIES = 10, 6
_PERCENT, _DECIMAL = "{:z.0%}".format, "{:.2f}".format
_CAVEAT = "Four fifths is a rule of thumb for where to look closer, and not a legal verdict."
_NOTES = {
    "Who is selected": "Each group's rate, with its 95% interval. The green band runs from four "
    "fifths of the reference group's rate up to that rate.",
    "Groups": "The impact ratio is a group's rate over the reference group's. An adjusted p below "
    "0.05 means that the gap is more than chance. The shortfall is how many more would have had "
    "the outcome at the reference's rate.",
    "Each class": "The share of each group in the class. If it is unwanted, less is no harm.",
    "Over time": "A gap can come and go. Periods with few people are unsteady by chance alone.",
    "Within strata": "Among many strata, some gaps are wide by chance alone.",
    "At every cut-off": "A score can pass at the median and fail at the top.",
    "Calibration": "If a score means the same in every group, the lines coincide.",
    "Proxies": "The share of the uncertainty about a sensitive column that another one removes. A "
    "model can learn the first from these even when it is left out.",
    "Subgroups that do worst": "From a search of any columns. A gap here may have a fair reason.",
}
_BY_LABEL: dict[str, tuple[str, Kind]] = {
    "accuracy": ("Accuracy", percent),
    "tpr": ("True positive rate", percent),
    "fpr": ("False positive rate", percent),
    "ppv": ("Precision", percent),
    "auc": ("AUC", _DECIMAL),
    "calibration_slope": ("Calibration slope", _DECIMAL),
}
_MARKS = {
    "reference": pl.col("is_reference"),
    "below 4/5": pl.col("is_flagged"),
    "behind a small group": pl.col("against").is_not_null(),
    "small": pl.col("is_small"),
    "unknown": pl.col("is_unknown"),
    "approximate": ~pl.col("is_exact") & pl.col("selection_rate").is_not_null(),
}


def audit_report(
    tables: Tables,
    min_cell: int | None,
    after: Tables | None = None,
    law: Mapping[str, pl.DataFrame] = {},
    more: Callable[[bool], Iterable[Section]] = lambda _: (),
) -> Report:
    """`law` has the tables of Local Law 144, and `more` makes the last sections.

    That is told whether any group is withheld.
    """
    shown, later = views(tables, min_cell or 0), None
    said = findings(tables, shown, "Before" if after else "")
    answer, notes, scope, tiles = said.findings, list(said.notes), said.scope, said.tiles
    if min_cell is None and len(tiles) > 1:  # Print has no tiles.
        rated = (tile for tile in tiles if tile.value is not None)
        notes[:0] = (f"{t.label}. {t.note}: {ratio_text(t.value)}." for t in rated)
    if min_cell is None and (stored := tables.record.get("findings")):  # They knew of the scores.
        answer, notes = stored[: len(answer)], stored[len(answer) :]
    if after is not None:
        later = views(after, min_cell or 0, before=shown)
        sides = {"Before": said, "After": findings(after, later, "After")}.items()
        answer = [f"{side}: {own.findings[0]}" for side, own in sides]
        notes = [f"{side}: {note}" for side, own in sides for note in own.notes]
        scope = " ".join(f"{side}: {own.scope}" for side, own in sides)
        tiles = [tile for _, own in sides for tile in own.tiles]
    every = [*shown.every, *(later.every if later else ())]
    if is_withholding := not all(view.groups["is_exact"].all() for view in every):
        notes.append(
            f"No outcome of fewer than {min_cell} people is shown. Where subtraction would give "
            "one away, another group is withheld too, or has only an approximate rate."
        )

    def sections() -> list[Section]:
        first, *detail = group_sections(shown, later)
        return [first, *law_sections(law, shown), *detail, *more(is_withholding)]

    is_flagged = any(tile.is_flagged for tile in tiles)
    about = said.title, scope, answer, _printed(shown.lead), notes, tiles
    return Report(*about, sections, is_flagged, tables.origin, _CAVEAT)


def group_sections(shown: Views, later: Views | None) -> Iterator[Section]:
    """The chart that shows the answer, and the detail: of one audit, or of two on one scale."""
    lead, every = shown.lead, [*shown.every, *(later.every if later else ())]
    drawn = lead.known.filter("is_exact", ~pl.col("is_small")).sort(_importance(lead))
    colors, top = palette(drawn["name"]), _top(view.groups for view in every)
    if later is None:
        yield from (section for section in _sections(shown, colors, top, 1) if section.blocks)
        return
    later = Views(later.every, {view.by: view for view in later.every}.get(lead.by, later.lead))
    for before, after in zip(*(_sections(v, colors, top, 2) for v in (shown, later)), strict=True):
        blocks = [
            replace(block, title=f"{side}. {block.title}" if block.title else side)
            for side, section in {"Before": before, "After": after}.items()
            for block in section.blocks
            if not isinstance(block, str)
        ]
        yield from [replace(before, blocks=blocks)] if blocks else []


def _sections(shown: Views, colors: Colors, top: float, n_sides: int) -> list[Section]:
    lead, judged = shown.lead, shown.judged
    simple = [lead, *(view for view in judged if view.is_alone and view is not lead)]
    has_room = n_sides * sum(view.groups.height for view in simple) <= _MOST_DRAWN
    drawn = simple if has_room else [lead]
    dots = [_dots(view, view.groups, f"By {view.by}", top, colors) for view in drawn]
    groups = [_groups(v, v.groups, _selection(v.groups), f"By {v.by}") for v in judged]
    selection = [_section("Who is selected", dots, sheet=None), _section("Groups", groups)]
    classes = _section("Each class", [t for view in simple for t in _classes(view, colors)])
    detail = [
        Section("Against the label", [table for view in judged for table in _errors(view)]),
        _section("Over time", [*_chart(lead, "periods", colors), *_gaps(lead, "periods", "over")]),
        _section("Within strata", _gaps(lead, "strata", "strata")),
        _section("At every cut-off", _chart(lead, "curve", colors), across=n_sides),
        _section("Calibration", _chart(lead, "calibration", colors), across=n_sides),
    ]
    return [*selection, *detail, classes] if lead.tables.has_favorable else [classes, *detail]


def _section(heading: str, blocks: Sequence[str | Table | Chart], **options: Any) -> Section:
    return Section(heading, blocks, _NOTES[heading], **options)


def _importance(view: View) -> pl.Expr:
    """A rank for each row: the reference, the headline's group, then large ones that are behind."""
    is_worst = pl.col("name").eq_missing(pl.lit(view.worst and view.worst["name"], pl.String))
    keys = ~pl.col("is_reference"), ~is_worst, "is_unknown", "is_small", "selection_rate"
    return pl.arg_sort_by(keys, nulls_last=True, maintain_order=True).arg_sort()


def _groups(view: View, rows: pl.DataFrame, figures: list[Column], title: str = "") -> Table:
    marks = (pl.when(applies).then(pl.lit(word)) for word, applies in _MARKS.items())
    note = rows.select(pl.concat_str(marks, separator=", ", ignore_nulls=True)).to_series()
    sizes = [Column("People" if view.tables.options["count"] else "Rows", rows["n"], count)]
    if rows["n_synthetic"].sum():
        sizes.append(Column("Synthetic", rows["n_synthetic"], count))
    if view.tables.options["person"]:
        sizes.append(Column("People", rows["n_people"], count))
    return Table(
        [Column("Group", rows["name"]), *sizes, *figures, Column("Note", note)],
        title,
        flagged=rows["is_flagged"],
        withheld=~rows["is_exact"] & rows["selection_rate"].is_null(),
        rank=rows.select(_importance(view)).to_series(),
    )


def _selection(rows: pl.DataFrame) -> list[Column]:
    compared = pl.col("impact_ratio_low", "impact_ratio_high", "shortfall")
    others = rows.select(pl.when(~pl.col("is_reference")).then(compared).name.keep())
    return [
        Column("Rate", rows["selection_rate"], percent),
        Column("Impact ratio", rows["impact_ratio"], ratio_text),
        Column.interval(others, "impact_ratio", _DECIMAL),
        Column("Adjusted p", rows["p_adjusted"], p_text),
        Column("Shortfall", others["shortfall"], count),
    ]


def _printed(view: View) -> Table:
    rows, classes = view.groups, view.parts("classes")
    if view.tables.has_favorable or classes is None:
        errors = [Column(n.upper(), rows[n], percent) for n in ("tpr", "fpr") if n in rows]
        return _groups(view, rows, [*_selection(rows), *errors])
    figures = [Column("Accuracy", rows["accuracy"], percent)]
    for own in classes.partition_by("part"):
        shares = rows["name"].replace_strict(own["name"], own["selection_rate"], default=None)
        figures.append(Column(str(own["part"][0]), shares, percent))
    return _groups(view, rows, figures)


def _errors(view: View) -> Iterator[Table]:
    rows = view.groups
    given = [name for name in _BY_LABEL if name in rows and rows[name].count()]
    if figures := [Column(_BY_LABEL[name][0], rows[name], _BY_LABEL[name][1]) for name in given]:
        columns = [Column("Group", rows["name"]), Column("Rows", rows["n"], count), *figures]
        yield Table(columns, f"By {view.by}", withheld=~rows["has_labels"])


def _dots(view: View, rows: pl.DataFrame, title: str, top: float, colors: Colors) -> Table:
    """Each group's rate and interval, against the band from four fifths of the reference's."""
    best = rows.filter("is_reference")["selection_rate"].drop_nulls()
    bars = Bars(
        rows["selection_rate"],
        (0, top),
        _PERCENT,
        [colors.get(name, GREY) for name in rows["name"]],
        ends=(rows["selection_rate_low"], rows["selection_rate_high"]),
        band=(FOUR_FIFTHS * best[0], best[0]) if best.len() else None,
    )
    return replace(_groups(view, rows, _selection(rows)[:2], title), bars=[bars], most=_MOST_DRAWN)


def _top(tables: Iterable[pl.DataFrame]) -> float:
    """The end of a scale. A small group's rate, and its wide interval, may run off it."""
    counts = (~pl.col("is_small") | pl.col("is_reference")) | pl.col("is_small").all()
    reach = pl.coalesce("selection_rate_high", "selection_rate").filter(counts).max()
    return max(filter(None, (rows.select(reach).item() for rows in tables)), default=1)


def _classes(view: View, colors: Colors) -> Iterator[Table]:
    if (rows := view.parts("classes")) is not None:
        for own in rows.sort("part", "is_unknown", "name").partition_by("part"):
            yield _dots(view, own, f"{own['part'][0]}, by {view.by}", _top([rows]), colors)


def _chart(view: View, name: str, colors: Colors) -> list[Chart]:
    rows = view.parts(name)
    if rows is None or not rows["name"].is_in(list(colors)).any():
        return []
    draw = {"periods": _trend, "curve": _curve, "calibration": _calibration}[name]
    return [Chart(partial(draw, rows, colors), "A line for each of the main groups.")]


def _ratios(rows: pl.DataFrame, colors: Colors, width: float) -> "Axes":
    """To the best group that is drawn: a small one's luck would sink every line at once."""
    rows, rate = rows.filter(pl.col("name").is_in(list(colors))), pl.col("selection_rate")
    axes = lines(rows.with_columns(y=(rate / rate.max().over("part")).round(2)), colors, width)
    axes.axhspan(FOUR_FIFTHS, 1, color=BAND, linewidth=0, zorder=0)
    axes.set(ylim=(0, 1.05), ylabel="Rate over the highest of these")
    return axes


def _trend(periods: pl.DataFrame, colors: Colors, width: float) -> "Axes":
    periods = periods.drop_nulls("part").with_columns(x=pl.col("part").rle_id())
    axes, order = _ratios(periods, colors, width), periods["part"].unique(maintain_order=True)
    step = ceil(len(order) / width * 1.2) or 1  # A label takes 1.2 inches.
    axes.set_xticks(range(0, len(order), step), [printable(part)[:16] for part in order[::step]])
    return axes


def _curve(cutoffs: pl.DataFrame, colors: Colors, width: float) -> "Axes":
    axes = _ratios(cutoffs.with_columns(x=100 * pl.col("share")), colors, width)
    axes.set(xlim=(100, 0), xlabel="Share of everyone that passes the cut-off, %")
    return axes


def _calibration(tenths: pl.DataFrame, colors: Colors, width: float) -> "Axes":
    rate = "base_rate" if "base_rate" in tenths else "adverse_rate"
    axes = lines(tenths.with_columns(x="mean_score", y=pl.col(rate).round(2)), colors, width)
    if tenths["mean_score"].is_between(0, 1).all():
        axes.plot([0, 1], [0, 1], color=MUTED, linewidth=1, linestyle="dashed", zorder=1)
    axes.set(xlabel="Mean score in each tenth of the group", ylabel=in_words(rate))
    return axes


def _gaps(view: View, name: str, option: str) -> list[Table]:
    """Each group against the largest, in each stratum or period.

    A rounded gap, without sizes or rates, leaves nothing to subtract from a group's total.
    """
    known = view.known.filter("is_exact").sort("n")["name"]
    if (rows := view.parts(name)) is None or known.is_empty():
        return []
    others = rows.filter(pl.col("name").is_in(known[:-1].implode()))
    rows = others.join(rows.filter(name=known[-1]), "part", nulls_equal=True)
    clearness = pl.col("selection_rate_high") - pl.col("selection_rate_low_right")
    rows = rows.filter(clearness.is_not_null()).sort(clearness, "part", "name")
    gaps = (100 * (rows["selection_rate"] - rows["selection_rate_right"])).round()
    columns = [Column(view.tables.options[option], rows["part"]), Column("Group", rows["name"])]
    if view.min_cell <= 1:
        columns += [
            Column("Rows", rows["n"], count),
            Column("Rate", rows["selection_rate"], percent),
        ]
    columns.append(Column(f"Gap to {known[-1]}, in points", gaps, signed("{:z.0f}".format)))
    note = "The clearest gaps come first. Those of too few people on either side are left out."
    return [Table(columns, note=note, most=_MOST_PARTS)] if rows.height else []


def row_sections(real: RealRows, min_cell: int) -> Iterator[Section]:
    """What only the rows can tell. A column that is no true proxy makes no subgroup either."""
    if (found := proxies(real)).height:
        yield _proxies(found)
    if not real.counts.has_favorable:
        return
    # A group's rate beside everyone else's, or an exact size, could give a withheld one away.
    echoes = set(found.drop_nulls("note")["column"])
    rows = subgroups(real, "selection_rate", MOST_SUBGROUPS, echoes, with_groups=False)
    rows = rows.filter(pl.col("n") >= min_cell)
    columns = [
        Column("Subgroup", rows["subgroup"]),
        Column("Rows, roughly", rows["n"].round_sig_figs(1), count),
        Column("Rate", rows["rate"].round(2), _PERCENT),
        Column("Everyone else", rows["rate_elsewhere"].round(2), _PERCENT),
    ]
    if rows.height:
        yield _section("Subgroups that do worst", [Table(columns)])


def _proxies(found: pl.DataFrame) -> Section:
    strong = found.filter(pl.col("strength") >= LEAST_STRENGTH)
    is_listed = pl.row_index().over("sensitive") < _MOST_PROXIES
    rows = strong.filter(pl.col("note").is_null()).filter(is_listed)
    bars = Bars(rows["strength"], (0, 1), _PERCENT, [GREY] * rows.height)
    listed = rows.select("column", "strength", proxy_for="sensitive")
    table = Table.of(listed, {"strength": percent}, bars=[bars])
    blocks: list[str | Table] = [table if rows.height else "No other column is a proxy by itself."]
    for rows in strong.drop_nulls("note").partition_by("note"):
        names = and_list(rows["column"].unique(maintain_order=True).to_list())
        blocks.append(f"A column that {rows['note'][0]} is not counted: {names}.")
    return _section("Proxies", blocks)

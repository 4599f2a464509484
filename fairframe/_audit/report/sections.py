"""An audit's report: the answer, then the law's tables, then the detail."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import polars as pl

from fairframe._audit.features import RealRows
from fairframe._audit.proxies import LEAST_STRENGTH, proxies
from fairframe._audit.report import findings
from fairframe._audit.report.local_law import law_section
from fairframe._audit.report.views import View, Views, views
from fairframe._audit.subgroups import MOST_SUBGROUPS, subgroups
from fairframe._audit.tables import Tables
from fairframe._errors import printable
from fairframe._output import words
from fairframe._output.charts import lines, palette
from fairframe._output.report import Chart, Dots, Report, Section, Table, marked, span_of
from fairframe._output.words import Kind, and_list, count, percent, rough_percent
from fairframe._verdicts.breakdown import FOUR_FIFTHS

_MOST_DRAWN, _LEAST_DRAWN = 16, 4  # The groups that fit the first page, and the least for a column.
_MOST_PARTS, _MOST_PROXIES, _MOST_TICKS = 10, 6, 6
_CAVEAT = "Four fifths is a rule of thumb for where to look closer, and not a legal verdict."
_NOTES = {
    "Who is selected": "Each group's rate, with its 95% interval. The green band runs from four "
    "fifths of the reference group's rate up to that rate.",
    "Groups": "The impact ratio is a group's rate over the reference group's. An adjusted p below "
    "0.05 means that the gap is more than chance. The shortfall is how many more would have had "
    "the outcome at the reference's rate.",
    "Against the label": "TPR and FPR are the true and the false positive rate.",
    "Each class": "The share of each group in the class. If it is unwanted, less is no harm.",
    "Over time": "A gap can come and go. Periods with few people are unsteady by chance alone.",
    "Within strata": "Among many strata, some gaps are wide by chance alone.",
    "At every cut-off": "A score can pass at the median and fail at the top.",
    "Calibration": "If a score means the same in every group, the lines coincide.",
    "Proxies": "The share of the uncertainty about a sensitive column that another one removes. A "
    "model can learn the first from these even when it is left out.",
    "Subgroups that do worst": "From a search of any columns. A gap here may have a fair reason.",
}
_HEADINGS = {"name": "Group", "n_people": "People", "n_synthetic": "Synthetic"}
_HEADINGS |= {"selection_rate": "Rate", "ppv": "Precision"}
_RATES: dict[str, Kind] = {"selection_rate": percent, "impact_ratio": words.ratio_text}
_TESTED = _RATES | dict.fromkeys(["impact_ratio_low", "impact_ratio_high"], words.amount)
_TESTED |= {"p_adjusted": words.p_text, "shortfall": count}
_BY_LABEL: dict[str, Kind] = dict.fromkeys(["accuracy", "tpr", "fpr", "ppv"], percent)
_BY_LABEL |= {"auc": words.amount, "calibration_slope": words.amount}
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
    """`more` makes the last sections, and is told whether any group is withheld."""
    sides, subject = views(tables, after, min_cell or 0), tables.subject
    answer, notes, scope = [], [], []
    for side in sides:
        start = f"{side.lead.side}: " if after else ""
        answer += [start + said for said in findings.answer(side)]
        notes += [start + said for said in findings.notes(side)]
        scope.append(start + findings.scope(side.every[-1].tables))
    if min_cell is None and (stored := tables.record.get("findings")):  # They knew of the scores.
        answer, notes = stored[: len(answer)], stored[len(answer) :]
    if is_withholding := not all(view.groups["is_exact"].all() for s in sides for view in s.every):
        notes.append(
            f"No outcome of fewer than {min_cell} people is shown. Where subtraction would give "
            "one away, another group is withheld too, or has only an approximate rate."
        )

    def sections() -> list[Section]:
        first, *detail = group_sections(sides)
        return [first, law_section(law, sides[0]), *detail, *more(is_withholding)]

    decision = subject.prediction or subject.ranking or subject.label
    title = f"Audit of {decision} by {and_list(tables.sensitive.names)}"
    about = title, " ".join(scope), answer, _printed(sides[0].lead), notes
    return Report(*about, sections, any(map(findings.is_alarming, sides)), tables.origin, _CAVEAT)


def group_sections(sides: Sequence[Views]) -> list[Section]:
    """The chart that shows the answer, and the detail: of one audit, or of two on one scale."""
    lead, judged = sides[0].lead, [view for side in sides for view in side.judged]
    leads = [{view.by: view for view in side.every}.get(lead.by, side.lead) for side in sides]
    simple = [*leads, *(view for view in judged if view.is_alone and view.by != lead.by)]
    colors = palette(lead.known.filter("is_exact", ~pl.col("is_small")).sort(_rank(lead))["name"])
    scale = pl.concat((view.groups for view in simple), how="diagonal_relaxed")
    most = max(_MOST_DRAWN // len(simple), _LEAST_DRAWN)
    dots = [_dots(view, view.groups, view.title, scale, most) for view in simple]
    groups = [_groups(view, view.groups, _TESTED, title=view.title) for view in judged]
    selection = {"Who is selected": dots, "Groups": groups}
    classes = {"Each class": [table for view in simple for table in _classes(view)]}
    detail: dict[str, Any] = {
        "Against the label": [table for view in judged for table in _errors(view)],
        "Over time": [*_charts(leads, "periods", colors), *_gaps(leads, "periods", "over")],
        "Within strata": list(_gaps(leads, "strata", "strata")),
        "At every cut-off": list(_charts(leads, "curve", colors)),
        "Calibration": list(_charts(leads, "calibration", colors)),
    }
    parts = selection | detail | classes if lead.tables.has_favorable else classes | detail
    sheets = {"Who is selected": None}  # A workbook has the same figures under "Groups".
    return [Section(h, own, _NOTES[h], sheets.get(h, "")) for h, own in parts.items()]


def _rank(view: View) -> pl.Expr:
    """The reference comes first, then the headline's group, then large ones that are behind."""
    is_worst = pl.col("name").eq_missing(pl.lit(view.worst and view.worst["name"], pl.String))
    keys = ~pl.col("is_reference"), ~is_worst, "is_unknown", "is_small", "selection_rate"
    return pl.arg_sort_by(keys, nulls_last=True, maintain_order=True).arg_sort()


def _groups(view: View, rows: pl.DataFrame, figures: Mapping[str, Kind], **options: Any) -> Table:
    sizes = ["n", "n_synthetic"] if rows["n_synthetic"].sum() else ["n"]
    sizes += ["n_people"] if view.tables.options["person"] else []
    rows = rows.with_columns(
        pl.when(~pl.col("is_reference")).then("^(impact_ratio_(low|high)|shortfall)$"),
        is_withheld=~pl.col("is_exact") & pl.col("selection_rate").is_null(),
        note=marked(_MARKS),
        _ff_rank=_rank(view),
    )
    kinds = {"name": str, **dict.fromkeys(sizes, count), **figures, "note": str}
    headings = _HEADINGS | {"n": "People" if view.tables.options["count"] else "Rows"}
    return Table(rows, kinds, headings=headings | {"part": "Class"}, **options)


def _printed(view: View) -> Table:
    if view.tables.has_favorable or (classes := view.parts("classes")) is None:
        errors = {name: percent for name in ("tpr", "fpr") if name in view.groups}
        return _groups(view, view.groups, _TESTED | errors)
    return _groups(view, classes, {"part": str, **_RATES, "tpr": percent})


def _errors(view: View) -> Iterator[Table]:
    rows = view.groups.with_columns(is_flagged=False, is_withheld=~pl.col("has_labels"))
    if kinds := {n: kind for n, kind in _BY_LABEL.items() if n in rows and rows[n].count()}:
        yield Table(rows, {"name": str, "n": count, **kinds}, view.title, headings=_HEADINGS)


def _dots(view: View, rows: pl.DataFrame, title: str, scale: pl.DataFrame, most: int) -> Table:
    """Each group's rate and interval, on a scale that holds the rates of `scale`."""
    best = rows.filter("is_reference")["selection_rate"].drop_nulls()
    band = (FOUR_FIFTHS * best[0], best[0]) if best.len() else None
    dots = Dots("selection_rate", span_of(scale, "selection_rate", 0), band)
    return _groups(view, rows, _RATES, title=title, dots=dots, most=most)


def _classes(view: View) -> Iterator[Table]:
    if (rows := view.parts("classes")) is not None:
        for own in rows.sort("part", "is_unknown", "name").partition_by("part"):
            yield _dots(view, own, f"{view.title}: {own['part'][0]}", rows, _MOST_DRAWN)


def _charts(leads: list[View], name: str, colors: Mapping[str, str]) -> Iterator[Chart]:
    for view in leads:
        rows = view.parts(name)
        if rows is not None and (rows := rows.filter(pl.col("name").is_in(list(colors)))).height:
            points, settings = _calibration(rows) if name == "calibration" else _ratios(rows)
            draw = partial(lines, points, colors, **settings)
            yield Chart(draw, "A line for each of the main groups.", view.side)


def _ratios(rows: pl.DataFrame) -> tuple[pl.DataFrame, dict[str, Any]]:
    """To the best group that is drawn: a small one's luck would sink every line at once."""
    rate = pl.col("selection_rate")
    rows = rows.drop_nulls("part").with_columns(y=(rate / rate.max().over("part")).round(2))
    axes = {"band": (FOUR_FIFTHS, 1), "ylim": (0, 1.05), "ylabel": "Rate over the highest of these"}
    if "share" in rows:
        axes |= {"xlim": (100, 0), "xlabel": "Share of everyone that passes the cut-off, %"}
        return rows.with_columns(x=100 * pl.col("share")), axes
    order = [printable(period)[:16] for period in rows["part"].unique(maintain_order=True)]
    step = 1 + len(order) // _MOST_TICKS
    axes |= {"xticks": range(0, len(order), step), "xticklabels": order[::step]}
    return rows.with_columns(x=pl.col("part").rle_id()), axes


def _calibration(tenths: pl.DataFrame) -> tuple[pl.DataFrame, dict[str, Any]]:
    rate = "base_rate" if "base_rate" in tenths else "adverse_rate"
    axes = {"xlabel": "Mean score in each tenth of the group", "ylabel": words.in_words(rate)}
    return tenths.with_columns(x="mean_score", y=pl.col(rate).round(2)), axes


def _gaps(leads: list[View], name: str, option: str) -> Iterator[Table]:
    """Each group against the largest, in each stratum or period.

    A rounded gap, without sizes or rates, leaves nothing to subtract from a group's total.
    """
    note = "The clearest gaps come first. Those of too few people on either side are left out."
    clearness = pl.col("selection_rate_high") - pl.col("selection_rate_low_right")
    gap = (100 * (pl.col("selection_rate") - pl.col("selection_rate_right"))).round()
    for view in leads:
        known = view.known.filter("is_exact").sort("n")["name"].to_list()
        if (rows := view.parts(name)) is None or not known:
            continue
        others = rows.filter(pl.col("name").is_in(known[:-1]))
        rows = others.join(rows.filter(name=known[-1]), "part", nulls_equal=True)
        rows = rows.filter(clearness.is_not_null()).sort(clearness, "part", "name")
        levels = {"n": count, "selection_rate": percent} if view.min_cell <= 1 else {}
        kinds = {"part": str, "name": str, **levels, "gap": words.signed(count)}
        headings = {"part": view.tables.options[option], "gap": f"Gap to {known[-1]}, in points"}
        if (rows := rows.select("part", "name", *levels, gap=gap)).height:
            yield Table(rows, kinds, view.side, note, _HEADINGS | headings, most=_MOST_PARTS)


def row_sections(real: RealRows, min_cell: int) -> list[Section]:
    """What only the rows can tell. A column that is no true proxy makes no subgroup either."""
    found = proxies(real)
    parts = {"Proxies": list(_proxies(found)) if found.height else []}
    if real.counts.has_favorable:
        # A group's rate beside everyone else's, or an exact size, could give a withheld one away.
        echoes = set(found.drop_nulls("note")["column"])
        rows = subgroups(real, "selection_rate", MOST_SUBGROUPS, echoes, with_groups=False)
        rough = pl.col("n").round_sig_figs(1), pl.col("rate", "rate_elsewhere").round(2)
        rows = rows.filter(pl.col("n") >= min_cell).with_columns(rough)
        kinds: dict[str, Kind] = {"subgroup": str, "n": count}
        kinds |= {"rate": rough_percent, "rate_elsewhere": rough_percent}
        table = Table(rows, kinds, headings={"n": "Rows, roughly"})
        parts["Subgroups that do worst"] = [table] if rows.height else []
    return [Section(heading, blocks, _NOTES[heading]) for heading, blocks in parts.items()]


def _proxies(found: pl.DataFrame) -> Iterator[str | Table]:
    strong = found.filter(pl.col("strength") >= LEAST_STRENGTH)
    is_listed = pl.row_index().over("sensitive") < _MOST_PROXIES
    rows = strong.filter(pl.col("note").is_null()).filter(is_listed)
    kinds: dict[str, Kind] = {"column": str, "strength": percent, "sensitive": str}
    table = Table(rows, kinds, headings={"sensitive": "Proxy for"}, dots=Dots("strength", (0, 1)))
    yield table if rows.height else "No other column is a proxy by itself."
    for rows in strong.drop_nulls("note").partition_by("note"):
        names = and_list(rows["column"].unique(maintain_order=True))
        yield f"A column that {rows['note'][0]} is not counted: {names}."

"""The gaps as a `Report`, from the figures that may be shown."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

import polars as pl

from fairframe._gaps import findings
from fairframe._gaps.figures import LIMIT, Figures
from fairframe._gaps.findings import FAIR, IS_WIDE, SIZE, amount_kind, rough_percent
from fairframe._gaps.shown import Shown
from fairframe._output.charts import GREY, palette
from fairframe._output.report import Bars, Column, Kind, Report, Section, Table, Tile
from fairframe._output.words import (
    and_list,
    count,
    counted,
    in_words,
    p_text,
    percent,
    ratio_text,
    signed,
)

_GAP = "A gap is how far a group falls short of the reference, as a share of the reference."
_ERROR = "An error is the prediction less the outcome. MAE is its mean size, and bias its mean."
_HEADINGS = {"mae": "MAE", "rmse": "RMSE", "mae_ratio": "MAE ratio", "p_adjusted": "Adjusted p"}
_WITH_INTERVALS = ("mean_gap", "mean_difference", "mae_ratio", "bias", "direct", "adjusted_gap")
_MORE_TILES = {
    "Median gap": ("groups", "median_gap"),
    "Gap in variable pay": ("variable", "mean_gap"),
    "Adjusted gap": ("explained", "adjusted_gap"),
}
_AFTER_HEADLINE = r" (?=That (?:is more than|could be) chance\.)"
_MOST_ON_PAGE_ONE, _MOST_IN_QUARTERS = 8, 12


def report(figures: Shown) -> Report:
    question, breakdown, rows = figures.question, figures.question.breakdown, figures.table()
    errors = question.prediction and f"Errors of {question.prediction}"
    title = errors or f"Gaps in {question.noun}"
    n = min(int(rows["n"].sum()), figures.facts["input"]["rows"])  # Probabilities are rounded.
    size = counted(n, "employee" if question.variable else "row")
    if breakdown.people.column and not question.variable:
        size += f" of {rows['n_people'].sum():,} people (by {breakdown.people.column})"
    weighted = f", weighted by {breakdown.roles.weight}" if breakdown.roles.weight else ""
    alone = [each for each in figures.comparisons if len(each.sensitive.keys) == 1] or [figures]
    tiles = [tile for each in alone for tile in _tiles(each, has_more=each is figures)]
    answers, notes = findings.findings(figures)
    return Report(
        title=f"{title} by {and_list(figures.sensitive.names)}",
        scope=f"{size} in {counted(rows.height, 'group')}{weighted}.",
        findings=[*re.split(_AFTER_HEADLINE, answers[0], maxsplit=1), *answers[1:]],
        table=_table(figures, question.subject),
        notes=notes,
        tiles=tiles,
        sections=partial(_sections, figures, alone),
        is_flagged=any(tile.is_flagged for tile in tiles),
        origin=figures.facts,
        caveat="A gap shows where to look closer. It is not a legal verdict.",
    )


def _tiles(figures: Figures, has_more: bool) -> Iterator[Tile]:
    """The widest gap and, with `has_more`, that group's other gaps."""
    table = figures.question.subject
    main, kind = _main(figures, table)
    for worst in findings.ranked(figures, table).with_columns(flag=IS_WIDE).head(1).to_dicts():
        who = f"{worst['name']} against {findings.reference(figures, table)['name']}"
        heading = _HEADINGS.get(main, in_words(main))
        if main == "mean_gap" and worst["rounded_to"]:
            heading, kind = f"{heading}, rounded", rough_percent
        yield Tile(heading, worst[main], kind, who, worst["flag"])
        if has_more and main == "mean_gap" and not figures.facts["is_binary"]:
            for label, (name, column) in _MORE_TILES.items():
                if (rows := figures.table(name)).height:
                    gaps = rows.filter(group=worst["group"])[column].drop_nulls()
                    yield from (Tile(label, gap, percent, who, abs(gap) >= LIMIT) for gap in gaps)


def _main(figures: Figures, table: str) -> tuple[str, Kind]:
    """The column that a table is about, and how it is written."""
    if table == "errors":
        return "mae_ratio", ratio_text
    rows = figures.table(table).filter(pl.col("mean_gap").is_null(), ~pl.col("is_reference"))
    if rows["mean_difference"].count():
        return "mean_difference", signed(amount_kind(figures))
    return "mean_gap", percent


def _sections(figures: Figures, alone: list[Figures]) -> Iterator[Section]:
    groups = (each.table().sort("is_unknown", -pl.col("n"), "group") for each in alone)
    colors = palette(name for rows in groups for name in rows["name"])
    first = figures.question.subject
    tables = [_table(each, first, colors) for each in alone]
    yield Section("Overview", tables, _ERROR if first == "errors" else _GAP, sheet=None)
    if (rows := figures.table("pay_report")).height:
        yield _pay(figures, rows)
    for name in dict.fromkeys([first, "groups"]):
        every = dict.fromkeys([*figures.comparisons, figures])
        yield Section(in_words(name), [_table(each, name) for each in every])
    if (rows := figures.table("quartiles")).height and not figures.facts["is_binary"]:
        yield _distributions(rows, colors)
    if (rows := figures.table("explained")).height:
        yield _explained(figures, rows)
    for view, name in figures.question.part_names.items():
        yield Section(f"By {name}", [_table(figures, view)], _GAP)


def _columns(rows: pl.DataFrame, kinds: Mapping[str, Kind], main: str) -> Iterator[Column]:
    """Those that hold a figure, and the `main` one, in which a withheld row says that it is."""
    for name, kind in kinds.items():
        if name in rows and (rows[name].count() or name == main):
            yield Column(_HEADINGS.get(name, in_words(name)), rows[name], kind)
            if name in _WITH_INTERVALS and rows[f"{name}_low"].count():
                yield Column.interval(rows, name, kind)


def _table(figures: Figures, name: str, colors: Mapping[str, str] | None = None) -> Table:
    """A table that compares groups. With `colors` it is the short one of page one, with a chart."""
    main, kind = _main(figures, name)
    amount = amount_kind(figures, name if name == "errors" else "groups")
    kinds = {"mae": amount, "mean": amount, main: kind, "bias": signed(amount_kind(figures, name))}
    kinds["rounded_to"] = amount if main == "mean_difference" else percent
    if colors is None:
        kinds |= {"rmse": amount, "weighted_mean": amount, "p_adjusted": p_text}
        kinds |= {} if figures.facts["is_binary"] else {"median": amount, "median_gap": percent}
    is_reference, is_unknown = pl.col("is_reference"), pl.col("is_unknown")
    note = pl.when(is_reference).then(pl.lit("reference")).when(is_unknown).then(pl.lit("unknown"))
    note = note.when(IS_WIDE, main == "mean_gap").then(pl.lit(f"{LIMIT:.0%} or more"))
    best = pl.col("name", "is_withheld").filter(is_reference).first().over("_ff_within")
    rows = figures.table(name).with_columns(
        pl.when(~is_reference).then("^(mean_gap|median_gap|mean_difference|mae_ratio).*$"),
        best.name.prefix("best_"),
        dot=main,
        flag=IS_WIDE & ~is_unknown,
        note=note.otherwise(pl.lit("")),
        rank=pl.struct(~is_reference, "is_small", size=-SIZE.fill_null(-1)).rank("ordinal"),
    )
    if part := figures.question.part_names.get(name):  # Each row names its part's reference.
        is_withheld = pl.col("is_withheld") | pl.col("best_is_withheld")
        has_rival = pl.col("best_name").is_not_null()
        rows = rows.filter(~is_reference, ~is_unknown).with_columns(is_withheld & has_rival)
    by = in_words(and_list(figures.sensitive.names))
    shown = [Column(by, rows["name"]), Column("People", rows["n_people"], count)]
    if part:
        own = Column(in_words(part), rows["_ff_within"].str.strip_prefix(f"{part} "))
        shown = [own, *shown, Column("Against", rows["best_name"].fill_null("nobody"))]
    shown += [*_columns(rows, kinds, main), Column("Note", rows["note"])]
    table = Table(shown, flagged=rows["flag"], withheld=rows["is_withheld"], rank=rows["rank"])
    if colors is None or not rows[main].count():
        return table
    ends, band = (rows[f"{main}_low"], rows[f"{main}_high"]), FAIR.get(main)
    large = (end.filter(~rows["is_small"]) for end in ends)  # No wide interval stretches the scale.
    reach = pl.concat([rows["dot"], pl.Series(band or [0.0]), *large]).drop_nulls().to_list()
    own_colors = [colors.get(group, GREY) for group in rows["name"]]
    tick = rough_percent if main == "mean_gap" else kind
    dots = Bars(rows["dot"], (min(reach), max(reach)), tick, own_colors, ends, band)
    return replace(table, bars=[dots], most=_MOST_ON_PAGE_ONE)


def _distributions(quarters: pl.DataFrame, colors: Mapping[str, str]) -> Section:
    """Four bars for each group. Finer ones, beside its mean, would tell of its highest amounts."""
    size, tables = pl.sum("n").over("group"), []
    rows = quarters.sort(-size, maintain_order=True).with_columns(own=pl.col("n") / size)
    for own in rows.partition_by("group")[:_MOST_IN_QUARTERS]:
        name, span = own["name"][0], (0, max(rows["own"]))
        bars = Bars(own["own"], span, rough_percent, [colors.get(name, GREY)] * own.height)
        shares = own.select("quarter", of_the_group="own", of_the_quarter="share")
        kinds = dict.fromkeys(shares.columns[1:], percent)
        tables.append(Table.of(shares, kinds, title=name, bars=[bars]))
    note = "Everyone is ranked, and cut into quarters. With no gap, each holds 25% of every group."
    return Section("How each group is distributed", tables, note, across=2, sheet="Quarters")


def _pay(figures: Figures, rows: pl.DataFrame) -> Section:
    question, figure = figures.question, pl.col("figure")
    rows = rows.with_columns(group="name")
    if question.hours:
        rows = rows.with_columns(figure.str.replace("in (basic )?pay$", "in hourly ${1}pay"))
    whole = rows.filter(pl.col("category").is_null())["figure", "group", "value", "required_by"]
    whole = whole.with_columns(figure.map_elements(in_words, pl.String))
    tables = [Table.of(whole, {"value": percent}, title="The whole employer")]
    if (parts := rows.drop_nulls("category")).height:
        parts = parts.with_columns(figure.str.strip_prefix("mean gap in "))
        parts = parts.pivot("figure", index=["category", "group"], values="value")
        kinds = dict.fromkeys(parts.columns[2:], rough_percent)
        shown = parts.filter(pl.any_horizontal(pl.col(kinds).is_not_null()))
        note = "Gaps are rounded where people are few."
        if n_left := parts.height - shown.height:
            note += f" Categories that are withheld, or have nobody to compare: {n_left:,}."
        title = "Mean gaps in each category of workers (EU)"
        tables.append(Table.of(shown, kinds, title=title, note=note, most=shown.height))
    columns = {"Basic": question.basic, "Variable": question.variable}
    sources = {kind: " + ".join(f'"{name}"' for name in names) for kind, names in columns.items()}
    note = "".join(f"{kind} pay is read from {names}. " for kind, names in sources.items() if names)
    note += "Gaps in variable pay are among those who get any."
    return Section("Figures for a pay report", tables, note, sheet="Pay report")


def _explained(figures: Figures, parts: pl.DataFrame) -> Section:
    question, step = figures.question, signed(amount_kind(figures))
    roles = {"indirect": question.explain, "spurious": question.background}
    kinds = dict.fromkeys(["difference", *filter(roles.get, roles), "direct"], step)
    kinds |= {"adjusted_gap": percent, "rounded_to": amount_kind(figures)}
    columns = [Column("Group", parts["name"]), *_columns(parts, kinds, "difference")]
    tables = [Table(columns, withheld=parts["is_withheld"])]
    shares = figures.table("contributions").drop_nulls("amount").sort("group", maintain_order=True)
    if len(question.columns) > 1 and shares.height:
        shares = shares.select(pl.col("name").alias("group"), "column", "part", "amount")
        tables.append(Table.of(shares, {"amount": step}, title="Column by column"))
    note = (
        "The difference is a group's mean less the reference's. Its indirect part comes through "
        "what the group may affect, its spurious part goes with the background, and its direct "
        "part is what is left."
    )
    return Section("What other columns account for", tables, note, sheet="Explained")

"""The gaps as a `Report`, from the figures that may be shown."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

import polars as pl

from fairframe._gaps.figures import LIMIT, Figures
from fairframe._gaps.findings import (
    FAIR,
    IS_WIDE,
    amount_kind,
    findings,
    ranked,
    reference,
    rough_percent,
)
from fairframe._gaps.question import WHOLE
from fairframe._output.charts import GREY, palette
from fairframe._output.report import Bars, Column, Kind, Report, Section, Table, Tile
from fairframe._output.words import and_list, count, counted, in_words, p_text, percent, ratio_text

_GAP = "A gap is how far a group falls short of the reference, as a share of the reference."
_ERROR = "An error is the prediction less the outcome. MAE is its mean size, and bias its mean."
_MORE_TILES = {
    "Median gap": (WHOLE, "median_gap"),
    "Gap in variable pay": ("variable", "mean_gap"),
    "Adjusted gap": ("explained", "adjusted_gap"),
}
_MOST_ON_PAGE_ONE, _MOST_IN_QUARTERS = 8, 12


def report(figures: Figures) -> Report:
    question, breakdown, rows = figures.question, figures.question.breakdown, figures.table()
    first, title = WHOLE, f"Gaps in {question.noun}"
    if question.prediction:
        first, title = "errors", f"Errors of {question.prediction}"
    n = min(int(rows["n"].sum()), figures.facts["input"]["rows"])  # Probabilities are rounded.
    size = counted(n, "employee" if question.variable else "row")
    if breakdown.people.column and not question.variable:
        size += f" of {rows['n_people'].sum():,} people (by {breakdown.people.column})"
    weighted = f", weighted by {breakdown.roles.weight}" if breakdown.roles.weight else ""
    alone = [each for each in figures.comparisons if len(each.sensitive.keys) == 1] or [figures]
    tiles = [tile for each in alone for tile in _tiles(each, first, has_more=each is figures)]
    answers, notes = findings(figures)
    return Report(
        title=f"{title} by {and_list(figures.sensitive.names)}",
        scope=f"{size} in {counted(rows.height, 'group')}{weighted}.",
        findings=answers,
        table=_table(figures, first),
        notes=notes,
        tiles=tiles,
        sections=partial(_sections, figures, alone, first),
        is_flagged=any(tile.is_flagged for tile in tiles),
        origin=figures.facts,
        caveat="A gap shows where to look closer. It is not a legal verdict.",
    )


def _tiles(figures: Figures, table: str, has_more: bool) -> Iterator[Tile]:
    """The widest gap and, with `has_more`, that group's other gaps."""
    main, heading, kind = _main(figures, table)
    for worst in ranked(figures, table).head(1).iter_rows(named=True):
        who = f"{worst['name']} against {reference(figures, table)['name']}"
        if main == "mean_gap" and worst["rounded_to"]:
            heading, kind = f"{heading}, rounded", rough_percent
        yield Tile(heading, worst[main], kind, who, worst["is_flagged"])
        if has_more and main == "mean_gap" and not figures.facts["is_binary"]:
            for label, (name, column) in _MORE_TILES.items():
                if (rows := figures.table(name)).height:
                    gaps = rows.filter(group=worst["group"])[column].drop_nulls()
                    yield from (Tile(label, gap, percent, who, abs(gap) >= LIMIT) for gap in gaps)


def _main(figures: Figures, table: str) -> tuple[str, str, Kind]:
    """The column that a table is about, with its heading and its kind."""
    if table == "errors":
        return "mae_ratio", "Ratio of errors", ratio_text
    rows = figures.table(table).filter(pl.col("mean_gap").is_null(), ~pl.col("is_reference"))
    if rows["mean_difference"].count():
        return "mean_difference", "Difference", amount_kind(figures, sign="+")
    return "mean_gap", "Mean gap", percent


def _sections(figures: Figures, alone: list[Figures], first: str) -> Iterator[Section]:
    groups = (each.table().sort("is_unknown", -pl.col("n"), "group") for each in alone)
    colors = palette(name for rows in groups for name in rows["name"])
    tables = [_table(each, first, colors) for each in alone]
    yield Section("Overview", tables, _GAP if first == WHOLE else _ERROR, sheet=None)
    if (rows := figures.table("pay_report")).height:
        yield _pay(figures, rows)
    for name in dict.fromkeys([first, WHOLE]):
        every = dict.fromkeys([*figures.comparisons, figures])
        yield Section(in_words(name), [_table(each, name) for each in every])
    if (rows := figures.table("quartiles")).height and not figures.facts["is_binary"]:
        rows, tables = rows.sort(-pl.sum("n").over("group"), maintain_order=True), []
        for own in rows.partition_by("group")[:_MOST_IN_QUARTERS]:
            name = own["name"][0]
            bars = Bars(own["share"], (0, 1), rough_percent, [colors.get(name, GREY)] * own.height)
            shares = own["quarter", "share"]
            tables.append(Table.of(shares, {"share": percent}, title=name, bars=[bars]))
        yield Section("Who fills each quarter", tables, across=2, sheet="Quarters")
    if (rows := figures.table("explained")).height:
        yield _explained(figures, rows)
    for view, name in figures.question.part_names.items():
        yield Section(f"By {name}", [_table(figures, view)], _GAP)


def _table(figures: Figures, name: str, colors: Mapping[str, str] | None = None) -> Table:
    """A table that compares groups. With `colors` it is the short one of page one, with a chart."""
    rows, (main, heading, kind) = figures.table(name), _main(figures, name)
    amount = amount_kind(figures, name if name == "errors" else WHOLE)
    kinds = {"mae": ("MAE", amount), "mean": ("Mean", amount), main: (heading, kind)}
    kinds["rounded_to"] = ("Rounded to", amount if main == "mean_difference" else percent)
    kinds["bias"] = ("Bias", amount_kind(figures, name, "+"))
    if colors is None:
        kinds |= {"rmse": ("RMSE", amount), "weighted_mean": ("Weighted mean", amount)}
        kinds["p_adjusted"] = ("Adjusted p", p_text)
        if not figures.facts["is_binary"]:
            kinds |= {"median": ("Median", amount), "median_gap": ("Median gap", percent)}
    is_reference, is_flagged = pl.col("is_reference"), IS_WIDE & ~pl.col("is_unknown")
    best = pl.col("name", "n_people", "is_withheld").filter(is_reference).first().over("_ff_within")
    marks = {"reference": is_reference, "unknown": pl.col("is_unknown")}
    marks[f"{LIMIT:.0%} or more"] = is_flagged & (main == "mean_gap")
    size = pl.col(main).log() if name == "errors" else pl.col(main)
    rows = rows.with_columns(
        pl.when(~is_reference).then("^(mean_gap|median_gap|mean_difference|mae_ratio).*$"),
        best.name.prefix("best_"),
        dot=main,
        is_flagged=is_flagged,
        note=pl.coalesce(
            *(pl.when(holds).then(pl.lit(m)) for m, holds in marks.items()), pl.lit("")
        ),
        rank=pl.struct(~is_reference, "is_small", -size.abs().fill_null(-1)).rank("ordinal"),
    )
    if part := figures.question.part_names.get(name):  # Each row names its part's reference.
        rows = rows.filter(~is_reference, ~pl.col("is_unknown"))
        rows = rows.with_columns(
            pl.col("is_withheld") | pl.col("best_is_withheld").fill_null(False)
        )
    by = in_words(and_list(figures.sensitive.names))
    shown = [Column(by, rows["name"]), Column("People", rows["n_people"], count)]
    if part:
        its_size = Column("Its people", rows["best_n_people"], count)
        shown.insert(0, Column(in_words(part), rows["_ff_within"].str.strip_prefix(f"{part} ")))
        shown.append(Column("Against", rows["best_name"].fill_null("nobody"), beside=its_size))
    for column, (words, write) in kinds.items():
        if column in rows and (rows[column].count() or column == main):
            shown.append(Column(words, rows[column], write))
            if column in (main, "bias") and rows[f"{column}_low"].count():
                shown.append(Column.interval(rows, column, write))
    shown.append(Column("Note", rows["note"]))
    table = Table(shown, "", "", rows["is_flagged"], rows["is_withheld"], rank=rows["rank"])
    if colors is None or not rows[main].count():
        return table
    ends, band = (rows[f"{main}_low"], rows[f"{main}_high"]), FAIR.get(main)
    large = (end.filter(~rows["is_small"]) for end in ends)  # No wide interval stretches the scale.
    reach = pl.concat([rows["dot"], pl.Series(band or [0.0]), *large]).drop_nulls().to_list()
    own_colors = [colors.get(group, GREY) for group in rows["name"]]
    tick = rough_percent if main == "mean_gap" else kind
    dots = Bars(rows["dot"], (min(reach), max(reach)), tick, own_colors, ends, band)
    return replace(table, bars=[dots], most=_MOST_ON_PAGE_ONE)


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
    basic = f"Basic pay is {' + '.join(question.basic)}. " if question.basic else ""
    note = f"{basic}Variable pay is {' + '.join(question.variable)}, among those who get any."
    return Section("Figures for a pay report", tables, note, sheet="Pay report")


def _explained(figures: Figures, parts: pl.DataFrame) -> Section:
    question, step = figures.question, amount_kind(figures, sign="+")
    roles = {"difference": True, "indirect": question.explain, "spurious": question.background}
    columns = [Column("Group", parts["name"])]
    columns += [Column(in_words(part), parts[part], step) for part in roles if roles[part]]
    for name, kind in {"direct": step, "adjusted_gap": percent}.items():
        if parts[name].count():
            columns.append(Column(in_words(name), parts[name], kind))
            columns.append(Column.interval(parts, name, kind))
    if "rounded_to" in parts and parts["rounded_to"].count():
        columns.append(Column("Parts rounded to", parts["rounded_to"], amount_kind(figures)))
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

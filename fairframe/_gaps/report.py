"""The gaps as a `Report`, from the figures that may be shown."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

import polars as pl

from fairframe._gaps.figures import LIMIT, Figures
from fairframe._gaps.findings import FAIR, IS_WIDE, SIZE, amount_kind, findings, ranked
from fairframe._gaps.shown import Shown
from fairframe._output import words
from fairframe._output.report import Dots, Report, Section, Table, marked, span_of, with_interval
from fairframe._output.words import Kind, and_list, counted, in_words, percent, rough_percent

_GAP = "A gap is how far a group falls short of the reference, as a share of the reference."
_ERROR = "An error is the prediction less the outcome. MAE is its mean size, and bias its mean."
_QUARTERS = "Everyone is ranked, and cut into quarters. With no gap, each holds 25% of every group."
_SPLIT = (
    "The difference is a group's mean less the reference's. Its indirect part comes through what "
    "the group may affect, its spurious part goes with the background, and its direct part is "
    "what is left."
)
_KINDS: dict[str, Kind] = {"mean_gap": percent, "mae_ratio": words.ratio_text}
_MOST_ON_PAGE_ONE = 8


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
    answers, notes = findings(figures)
    return Report(
        title=f"{title} by {and_list(figures.sensitive.names)}",
        scope=f"{size} in {counted(rows.height, 'group')}{weighted}.",
        findings=answers,
        table=_table(figures, question.subject),
        notes=notes,
        sections=partial(_sections, figures, alone),
        is_flagged=any(ranked(each, question.subject).filter(IS_WIDE).height for each in alone),
        origin=figures.facts,
        caveat="A gap shows where to look closer. It is not a legal verdict.",
    )


def _sections(figures: Figures, alone: list[Figures]) -> Iterator[Section]:
    first = figures.question.subject
    tables = [_table(each, first, is_short=True) for each in alone]
    yield Section("Overview", tables, _ERROR if first == "errors" else _GAP, sheet=None)
    if (rows := figures.table("pay_report")).height:
        yield _pay(figures, rows)
    for name in dict.fromkeys([first, "groups"]):
        every = dict.fromkeys([*figures.comparisons, figures])
        yield Section(in_words(name), [_table(each, name) for each in every])
    if (rows := figures.table("quartiles")).height and not figures.facts["is_binary"]:
        yield Section("Quarters", _quarters(rows), _QUARTERS)
    if (rows := figures.table("explained")).height:
        yield Section("What other columns account for", _split(figures, rows), _SPLIT, "Explained")
    for view, name in figures.question.part_names.items():
        yield Section(f"By {name}", [_table(figures, view)], _GAP)


def _given(rows: pl.DataFrame, kinds: Mapping[str, Kind], main: str) -> dict[str, Kind]:
    """Those that hold a figure, and the `main` one, in which a withheld row says that it is."""
    given = [name for name in rows.columns if rows[name].count() or name == main]
    return {name: kind for name, kind in kinds.items() if name in given}


def _table(figures: Figures, name: str, is_short: bool = False) -> Table:
    """A table that compares groups. The short one, for the first page, has a chart."""
    rows, amount = figures.table(name), amount_kind(figures, name if name == "errors" else "groups")
    is_reference, is_unknown = pl.col("is_reference"), pl.col("is_unknown")
    main = "mae_ratio" if name == "errors" else "mean_gap"
    if rows.filter(~is_reference, pl.col(main).is_null(), SIZE.is_not_null()).height:
        main = "mean_difference"
    kind = _KINDS.get(main, words.signed(amount))
    kinds: dict[str, Kind] = {"part": str, "name": str, "n_people": words.count, "against": str}
    kinds |= {"mae": amount, "mean": amount, **with_interval(main, kind)}
    kinds |= with_interval("bias", words.signed(amount))
    kinds["rounded_to"] = amount if main == "mean_difference" else percent
    if not is_short:
        kinds |= {"rmse": amount, "weighted_mean": amount, "p_adjusted": words.p_text}
        kinds |= {} if figures.facts["is_binary"] else {"median": amount, "median_gap": percent}
    is_flagged = IS_WIDE & ~is_unknown & ~is_reference
    marks = {"reference": is_reference, "unknown": is_unknown}
    rows = rows.with_columns(
        pl.when(~is_reference).then(f"^{main}_(low|high)$"),
        is_flagged=is_flagged,
        note=marked(marks | {f"{LIMIT:.0%} or more": is_flagged & (main == "mean_gap")}),
        _ff_rank=pl.struct(~is_reference, "is_small", size=-SIZE.fill_null(-1)).rank("ordinal"),
    )
    headings = {"name": in_words(and_list(figures.sensitive.names)), "n_people": "People"}
    if part := figures.question.part_names.get(name):  # Each row names its part's reference.
        rival = pl.col("name").filter(is_reference).first().over("_ff_within")
        is_hidden = (pl.col("is_withheld") & is_reference).any().over("_ff_within")
        rows = rows.with_columns(
            part=pl.col("_ff_within").str.strip_prefix(f"{part} "),
            against=rival.fill_null("nobody"),
            is_withheld=(pl.col("is_withheld") | is_hidden) & rival.is_not_null(),
        )
        rows, headings["part"] = rows.filter(~is_reference, ~is_unknown), in_words(part)
    table = Table(rows, _given(rows, kinds | {"note": str}, main), headings=headings)
    if not is_short or not rows[main].count():
        return table
    dots = Dots(main, span_of(rows, main, *FAIR.get(main, [0])), FAIR.get(main))
    return replace(table, dots=dots, most=_MOST_ON_PAGE_ONE)


def _quarters(rows: pl.DataFrame) -> list[Table]:
    """Finer steps, beside a group's mean, would tell of its highest amounts."""
    own = pl.col("n") / pl.sum("n").over("group")
    kinds, tables = dict.fromkeys(rows["quarter"], percent), []
    for title, share in {"Of each group": own, "Of each quarter": pl.col("share")}.items():
        shares = rows.select("quarter", share=share, group="name").pivot("quarter", index="group")
        tables.append(Table.of(shares, kinds, title=title))
    return tables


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


def _split(figures: Figures, parts: pl.DataFrame) -> list[Table]:
    question, step = figures.question, words.signed(amount_kind(figures))
    roles = {"indirect": question.explain, "spurious": question.background}
    kinds = {"name": str, **dict.fromkeys(["difference", *filter(roles.get, roles)], step)}
    kinds |= with_interval("direct", step) | with_interval("adjusted_gap", percent)
    kinds = _given(parts, kinds | {"rounded_to": amount_kind(figures)}, "difference")
    tables = [Table(parts, kinds, headings={"name": "Group"})]
    shares = figures.table("contributions").drop_nulls("amount").sort("group", maintain_order=True)
    if len(question.columns) > 1 and shares.height:
        shares = shares.select(pl.col("name").alias("group"), "column", "part", "amount")
        tables.append(Table.of(shares, {"amount": step}, title="Column by column"))
    return tables

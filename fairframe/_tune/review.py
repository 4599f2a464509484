"""The page of `Tuning.to_html`: what was asked, what was tried, and what it cost."""

from typing import Any

import polars as pl

from fairframe import __version__
from fairframe._audit.api import Audit
from fairframe._errors import listing
from fairframe._output.charts import as_image, chart_style
from fairframe._output.grid import Grid
from fairframe._output.html import render
from fairframe._output.words import UNDEFINED, percent
from fairframe._tune import notes
from fairframe._tune.estimates import MEASURES
from fairframe._tune.plots import plot_frontier
from fairframe._tune.search import Search

_MOST_GROUPS = 200


def as_page(tuning: Any, search: Search) -> str:
    worse = list(notes.worse(tuning.estimates))
    with chart_style():
        chart = as_image(plot_frontier(tuning.frontier, search.goal, None).axes[0])
    shown = tuning.targets.drop("is_reference", "note", "pull_threshold", "hidden_columns")
    return render(
        __package__,
        "review.html",
        title="Record of a tuning",
        is_met=tuning.met,
        notes=[note for note in tuning.notes if note not in worse],
        worse=worse,
        asked=_asked(search),
        estimates=_grid(_estimates(tuning.estimates)),
        chart=chart,
        trials=_grid(_trials(tuning.frontier)),
        audits={"Before": _groups(search.trials[0].audit), "After": _groups(tuning.audit)},
        targets=_grid(shown),
        version=__version__,
    )


def _asked(search: Search) -> dict[str, Any]:
    folds, goal = search.folds, search.goal
    job, model = folds.study.job, folds.model
    favorable = job.spec.outcome.favorable
    return {
        "Goal": str(goal),
        "Accepted": f"the top {percent(goal.select)}"
        if goal.select
        else "by the model's threshold",
        f"Most {goal.cost} to give up": "no limit" if goal.max_loss is None else goal.max_loss,
        "Label": job.spec.outcome.name
        + (f", favorable if {listing(favorable)}" if favorable else ""),
        "Sensitive columns": ", ".join(model.sensitive),
        "Model": " ".join(repr(model.estimator).split()),
        "Columns that it read": ", ".join((*model.numbers, *model.categories)),
        "Method": job.method.name,
        "Judged on": f"{len(folds.cases):,} real rows, in {len(folds)} folds",
        "Seed": job.seed,
    }


def _estimates(estimates: pl.DataFrame) -> pl.DataFrame:
    def span(side: str) -> list[str]:
        ends = estimates[f"{side}_low", f"{side}_high"].rows()
        return [UNDEFINED if low is None else f"{low:.3f} to {high:.3f}" for low, high in ends]

    return estimates.select(
        *("measure", "before", pl.Series("before, 95% interval", span("before"))),
        *("after", pl.Series("after, 95% interval", span("after"))),
        change=pl.col("after") - pl.col("before"),
    )


def _trials(frontier: pl.DataFrame) -> pl.DataFrame:
    changed = pl.col("rows_added") + pl.col("rows_relabeled")
    verdict = pl.concat_str(
        pl.when(changed == 0).then(pl.lit("as it is")),
        pl.when("is_chosen").then(pl.lit("chosen")),
        pl.when("is_met").then(pl.lit("meets the goal")).otherwise(pl.lit("misses the goal")),
        separator=", ",
        ignore_nulls=True,
    )
    how = "rows_relabeled" if frontier["rows_relabeled"].sum() else "rows_added"
    return frontier.select(verdict.alias("table"), how, *MEASURES)


def _groups(audit: Audit) -> Grid:
    groups = audit.groups
    names = groups.columns[: groups.columns.index("n")]
    measures = "n", "selection_rate", "impact_ratio", "tpr", "fpr", "ppv", "accuracy"
    return _grid(pl.DataFrame([groups.get_column(name) for name in (*names, *measures)]))


def _grid(frame: pl.DataFrame) -> Grid:
    return Grid.of(frame, _MOST_GROUPS)

"""`compare`: every mitigation on the same splits of the caller's table."""

import time
import warnings
from collections.abc import Iterator
from typing import Any

import polars as pl
from tqdm import tqdm

from fairframe import _options as default
from fairframe._columns.splitting import draw_test_rows, require_test_size
from fairframe._errors import FairframeError, FairframeWarning, warn
from fairframe._experiments.comparison import Comparison, Run
from fairframe._experiments.contenders import Split, find_contenders
from fairframe._experiments.defaults import CONTENDERS, REPEATS
from fairframe._experiments.study import Numbers, Study
from fairframe._groups.outcome import group_of
from fairframe._groups.spec import Spec, as_spelled
from fairframe._growth.job import Job
from fairframe._options import Bins, Names, require_count
from fairframe._tables.pandas import is_pandas
from fairframe._tables.table import open_table

__all__ = ["Comparison", "compare"]


def compare(
    data: Any,
    sensitive: Names,
    label: str,
    *,
    favorable: Any = None,
    methods: Any = CONTENDERS,
    model: Any = "logistic",
    repeats: int = REPEATS,
    test_size: float = default.TEST_SIZE,
    seed: int = 0,
    bins: Bins = None,
    ignore: Names = (),
    categorical: Names = (),
    unknown: Any = None,
    keep: Names = (),
    distance: str = default.DISTANCE,
    min_share: float = default.MIN_SHARE,
    max_groups: int = default.MAX_GROUPS,
    max_growth: float = default.MAX_GROWTH,
    progress: bool = False,
) -> Comparison:
    """Train a model under each mitigation, and audit it on rows that none of them touched.

    Parameters
    ----------
    data
        A table in any form that `rebalance` takes. It is loaded into memory.
    methods
        Names from docs/compare.md, or generators of your own. A dict gives each a name and options:
        `{"strict": "dbscan-strict", "tuned": {"method": "tune", "impact_ratio": 0.9}}`.
    model
        `"logistic"`, `"boosting"`, or a scikit-learn classifier or pipeline. It is never changed.
    repeats, test_size
        How many stratified splits every method is run on, and the share that each holds out.
    progress
        Show a progress bar on stderr.
    sensitive, label, favorable, seed, bins, ignore, categorical, unknown, keep, distance
        As in `rebalance`. The model sees no identifier and no ignored column.
    min_share, max_groups, max_growth
        As in `rebalance`.

    Returns
    -------
    Comparison
        With `.summary`, `.pairs`, `.runs` and `.plot()`. A method that fails on this table is
        left out, with a warning.

    Examples
    --------
    >>> from fairframe.datasets import adult
    >>> found = compare(
    ...     adult()[:3000], "sex", "income", favorable=">50K", methods=["none", "dbscan"], repeats=2
    ... )
    >>> before, after = found.summary["disparate_impact"]
    >>> after > before + 0.1
    True
    """
    require_count("repeats", repeats, least=1)
    require_test_size(test_size)
    contenders, table = (
        find_contenders(methods),
        open_table(data, keys=as_spelled(sensitive, label, favorable, bins)),
    )
    spec = Spec.of(
        table,
        sensitive,
        label,
        favorable=favorable,
        bins=bins,
        categorical=categorical,
        unknown=unknown,
        min_share=min_share,
        max_groups=max_groups,
        ignore=ignore,
        keep=keep,
    )
    job = Job(spec, seed=seed, distance=distance, max_growth=max_growth)
    study = Study.of(table, job, model, is_pandas(data))
    rows, subgroups = study.people(None)
    runs: list[Run] = []
    failures: dict[str, FairframeError] = {}
    bar = tqdm(total=repeats * len(contenders), unit=" models", leave=False, disable=not progress)
    with bar, warnings.catch_warnings():
        # What a method adds and drops is in the results, and would be said once for every split.
        warnings.simplefilter("ignore", FairframeWarning)
        for repeat, parts in enumerate(
            _splits(study, rows, group_of(subgroups), repeats, test_size)
        ):
            for name, contender in contenders.items():
                bar.set_description(name)
                try:
                    if name not in failures:
                        start = time.perf_counter()
                        outcome = contender.run(parts)
                        seconds = time.perf_counter() - start
                        runs.append(Run.of(name, contender.stage, repeat, parts, outcome, seconds))
                except FairframeError as error:
                    failures[name] = error
                bar.update()
    if len(failures) == len(contenders):
        raise next(iter(failures.values()))
    problems = [f"{name!r} is left out. {error}" for name, error in failures.items()]
    for problem in problems:
        warn(problem)
    return Comparison(study, [run for run in runs if run.method not in failures], problems)


def _splits(
    study: Study, rows: pl.DataFrame, groups: Numbers, repeats: int, test_size: float
) -> Iterator[Split]:
    """Those of `split`, with the seeds from the study's on."""
    for seed in range(study.job.seed, study.job.seed + repeats):
        is_test = draw_test_rows(open_table(rows), study.spec, test_size, seed).to_numpy()
        train, test = rows.filter(~is_test), rows.filter(is_test)
        yield Split(study.on(train, seed=seed), train, test, (groups[~is_test], groups[is_test]))

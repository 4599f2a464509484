"""`compare`: every mitigation on the same splits of the caller's table."""

import time
import warnings
from collections.abc import Iterator
from typing import Any

import polars as pl
from tqdm import tqdm

from fairframe import _options as default
from fairframe._errors import FairframeError, FairframeWarning, warn
from fairframe._groups.split import split
from fairframe._models.comparison import Comparison, Run
from fairframe._models.contenders import Split, find_contenders
from fairframe._models.defaults import CONTENDERS, REPEATS
from fairframe._models.study import Numbers, Study
from fairframe._options import Bins, Names, require_count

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
    sensitive, label, favorable, seed, bins, ignore, categorical, keep, distance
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
    options = {name: value for name, value in locals().items() if name not in _OWN_OPTIONS}
    require_count("repeats", repeats, least=1)
    contenders, study = find_contenders(methods), Study.of(**options)
    rows, subgroups = study.people(None)
    runs: list[Run] = []
    failures: dict[str, FairframeError] = {}
    bar = tqdm(total=repeats * len(contenders), unit=" models", leave=False, disable=not progress)
    with bar, warnings.catch_warnings():
        # What a method adds and drops is in the results, and would be said once for every split.
        warnings.simplefilter("ignore", FairframeWarning)
        for repeat, parts in enumerate(_splits(study, rows, subgroups // 2, repeats, test_size)):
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


_OWN_OPTIONS = ("methods", "repeats", "test_size", "progress")


def _splits(
    study: Study, rows: pl.DataFrame, groups: Numbers, repeats: int, test_size: float
) -> Iterator[Split]:
    """Those of `split`, with the seeds from the study's on."""
    name = study.spare_name("group")
    numbered = rows.with_columns(pl.Series(name, groups))
    for seed in range(study.job.seed, study.job.seed + repeats):
        train, test = split(numbered, test_size=test_size, seed=seed, **study.groups)
        numbers = train.drop_in_place(name).to_numpy(), test.drop_in_place(name).to_numpy()
        yield Split(study, train, test, numbers, seed)

"""`compare`: every mitigation on the same splits of the caller's table."""

import warnings
from collections.abc import Iterable, Iterator
from typing import Any

from tqdm import tqdm

from fairframe import _options as default
from fairframe._columns.splitting import draw_test_rows, require_test_size
from fairframe._compare import METHODS, REPEATS
from fairframe._compare.comparison import Comparison, Run
from fairframe._compare.contenders import Contender, Split, find_contenders
from fairframe._errors import FairframeError, FairframeWarning, warn
from fairframe._options import Bins, Names, require_count
from fairframe._tables.table import open_table
from fairframe._tune.goals import require_select
from fairframe._tune.study import Study

__all__ = ["Comparison", "compare"]


def compare(
    data: Any,
    sensitive: Names,
    label: str,
    *,
    favorable: Any = None,
    methods: Any = METHODS,
    model: Any = "logistic",
    blind: bool = False,
    intersect: bool = True,
    select: float | None = None,
    repeats: int = REPEATS,
    test_size: float = default.TEST_SIZE,
    seed: int = 0,
    bins: Bins = None,
    ignore: Names = (),
    categorical: Names = (),
    unknown: Any = None,
    weight: str | None = None,
    keep: Names = (),
    carry: Names = (),
    move: Names | None = None,
    key: Names | None = None,
    rules: Any = (),
    person: str | None = None,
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
        `"logistic"`, `"boosting"`, or your own classifier or pipeline. It is never changed.
    blind
        Never give the model the sensitive columns.
    intersect
        With False, `worst_ratio` and `tune` go by each sensitive column alone.
    select
        The share of people that you accept, from the highest score down. By default the model's
        own threshold decides.
    person
        The column that names each row's person, whose rows then stay on one side of each split.
    repeats, test_size
        How many stratified splits every method is run on, and the share that each holds out.
    progress
        Show a progress bar on stderr.
    sensitive, label, favorable, seed, bins, ignore, categorical, unknown, weight, keep, distance
        As in `rebalance`. The model sees no identifier and no ignored column.
    carry, move, key, rules, min_share, max_groups, max_growth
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
    options = dict(locals())
    require_count("repeats", repeats, least=1)
    require_test_size(test_size)
    require_select(select)
    contenders = find_contenders(methods)
    study = Study.of(**options)
    if study.breakdown.chances is not None:
        raise FairframeError("Most methods need each row's group. For probabilities, use ff.tune.")
    with tqdm(
        total=repeats * len(contenders), unit=" models", leave=False, disable=not progress
    ) as bar:
        runs, failures = _run_all(contenders, _splits(study, repeats, test_size, select), bar)
    if len(failures) == len(contenders):
        raise next(iter(failures.values()))
    problems = [f"{name!r} is left out. {error}" for name, error in failures.items()]
    for problem in problems:
        warn(problem)
    return Comparison(study, select, [run for run in runs if run.method not in failures], problems)


def _splits(study: Study, repeats: int, test_size: float, select: float | None) -> Iterator[Split]:
    """Those of `split`, with the seeds from the study's on."""
    cases = study.cases
    for repeat in range(repeats):
        seed = study.job.seed + repeat
        is_test = draw_test_rows(open_table(cases.rows), study.job.spec, test_size, seed).to_numpy()
        train = cases[~is_test]
        yield Split(repeat, study, study.on(train, seed), train, cases[is_test], select)


def _run_all(
    contenders: dict[str, Contender], splits: Iterable[Split], bar: "tqdm[Any]"
) -> tuple[list[Run], dict[str, FairframeError]]:
    runs: list[Run] = []
    failures: dict[str, FairframeError] = {}
    with warnings.catch_warnings():
        # What a method adds and drops is in the results, and would be said once for every split.
        warnings.simplefilter("ignore", FairframeWarning)
        for split in splits:
            for name, contender in contenders.items():
                bar.set_description(name)
                try:
                    if name not in failures:
                        runs.append(Run.of(name, contender.stage, contender.decide, split))
                except FairframeError as error:
                    failures[name] = error
                bar.update()
    return runs, failures

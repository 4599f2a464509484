"""`compare`: every mitigation on the same splits of the caller's table."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from tqdm import tqdm

from fairframe import _options as default
from fairframe._columns.splitting import require_test_size
from fairframe._compare import METHODS, REPEATS
from fairframe._compare.comparison import Comparison, run_once
from fairframe._compare.contenders import Split, find_contenders
from fairframe._decisions.methods import RuleName
from fairframe._errors import FairframeError, FairframeWarning, warn
from fairframe._options import Bins, Distance, Names, Person, require_count
from fairframe._tune.goals import require_select
from fairframe._tune.study import Study
from fairframe._types import LocalData, Method, Model, Rules

Mitigation = (
    Method
    | RuleName
    | Literal["none", "drop-sensitive", "drop-proxies", "reweigh", "tune"]
    | Literal["exponentiated-gradient", "threshold-optimizer", "adversarial", "prototypes"]
)
Mitigations = Mitigation | Sequence[Mitigation] | Mapping[str, Mitigation | Mapping[str, Any]]


def compare(
    data: LocalData,
    sensitive: Names,
    label: str,
    *,
    favorable: Any = None,
    methods: Mitigations = METHODS,
    model: Model = "logistic",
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
    rules: Rules = (),
    person: Person = None,
    distance: Distance = default.DISTANCE,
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
        Names of mitigations, or generators of your own. A dict gives each a name and options:
        `{"strict": "dbscan-strict", "tuned": {"method": "tune", "impact_ratio": 0.9}}`.
    model
        `"logistic"`, `"boosting"`, or your own classifier or pipeline. It is never changed.
    blind
        Never give the model the sensitive columns.
    intersect
        With False, `worst_ratio` and `tune` go by each sensitive column alone.
    select
        The share of people that you accept, from the highest score down. Ties at the cut fall by
        lot. By default the model's own threshold decides.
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
    runs, failures = [], {}
    bar = tqdm(total=repeats * len(contenders), unit=" models", leave=False, disable=not progress)
    # What a method adds and drops is in the results, and would be said once for every split.
    with bar, warnings.catch_warnings(action="ignore", category=FairframeWarning):
        for split in (Split(study, repeat, test_size, select) for repeat in range(repeats)):
            for name, contender in contenders.items():
                try:
                    if name not in failures:
                        runs.append(run_once(name, contender, split))
                except FairframeError as error:
                    failures[name] = error
                bar.update()
    if len(failures) == len(contenders):
        raise next(iter(failures.values()))
    problems = [f"{name!r} is left out. {error}" for name, error in failures.items()]
    for problem in problems:
        warn(problem)
    runs = [run for run in runs if run["method"] not in failures]
    return Comparison(study, select, runs, problems)

"""`tune`, and the replay of its targets. This module loads no model, so anything may import it."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Any

from fairframe._errors import FairframeError
from fairframe._options import as_names, as_tuple

if TYPE_CHECKING:
    from fairframe._growth.job import Job

IMPACT_RATIO = 0.8  # The four-fifths rule.
SAMPLE = 50_000
# The ways to change a table. Targets that were tuned in one do not hold in another.
ROWS, MASSAGE, WEIGHTS = "rows", "massage", "weights"


def replay_by(job: "Job") -> str:
    return MASSAGE if job.method.relabels else ROWS


def replaying(job: "Job") -> "Job":
    """The job, able to follow its targets if they are tuned ones."""
    if not job.target.is_tuned:
        return job
    from fairframe._tune.saved import learn

    job.target.require_replay_by(replay_by(job))
    return replace(job, learn=learn)


def as_recorded(options: dict[str, Any]) -> dict[str, Any]:
    """A public function's arguments as a `Spec` takes them, which knows nothing of probabilities.

    New rows copy the probabilities. With no other sensitive column, all rows that have them are
    one group: a band from 0 up.
    """
    sensitive = options["sensitive"]
    given = [sensitive] if isinstance(sensitive, Mapping) else as_tuple(sensitive)
    names = [name for name in given if not isinstance(name, Mapping)]
    columns = [str(c) for groups in given if isinstance(groups, Mapping) for c in groups.values()]
    if not columns:
        return options
    target = options.get("target")
    if isinstance(target, Real) or (isinstance(target, str) and "." not in target):
        raise FairframeError("Probabilities go only with tuned targets. Get those from ff.tune.")
    keys = {"sensitive": names} if names else {"sensitive": columns[0], "bins": {columns[0]: [0]}}
    return {**options, **keys, "carry": [*as_names(options.get("carry", ())), *columns]}

"""`tune`, and the replay of its targets. This module loads no model, so anything may import it."""

from dataclasses import replace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fairframe._growth.job import Job

IMPACT_RATIO = 0.8  # The four-fifths rule.
SAMPLE = 50_000


def replaying(job: "Job") -> "Job":
    """The job, able to follow its targets if they are tuned ones."""
    if not job.target.is_tuned:
        return job
    from fairframe._tune.replay import Replay

    return replace(job, learn=Replay.learn)

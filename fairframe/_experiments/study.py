"""Moved to `_tune`. This goes once tests/test_options.py and benchmarks/surface.py follow."""

from fairframe._tune.study import Study, plain_study

__all__ = ["Study", "plain_study"]

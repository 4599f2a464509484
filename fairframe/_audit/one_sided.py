"""Decisions that look fair only because nearly everyone gets the same one."""

from typing import Any

# A model that gives either decision less than this often, relative to the labels, gives nearly
# everyone the same one. That is fair by any measure, and of no use.
LEAST_SHARE_OF_LABELS = 0.2


def is_one_sided(selection_rate: Any, base_rate: Any, least: float = LEAST_SHARE_OF_LABELS) -> Any:
    """Whether a model accepts nearly everyone or nearly no one. Takes arrays and expressions."""
    return (selection_rate < least * base_rate) | (1 - selection_rate < least * (1 - base_rate))

"""DBSCAN-SMOTE (Deiana 2024): grow a subgroup from the rows on the border of its cluster."""

from dataclasses import replace

import numpy as np

from fairframe._columns.amounts import Flags
from fairframe._growth.block import Block, Draft, Findings
from fairframe._growth.density import Density
from fairframe._growth.published import smote_nc
from fairframe._growth.smote import interpolate

_MOST_NOISE = 0.05
_BORDER_ODDS = 2  # With the border alone, a small quota would be nothing like its subgroup.


def dbscan_strict(block: Block, random: np.random.Generator) -> Draft:
    """The method as published."""
    density = block.density()
    parents = block.parents(np.flatnonzero(_is_parent(density)), random)
    return replace(smote_nc(block, parents, random, density.is_noise), findings=_findings(density))


def dbscan(block: Block, random: np.random.Generator) -> Draft:
    """With guards, since a real subgroup can be mostly noise, lack a border, or be tiny."""
    parts, density = block.parts, block.density(_MOST_NOISE)
    rows = np.flatnonzero(~density.is_noise)
    waits = random.exponential(size=len(rows)) / np.where(density.is_core[rows], 1, _BORDER_ODDS)
    # No row is a parent twice while another could be one: a pile of near copies is easy to spot.
    parents = block.weighed(
        parts.first(parts.grouped(rows[np.argsort(waits)]), parts.quotas), random
    )
    draft = interpolate(block, parents, random, density.is_noise)
    return replace(draft, findings=_findings(density))


def _is_parent(density: Density) -> Flags:
    """A part's border rows or, where there are none, its core rows."""
    parts, is_border = density.parts, ~density.is_core & ~density.is_noise
    is_parent = np.where((parts.total(is_border) > 0)[parts.of_rows], is_border, density.is_core)
    return is_parent | (parts.total(is_parent) == 0)[parts.of_rows]


def _findings(density: Density) -> Findings:
    parts = density.parts
    n_core, n_noise = parts.total(density.is_core), parts.total(density.is_noise)
    n_border = parts.sizes - n_core - n_noise
    return {"eps": density.eps, "core": n_core, "border": n_border, "noise": n_noise}

"""DBSCAN-SMOTE (Deiana 2024): grow a subgroup from the rows on the border of its cluster."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fairframe._growth.block import Block, Recipe
from fairframe._growth.density import Density
from fairframe._growth.smote import in_turn, smote_nc

_MOST_NOISE = 0.1
_MOST_ROWS_PER_PARENT = 2
_MOST_VOTED_PER_PARENT = 4


def dbscan_strict(block: Block, quota: int, random: np.random.Generator) -> Recipe:
    """The method as published."""
    return _grow(block, block.density, _parents(block.density), quota, random)


def dbscan(block: Block, quota: int, random: np.random.Generator) -> Recipe:
    """With guards, since a real subgroup can be mostly noise, lack a border, or be tiny."""
    density = block.density.with_noise_at_most(_MOST_NOISE)
    parents = _parents(density)
    lacking = -(-quota // _MOST_ROWS_PER_PARENT) - len(parents)
    if lacking > 0 and not density.is_core[parents[0]]:
        # Ties are common among duplicates. Shuffling keeps them from favoring the first rows.
        core = random.permutation(np.flatnonzero(density.is_core))
        keys = density.core_from[core].view(np.int32).astype(np.int64) << 32 | np.arange(len(core))
        sparsest = core[np.sort(keys)[::-1][:lacking] & 0xFFFFFFFF]
        parents = np.concatenate([parents, sparsest])
    recipe = _grow(block, density, parents, quota, random)
    # A parent's vote is the same every time, and erases rare categories. A tree learns to fence off
    # a pile of such rows, so the later ones keep their parent's categories.
    later = slice(_MOST_VOTED_PER_PARENT * len(parents), None)
    recipe.donors[:, later] = recipe.parents[later]
    return recipe


def _parents(density: Density) -> NDArray[np.intp]:
    """The border rows or, where there are none, the core rows."""
    is_border = ~density.is_core & ~density.is_noise
    return np.flatnonzero(is_border if is_border.any() else density.is_core)


def _grow(
    block: Block,
    density: Density,
    parents: NDArray[np.intp],
    quota: int,
    random: np.random.Generator,
) -> Recipe:
    recipe = smote_nc(block, in_turn(parents, quota, random), random, density.is_noise)
    n_core, n_noise = int(density.is_core.sum()), int(density.is_noise.sum())
    findings = {"core": n_core, "border": len(block) - n_core - n_noise, "noise": n_noise}
    return replace(recipe, findings={"eps": density.eps, **findings})

"""The neighbour search and the eps search, against a full matrix and scikit-learn."""

import numpy as np
import polars as pl
import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fairframe._neighbors.density import Density
from fairframe._neighbors.features import Features
from fairframe._neighbors.leaves import sort_into_leaves
from fairframe._neighbors.search import search
from tests import naive, real_tables


def clumpy(n, n_numbers, n_categories, n_clumps, null_share, seed):
    random = np.random.default_rng(seed)
    clump = random.integers(n_clumps, size=n)
    columns = [
        random.normal(size=n_clumps)[clump] * 8 + random.normal(size=n) * (1 + clump % 3)
        for _ in range(n_numbers)
    ]
    columns = [values.round(random.choice([0, 6])) for values in columns]
    columns += [
        np.where(random.random(n) < 0.8, clump, random.integers(3, size=n)).astype(str)
        for _ in range(n_categories)
    ]
    return pl.DataFrame(
        pl.Series(f"f{at}", values).scatter(np.flatnonzero(random.random(n) < null_share), None)
        for at, values in enumerate(columns)
    )


blocks = st.builds(
    clumpy,
    n=st.integers(2, 40) | st.integers(65, 400),
    n_numbers=st.integers(0, 4),
    n_categories=st.integers(0, 3),
    n_clumps=st.integers(1, 8),
    null_share=st.sampled_from([0, 0.1]),
    seed=st.integers(0, 999),
).filter(lambda frame: frame.width)


def points(frame):
    numbers = [name for name, dtype in frame.schema.items() if dtype.is_numeric()]
    return Features.of(frame, numbers, [n for n in frame.columns if n not in numbers]).points()


def nearest(cloud, k, rows=None):
    return search(sort_into_leaves(cloud), k, rows)


def density(frame, most_noise=None):
    leaves = sort_into_leaves(points(frame))
    return Density.search(leaves, search(leaves, 8), np.array([0, len(frame)]), most_noise)


@given(blocks, st.integers(1, 16))
@example(clumpy(2500, 3, 2, 5, 0.05, 0), 7)
def test_neighbors_are_the_nearest_other_rows(frame, k):
    matrix = naive.gower(frame) + np.diag(np.full(frame.height, 9))
    found = nearest(points(frame), k)
    assert_allclose(found.distances, np.sort(matrix)[:, : min(k, frame.height - 1)], atol=1e-6)
    assert_allclose(found.distances, np.take_along_axis(matrix, found.rows, 1), atol=1e-6)
    assert all(len(set(row)) == len(row) for row in found.rows.tolist())


def test_a_large_search_can_answer_for_some_rows_only():
    cloud = points(clumpy(40_000, 3, 1, 4, 0, 0))
    rows = np.random.default_rng(0).choice(40_000, 50, replace=False)
    matrix = np.minimum(abs(cloud[:, rows, None] - cloud[:, None]), 1).mean(axis=0)
    assert_allclose(nearest(cloud, 5, rows).distances, np.sort(matrix)[:, 1:6], atol=1e-6)


def assert_agrees_with_scikit_learn(frame, matrix, eps):
    labels, is_core = naive.classify(matrix, eps)
    ours = density(frame)
    assert ours.eps == eps
    assert_array_equal(ours.is_core, is_core)
    assert_array_equal(ours.is_noise, labels == -1)


@settings(max_examples=3 * settings().max_examples)
@given(blocks)
def test_eps_and_row_kinds_agree_with_scikit_learn(frame):
    matrix = naive.gower(frame)
    eps, tried = naive.search_eps(matrix)
    assume(not any((abs(matrix - value) < 2e-7).any() for value in tried))  # A tie at eps.
    assert_agrees_with_scikit_learn(frame, matrix, eps)


@pytest.mark.parametrize("loader", [real_tables.published_adult, real_tables.published_compas])
def test_eps_agrees_on_real_subgroups(loader, load):
    case = load(loader)
    subgroup = case.data.filter(pl.col(case.label) == case.favorable, sex="Female")
    frame = subgroup.drop(case.label, *case.sensitive).head(1200)
    matrix = naive.gower(frame)
    assert_agrees_with_scikit_learn(frame, matrix, naive.search_eps(matrix)[0])


@given(blocks)
def test_the_noise_guard_raises_eps_no_more_than_it_must(frame):
    matrix, eps = naive.gower(frame), density(frame, 0.1).eps[0]
    at, below = (naive.classify(matrix, value)[0] for value in (eps + 1e-6, eps - 1e-3))
    assert (at == -1).mean() <= 0.1
    assert len(set(at)) <= 2
    assert eps < 0.012 or (below == -1).mean() > 0.1 or len(set(below)) > 2


@given(st.lists(blocks.map(len), min_size=2, max_size=5), st.integers(0, 999))
def test_subgroups_that_share_a_block_are_judged_as_if_alone(sizes, seed):
    frames = [clumpy(n, 3, 1, 3, 0.1, seed + at) for at, n in enumerate(sizes)]
    edges = np.cumsum([0, *sizes])
    features = Features.of(pl.concat(frames), ["f0", "f1", "f2"], ["f3"])
    leaves = sort_into_leaves(features.points(edges), edges)
    together, alone = Density.search(leaves, search(leaves, 8), edges), list(map(density, frames))
    assert_allclose(together.core_from, np.concatenate([own.core_from for own in alone]), atol=1e-6)
    assert_allclose(together.eps, [own.eps[0] for own in alone], atol=2e-3)


def test_shifting_or_scaling_a_column_changes_no_distance():
    frame = clumpy(200, 2, 1, 3, 0.1, 0)
    moved = frame.with_columns(pl.col("f0") - 1000, pl.col("f1") * -1e9)
    before, after = (nearest(points(table), 5).distances for table in (frame, moved))
    assert_allclose(before, after, atol=1e-6)
    assert 0 <= after.min() <= after.max() <= 1

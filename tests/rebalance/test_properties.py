"""What holds for any table, under every method."""

import math
import pickle

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import fairframe as ff
from fairframe._groups.census import Census
from fairframe._groups.outcome import SUBGROUP
from fairframe._groups.spec import Spec
from fairframe._growth import driver
from fairframe._growth.job import Job
from fairframe._growth.methods import METHODS
from fairframe._options import DISTANCES
from fairframe._tables.table import open_table
from tests import strategies


def resampler(rows, quota, seed):
    return rows.sample(quota, with_replacement=True, seed=seed)


pytestmark = pytest.mark.filterwarnings("ignore::fairframe.FairframeWarning")
every_method = pytest.mark.parametrize("method", [*METHODS, resampler])
INTERPOLATING = ["dbscan", "dbscan-strict", "smote", "borderline", "adasyn", "kmeans"]
COPYING = ["duplicate", "uniform", "preferential", "remedy"]
DROPPING = ["undersample", "uniform", "preferential", "fair-smote"]
interpolating = st.sampled_from(INTERPOLATING)
block_sizes = st.sampled_from([None, 2, 5])
distances = st.sampled_from(DISTANCES)
few = settings(max_examples=settings().max_examples // 8)


def grow(table, **options):
    """The new rows, their parents and their neighbours."""
    options = {"target": 3, "provenance": True, "keep": table.columns} | options
    new = ff.rebalance(table, "group", "label", **options).filter("is_synthetic")
    return new, table[new["parent_row"]], table[new["neighbor_row"]]


def counts(table, group):
    labels = table.filter(pl.col("group").eq_missing(group))["label"].to_list()
    return labels.count(1), labels.count(0)


@every_method
@few
@given(strategies.tables(), block_sizes, distances)
def test_the_contract_of_every_method(method, table, rows, distance):
    table = table.with_row_index("row")
    copy = table.clone()
    options = {"method": method, "block_rows": rows, "distance": distance}
    options |= {"provenance": True, "ignore": "row", "keep": table.columns[3:]}
    result = ff.rebalance(table, "group", "label", **options)
    assert_frame_equal(table, copy, check_exact=True)
    assert_frame_equal(ff.rebalance(table.lazy(), "group", "label", **options).collect(), result)
    assert result.select(table.columns).schema == table.schema

    # The originals come first, in order and untouched, unless the method is one that says so.
    old, new = result.filter(~pl.col("is_synthetic")), result.filter("is_synthetic")
    assert result["is_synthetic"].is_sorted()
    assert old["row"].to_list() == sorted(set(old["row"]))
    assert len(old) == len(table) or method in DROPPING
    assert result["label"].null_count() == table["label"].null_count()
    expected = table[old["row"]]
    if method == "massage":
        expected = expected.with_columns((pl.col("label") - old["is_relabeled"].cast(int)).abs())
    assert_frame_equal(old.select(table.columns), expected, check_exact=True)

    # A new row names nobody, and holds nothing that its subgroup does not span.
    assert new["row"].is_null().all()
    for (group, label), made in new.group_by("group", "label"):
        real = table.filter(pl.col("group").eq_missing(group), label=label)
        for name in table.columns[3:]:
            dtype, held = table.schema[name], real[name].to_physical().to_list()
            finite = [v for v in held if dtype.is_numeric() or dtype.is_temporal() if is_finite(v)]
            for value in made[name].to_physical().to_list():
                is_held = repr(value) in map(repr, held)
                assert is_held or min(finite) <= value <= max(finite)
    if method is not resampler:
        same = table.columns[1:] if method in COPYING else ["group", "label"]
        assert_frame_equal(new[same], table[new["parent_row"]][same], check_exact=True)


def is_finite(value):
    return value is not None and math.isfinite(value)


@pytest.mark.parametrize("method", [*INTERPOLATING, "duplicate", "undersample", resampler])
@few
@given(strategies.tables(), block_sizes, st.sampled_from(["max", "overall", 0.4, 2.5]))
def test_each_group_that_can_change_ends_within_a_row_of_its_target(method, table, rows, target):
    plan = ff.plan(table, "group", "label", target=target)
    result = ff.rebalance(table, "group", "label", method=method, block_rows=rows, target=target)
    for group in plan.iter_rows(named=True):
        (good, bad), ratio = counts(result, group["group"]), group["target_ratio"]
        if method != "undersample":
            assert good == group["n_favorable"] + group["add_favorable"]
            assert bad == group["n_unfavorable"] + group["add_unfavorable"]
        if not (group["note"] or "").startswith("left alone"):
            assert abs(good - ratio * bad) < 1 or abs(bad - good / ratio) < 1


@pytest.mark.parametrize("method", ["uniform", "preferential", "massage"])
@few
@given(strategies.tables(), block_sizes)
def test_each_group_keeps_its_size_and_takes_the_overall_rate(method, table, rows):
    result = ff.rebalance(table, "group", "label", method=method, block_rows=rows)
    known = table.drop_nulls("group")
    for group in known["group"].unique():
        before, after = counts(table, group), counts(result, group)
        assert sum(after) == sum(before)
        if min(before) > 0 or method == "massage":
            assert abs(after[0] - sum(before) * known["label"].mean()) <= 0.5 + 1e-9


@pytest.mark.parametrize("kind", strategies.NUMBERS, ids=lambda kind: str(kind[0]))
@settings(max_examples=settings().max_examples // 4)
@given(data=st.data())
def test_new_numbers_lie_between_their_two_parents(kind, data):
    table = data.draw(strategies.tables([kind]))
    options = {"block_rows": block_sizes, "method": interpolating, "distance": distances}
    new, parents, neighbors = grow(table, **data.draw(st.fixed_dictionaries(options)))
    for name in table.columns[2:]:
        columns = (frame[name].to_physical() for frame in (new, parents, neighbors))
        for value, a, b in zip(*columns, strict=True):
            if is_finite(a) and is_finite(b):
                assert min(a, b) <= value <= max(a, b)
            else:
                assert repr(value) == repr(a)


@given(strategies.tables(strategies.OTHERS), interpolating)
@pytest.mark.slow
def test_keys_and_nested_columns_are_the_parents(table, method):
    new, parents, neighbors = grow(table, method=method)
    assert_frame_equal(new.select(table.columns), parents)
    assert_frame_equal(neighbors.select("group", "label"), parents.select("group", "label"))
    assert (new["parent_row"] != new["neighbor_row"]).all()


@pytest.fixture(scope="module")
def awkward():
    """Names that read as patterns or clash with ours, a banded column and labels in words."""
    adult = ff.datasets.adult().head(600)
    names = {"age": "^a.*$", "sex": "group", "income": "*", "occupation": "favorable"}
    names |= {"hours_per_week": "0", "workclass": "value", "fnlwgt": "p", "education": ""}
    table = pl.DataFrame({new: adult[old] for old, new in names.items()})
    return table, {"sensitive": ["group", "^a.*$"], "bins": {"^a.*$": [40]}, "favorable": ">50K"}


@every_method
def test_names_do_not_matter(method, awkward):
    table, options = awkward
    result = ff.rebalance(table, label="*", method=method, distance="hvdm", **options)
    plain = pl.DataFrame({f"c{at}": column for at, column in enumerate(table)})
    options = options | {"sensitive": ["c1", "c0"], "bins": {"c0": [40]}}
    expected = ff.rebalance(plain, label="c2", method=method, distance="hvdm", **options)
    assert result.rows() == expected.rows()
    assert not expected.select(plain.columns).equals(plain)


@pytest.mark.parametrize("method", [name for name in METHODS if METHODS[name].is_blockwise])
def test_a_blockwise_method_runs_from_a_pickled_job(method, awkward):
    frame, options = awkward
    options = options | {"label": "*", "method": method, "distance": "hvdm"}
    table = open_table(frame)
    named = {name: value for name, value in options.items() if name not in ("method", "distance")}
    job = Job(Spec.of(table, **named), METHODS[method], distance="hvdm")
    census = Census.take(table, job.spec)
    plan, subgroups = job.plan(census), census.by_row(table, SUBGROUP).collect().to_series()
    traits = job.traits(table, census)
    job, traits = pickle.loads(pickle.dumps((job, traits)))
    grown = driver.grow_frame(job, traits, frame, subgroups.to_numpy(), plan["add"].to_numpy())
    assert grown.rows() == ff.rebalance(frame, **options)[len(frame) :, :-1].rows()

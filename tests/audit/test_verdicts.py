"""An audit never gives a false pass, and does not cry wolf."""

import pickle
from fractions import Fraction
from itertools import permutations

import numpy as np
import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013
from scipy.stats import fisher_exact

import fairframe as ff
from tests import real_tables
from tests.audit.tables import counts, with_counts


def audit_of(**groups):
    return ff.audit(counts(**groups), "g", "y", count="n")


def passes(audit, *limit, **limits):
    try:
        audit.check(*limit, **limits)
    except ff.FairnessCheckError:
        return False
    return True


def reference(audit):
    return audit.groups.filter("is_reference")["g"].item()


@pytest.mark.parametrize(
    "groups",
    [{"best": (24, 28), "worst": (18, 60)}, {"best": (77, 90), "worst": (3_000, 10_000)}],
)
@pytest.mark.parametrize("limits", [{}, {"min_rows": 30}, {"significant": True}])
def test_a_small_group_that_is_really_ahead_is_the_reference(groups, limits):
    audit = audit_of(**groups)
    assert reference(audit) == "best"
    assert audit.summary["impact_ratio"].item() == approx(0.35, abs=0.001)
    assert not passes(audit, **limits)


def test_a_small_group_leads_if_a_group_would_otherwise_go_unflagged():
    """Its lead over the best large group could be chance, but not its lead over the largest."""
    audit = audit_of(small=(21, 28), best=(100, 170), largest=(4_900, 10_000))
    assert reference(audit) == "small"
    assert audit.groups.filter(g="largest")["is_flagged"].item()


def test_a_lucky_handful_does_not_lead_because_some_other_group_is_far_behind():
    audit = audit_of(lucky=(3, 3), best=(50, 100), behind=(5, 100))
    assert reference(audit) == "best"
    assert "another's rate: lucky (small, n = 3) is at 100.0%" in " ".join(str(audit).split())


@pytest.mark.slow
def test_many_small_groups_seldom_fail_a_fair_table_that_lets_them_through():
    random, failed = np.random.default_rng(0), 0
    for _ in range(40):
        sizes = {"a": 3_000, "b": 2_000} | {f"c{i}": 12 for i in range(20)}
        audit = audit_of(**{g: (int(random.binomial(n, 0.4)), n) for g, n in sizes.items()})
        failed += not passes(audit, min_rows=30)
    assert failed <= 3


sizes = st.one_of(st.integers(1, 35), st.integers(1, 250), st.integers(1_000, 20_000))
sides = sizes.flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n)))
close = sizes.flatmap(lambda n: st.tuples(st.integers(n * 5 // 10, -(-n * 6 // 10)), st.just(n)))


@pytest.mark.slow
@settings(max_examples=60)
@given(
    known=st.lists(st.one_of(sides, close, close), min_size=2, max_size=7),
    unknown=st.dictionaries(st.sampled_from(["?", "Prefer not to say", ""]), sides),
    limit=st.sampled_from([0.8, 0.8, 0.5]),
)
@example([(15, 20), (17, 29), (3, 4), (2, 3), (110, 200), (5_000, 10_000)], {}, 0.8)
@example([(19, 20), (500, 1_000), (1_500, 2_000)], {"?": (9_000, 9_000)}, 0.8)
def test_a_real_gap_between_two_known_groups_always_fails(known, unknown, limit):
    audit = audit_of(**{f"g{i}": side for i, side in enumerate(known)}, **unknown)
    gaps = [
        fisher_exact([[k, n - k], [j, m - j]]).pvalue
        for (k, n), (j, m) in permutations(known, 2)
        if Fraction(k, n) < Fraction(str(limit)) * Fraction(j, m)
    ]
    surest, n_pairs = min(gaps, default=1), len(known) * (len(known) - 1) / 2
    if surest < 0.048:  # Large counts get a G-test, whose p-value is not quite Fisher's.
        assert not passes(audit, limit)
    if surest * n_pairs < 0.04:
        assert not passes(audit, limit, significant=True)
    if not gaps and any(k for k, _ in known):
        assert passes(audit, limit)


def test_a_gap_that_the_reference_hides_is_named():
    audit = audit_of(a=(15, 20), b=(17, 29), c=(3, 4), d=(2, 3), e=(110, 200), f=(5_000, 10_000))
    assert (reference(audit), audit.summary["n_flagged"].item()) == ("e", 0)
    assert "Against a, a small group, f has a ratio of 0.67." in str(audit)
    with pytest.raises(ff.FairnessCheckError, match=r"f against a: impact_ratio 0\.67"):
        audit.check()


@pytest.mark.parametrize("unknown", [(95, 100), (5, 100)])
def test_unknown_groups_are_counted_but_neither_lead_nor_fail(unknown):
    audit = audit_of(a=(45, 100), b=(50, 100), Unknown=unknown)
    assert audit.groups.filter("is_unknown").select("g", "n").rows() == [("Unknown", 100)]
    summary = audit.summary.row(0, named=True)
    assert (summary["impact_ratio"], summary["n_flagged"], summary["n_unknown"]) == (0.9, 0, 100)
    assert summary["demographic_parity_ratio"] == approx(0.9)
    assert audit.pairs.height == 1
    assert passes(audit, demographic_parity_difference=0.05)
    table = counts(a=(45, 100), b=(50, 100), Unknown=unknown)
    assert not passes(ff.audit(table, "g", "y", count="n", unknown=[]))


@pytest.mark.slow
def test_missing_race_is_not_the_reference_in_the_diabetes_table(load):
    case = load(real_tables.diabetes)
    summary = ff.audit(case.data, **case.options | {"sensitive": "race"}).summary
    assert summary["impact_ratio"].item() == approx(0.87, abs=0.005)
    assert summary["n_flagged"].item() == 0


@pytest.mark.parametrize(
    ("groups", "limits"),
    [
        ({"a": (5, 10)}, {}),
        ({"a": (50, 100), "?": (50, 100)}, {}),
        ({"?": (50, 100), "unknown": (50, 100)}, {}),
        ({"a": (0, 100), "b": (0, 100)}, {}),
        ({"a": (50, 100), "b": (5, 10)}, {"min_rows": 30}),
        ({"a": (5, 10), "b": (5, 10)}, {"min_rows": 30}),
        ({"a": (5, 10)}, {"impact_ratio": None, "demographic_parity_difference": 0.1}),
    ],
)
def test_a_check_that_cannot_be_made_does_not_pass(groups, limits):
    audit = audit_of(**groups)
    assert set(audit.checks(**limits)["status"]) == {"too few"}
    assert not passes(audit, **limits)


def test_one_group_has_no_impact_ratio():
    summary = audit_of(a=(5, 10)).summary
    assert summary.select("impact_ratio", "demographic_parity_ratio").row(0) == (None, None)


@pytest.mark.parametrize("measure", ["equal_opportunity", "equalized_odds", "average_odds"])
def test_a_group_without_a_favorable_label_has_no_gap_in_opportunity(measure):
    table = with_counts(a=(20, 40), b=(0, 40)).with_columns(p=pl.row_index() % 2)
    audit, limit = ff.audit(table, "g", "y", prediction="p"), {f"{measure}_difference": 0.5}
    assert audit.summary[f"{measure}_difference"].item() is None
    assert passes(audit)
    assert not passes(audit, **limit)
    third = pl.concat([table, table.filter(g="a").with_columns(g=pl.lit("c"))])
    rows = ff.audit(third, "g", "y", prediction="p").checks(None, **limit)
    assert rows.select("status", "stops").rows() == [
        ("pass", False),
        ("too few", True),
        ("pass", False),
    ]


def test_counts_give_what_their_rows_give():
    sizes = {"a": (141, 340), "b": (1_854, 3_623)}
    counted, rows = audit_of(**sizes), ff.audit(with_counts(**sizes), "g", "y")
    assert counted.groups.rows() == [approx(row) for row in rows.groups.rows()]
    assert counted.groups["impact_ratio"][0] == approx(0.810399, abs=1e-6)
    assert counted.groups["shortfall"].to_list() == approx([33.0, 0], abs=0.05)


def test_counts_given_as_weights_are_named_and_do_not_pass():
    with pytest.warns(ff.FairframeWarning, match="pass count='n'"):
        audit = ff.audit(counts(a=(300, 1_000), b=(600, 1_000)), "g", "y", weight="n")
    assert "count='n'" in str(audit)
    assert not passes(audit, significant=True)
    assert not passes(audit, min_rows=30)


@pytest.mark.parametrize("left", [(30, 100), (58, 100)])
def test_the_first_sentence_names_an_outcome_that_was_assumed_to_be_good(left):
    table = with_counts(F=left, M=(60, 100))
    table = table.select("g", Attrition=pl.col("y").replace_strict({1: "Yes", 0: "No"}))

    def first(**options):
        return " ".join(str(ff.audit(table, "g", "Attrition", **options)).split()).split(". ")[0]

    assert "Attrition = Yes (assumed to be the good outcome)" in first()
    assert "assumed" not in first(favorable="No")


def test_a_number_as_the_label_takes_a_cut_off():
    table = pl.DataFrame({"g": ["a", "b"] * 50, "mark": np.arange(100) + 0.5})
    with pytest.raises(ff.FairframeError, match=r"favorable='>=.*ff\.gaps"):
        ff.audit(table, "g", "mark")
    assert ff.audit(table, "g", "mark", favorable=">=71").groups["n_selected"].to_list() == [14, 15]


def test_weights_that_were_not_passed_get_a_hint():
    weighted = ff.reweigh(with_counts(a=(30, 100), b=(60, 100)), "g", "y")
    assert "weight='weight'" in str(ff.audit(weighted, "g", "y"))
    assert "weight=" not in str(ff.audit(weighted, "g", "y", weight="weight"))
    other = weighted.select("g", "y", income=pl.row_index() / 7)
    assert "weight=" not in str(ff.audit(other, "g", "y"))


def test_synthetic_rows_do_not_hide_the_real_gap():
    real = with_counts(a=(10, 100), b=(50, 100)).with_columns(is_synthetic=False)
    table = pl.concat([real, with_counts(a=(80, 80)).with_columns(is_synthetic=True)])
    assert "On the real rows alone, the lowest ratio is 0.20, for a." in str(
        ff.audit(table, "g", "y")
    )


def test_a_pickle_holds_counts_only():
    table = with_counts(a=(3_000, 10_000), b=(6_000, 10_000))
    table = table.with_columns(email=pl.format("person{}@example.com", pl.row_index() // 2))
    audit = ff.audit(table, "g", "y", person="email")
    stored = pickle.dumps(audit)
    assert b"example.com" not in stored
    assert len(stored) < 30_000
    assert str(pickle.loads(stored)) == str(audit)
    with pytest.raises(ff.FairframeError, match="only counts"):
        pickle.loads(stored).proxies()

"""The tests of one machine, as they stand, with Spark for an engine and fewer examples."""

import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

from tests import strategies
from tests.audit import test_peers
from tests.audit.tables import complete, decisions
from tests.audit.test_audit import (  # noqa: F401
    test_a_tiny_lucky_group_is_shown_but_is_not_the_reference,
    test_check_lists_the_failing_groups,
    test_conditional_parity_sees_through_simpsons_paradox,
    test_everyone_may_get_the_same_outcome,
    test_four_fifths_is_strict_and_exact,
    test_keys_keep_their_types,
    test_predictions_are_spelled_like_the_label_or_as_0_and_1,
    test_rejected_applicants_without_a_label_still_count_as_rejected,
    test_the_worked_example_of_the_thesis,
    test_undefined_rates_are_null,
)
from tests.audit.test_peers import (  # noqa: F401
    test_calibration_and_scoring_rates_are_exact_however_many_scores,
)
from tests.groups.test_plan import test_spellings_merge_into_the_commonest  # noqa: F401
from tests.rebalance import test_properties as properties
from tests.spark.tables import EVERY_TYPE

pytestmark = [
    pytest.mark.xdist_group("spark"),
    pytest.mark.usefixtures("engine"),
    pytest.mark.filterwarnings("ignore::fairframe.FairframeWarning"),
]

KINDS = (*strategies.NUMBERS, *strategies.CATEGORIES, *strategies.OTHERS)
tables = strategies.tables([kind for kind in KINDS if kind[0] in EVERY_TYPE.dtypes])
block_sizes = st.sampled_from([2, 5, 100])
# Shrinking would run hundreds of jobs.
few = settings(max_examples=2, phases=[Phase.explicit, Phase.generate])


@few
@given(st.sampled_from(["dbscan-strict", "smote", "duplicate", "remedy"]), tables, block_sizes)
@example("dbscan", EVERY_TYPE, 2)
def test_the_contract_of_every_method(method, table, rows):
    test = properties.test_the_contract_of_every_method
    test.hypothesis.inner_test(method, table, rows, "gower")


@few
@given(st.just("dbscan"), tables, block_sizes, st.sampled_from(["max", "overall", 0.4]))
@example(properties.resampler, EVERY_TYPE, 100, 2.5)
def test_each_group_ends_within_a_row_of_its_target(method, table, rows, target):
    test = properties.test_each_group_that_can_change_ends_within_a_row_of_its_target
    test.hypothesis.inner_test(method, table, rows, target)


@few
@given(decisions().map(complete))
def test_audits_agree_with_fairlearn_and_scikit_learn(table):
    test_peers.test_rates_and_worst_cases_agree_with_fairlearn.hypothesis.inner_test(table, "w")
    test_peers.test_performance_and_auc_agree_with_scikit_learn.hypothesis.inner_test(table, None)

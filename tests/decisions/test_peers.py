import numpy as np
import polars as pl
import pytest
from aif360.algorithms.postprocessing import (
    CalibratedEqOddsPostprocessing,
    RejectOptionClassification,
)
from aif360.datasets import BinaryLabelDataset

from benchmarks.thresholds import CONSTRAINTS, optimizer
from fairframe._decisions.api import thresholds
from tests.decisions.tables import expected_rates, scored

SIDES = {"privileged_groups": [{"g": 1}], "unprivileged_groups": [{"g": 0}]}


def datasets(data):
    frame = data.select("y", g=(pl.col("g") == "a").cast(int)).to_pandas()
    truth = BinaryLabelDataset(df=frame, label_names=["y"], protected_attribute_names=["g"])
    predicted = truth.copy(deepcopy=True)
    predicted.scores = data.select("s").to_numpy()
    return truth, predicted


@pytest.mark.parametrize("method", CONSTRAINTS)
def test_rates_and_accuracy_agree_with_fairlearn(method):
    data = scored(20_000)
    scores, groups = data.select("s").to_numpy(), data["g"].to_numpy()
    peer = optimizer(method).fit(scores, data["y"].to_numpy(), sensitive_features=groups)
    theirs = data.with_columns(d=peer.predict(scores, sensitive_features=groups, random_state=0))
    ours = expected_rates(thresholds(data, "g", "y", score="s", method=method), data).sort("g")
    assert ours["right"].sum() / 20_000 == pytest.approx(
        (theirs["d"] == data["y"]).mean(), abs=4e-3
    )
    rates = theirs.group_by("g").agg(pl.mean("d")).sort("g")["d"]
    np.testing.assert_allclose(ours["selection_rate"], rates, atol=0.03)


@pytest.mark.parametrize("equalize", ["fnr", "fpr", "weighted"])
def test_calibrated_odds_withholds_the_same_share_as_aif360(equalize):
    data = scored(5000, shifts=(0.2, -0.1))
    peer = CalibratedEqOddsPostprocessing(**SIDES, cost_constraint=equalize).fit(*datasets(data))
    ours = thresholds(data, "g", "y", score="s", method="calibrated_odds", equalize=equalize).groups
    withheld = 1 - ours["chance_above"] + ours["chance_below"]
    assert withheld.to_list() == pytest.approx([peer.priv_mix_rate, peer.unpriv_mix_rate], abs=1e-6)
    assert 0 < withheld.max() < 1


def test_reject_option_finds_the_band_of_aif360():
    data = scored(3000, shifts=(0.6, -0.6))
    truth, predicted = datasets(data)
    search = {"low_class_thresh": 0.5, "num_class_thresh": 1, "num_ROC_margin": 200}
    peer = RejectOptionClassification(**SIDES, **search, metric_lb=-0.005, metric_ub=0.005)
    theirs = peer.fit(truth, predicted).predict(predicted).labels.ravel()
    rule = thresholds(data, "g", "y", score="s", method="reject_option")
    assert rule.groups["high"][0] - 0.5 == pytest.approx(peer.ROC_margin, abs=0.005)
    assert (rule.apply(data)["prediction"].to_numpy() == theirs).mean() > 0.995

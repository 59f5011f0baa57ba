from dataclasses import astuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from sklearn import metrics as sklearn

from cropscout.model.metrics import curves, intervals, measure
from cropscout.model.threshold import choose_threshold

scores = st.integers(0, 10).map(lambda tenths: tenths / 10)  # so that there are ties


@given(st.lists(st.tuples(st.booleans(), scores), min_size=1, max_size=40), scores)
def test_metrics_equal_scikit_learns(frames, threshold):
    truth, values = zip(*frames, strict=True)
    called, ours = np.array(values) >= threshold, measure(truth, values, threshold)
    nan = {"zero_division": np.nan}
    expected = {
        "sensitivity": sklearn.recall_score(truth, called, **nan),
        "specificity": sklearn.recall_score(np.logical_not(truth), ~called, **nan),
        "accuracy": sklearn.accuracy_score(truth, called),
        "precision": sklearn.precision_score(truth, called, **nan),
        "f1": sklearn.f1_score(truth, called, **nan),
        "auroc": sklearn.roc_auc_score(truth, values) if len(set(truth)) == 2 else np.nan,
    }
    for name, value in expected.items():
        assert getattr(ours, name) == (None if np.isnan(value) else pytest.approx(value)), name
    matrix = sklearn.confusion_matrix(truth, called, labels=[True, False])
    assert astuple(ours.confusion_matrix) == tuple(matrix.ravel())


@pytest.mark.parametrize("target", [0.8, 0.95])
@pytest.mark.parametrize("positives", [4, 15, 150])
def test_the_threshold_reaches_its_target_on_new_frames_however_few_it_saw(target, positives):
    random, truth = np.random.default_rng(0), np.arange(positives + 50) < positives
    drawn = special.expit(random.normal(truth, 1, (1000, len(truth))))
    thresholds = [choose_threshold(truth, scores, target) for scores in drawn]
    caught = special.ndtr(1 - special.logit(thresholds)).mean()
    assert target - 0.01 <= caught <= target + (0.03 if positives > 100 else 0.12)


def test_the_threshold_sits_in_the_gap_between_the_classes():
    truth = np.arange(200) < 100
    assert choose_threshold(truth, np.where(truth, 0.9, 0.1), 0.95) == 0.5


def test_two_anomalies_that_the_model_is_blind_to_do_not_flag_every_frame():
    normal, anomalous = np.linspace(0.002, 0.01, 20), [0.001, 0.002, *np.linspace(0.5, 1, 50)]
    truth = np.arange(72) >= 20
    threshold = choose_threshold(truth, [*normal, *anomalous], 0.95, known_flights=True)
    assert (normal < threshold).mean() == 0.5 and np.mean(np.array(anomalous) > threshold) > 0.95


def test_a_few_easy_anomalies_do_not_set_a_high_threshold():
    assert choose_threshold([True] * 3, [0.995, 0.996, 0.997], 0.95) == 0.5


def test_intervals_widen_when_whole_groups_differ():
    random, truth = np.random.default_rng(0), np.arange(800) % 2 == 0
    scores = random.normal(truth * np.repeat([0, 3] * 4, 100))

    def width(blocks):
        low, high = intervals(truth, scores, np.ones(800), blocks)["auroc"]
        assert low < sklearn.roc_auc_score(truth, scores) < high
        return high - low

    assert width(np.split(np.arange(800), 8)) > 3 * width(np.split(np.arange(800), 800))


def test_the_roc_curve_has_the_aurocs_area():
    truth = np.arange(3000) % 3 == 0
    scores = np.random.default_rng(0).normal(truth)
    alarms, found = curves(truth, scores).roc.T
    area = sklearn.roc_auc_score(truth, scores)
    assert np.trapezoid(found, alarms) == pytest.approx(area, abs=0.002)


def test_four_of_four_is_not_certain():
    truth = np.arange(12) < 4
    bounds = intervals(truth, truth * 1.0, np.full(12, 0.5), np.split(np.arange(12), 12))
    wilson = stats.binomtest(4, 4).proportion_ci(method="wilson")
    assert bounds["sensitivity"] == pytest.approx(wilson, abs=1e-3)
    assert all(low < 0.8 and high == 1 for low, high in bounds.values())

from dataclasses import astuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sklearn

from model.metrics import choose_threshold, measure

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
def test_the_threshold_reaches_its_target_on_new_frames_of_the_same_kind(target):
    random, truth = np.random.default_rng(0), np.arange(118) < 59
    thresholds = [choose_threshold(truth, random.random(118), target) for _ in range(500)]
    caught = 1 - np.mean(thresholds)  # scores are uniform
    assert target <= caught <= target + 0.02


def test_the_threshold_sits_in_the_gap_between_the_classes():
    assert choose_threshold([False, False, True, True], [0.1, 0.2, 0.8, 0.9], 0.95) == 0.5

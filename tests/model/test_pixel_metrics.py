import numpy as np
import pytest
from scipy import special
from sklearn import metrics as sklearn

from cropscout.model import pixel_metrics
from cropscout.model.targets import IGNORED


def test_the_figures_equal_scikit_learns():
    random = np.random.default_rng(0)
    labels = random.choice([0, 1, 2, IGNORED], (200, 300), p=[0.7, 0.15, 0.05, 0.1]).astype("u1")
    heat = special.expit(random.normal(2.0 * (labels > 0) - 1)).astype(np.float32)
    outlined = (heat > 0.5) * np.where(random.random(heat.shape) < 0.7, labels.clip(1, 2), 1)
    histogram, confusion = pixel_metrics.counts_of(heat, outlined, labels, 2, labels.size)
    truth, called, scores = (each[labels != IGNORED] for each in (labels, outlined, heat))

    assert (confusion == sklearn.confusion_matrix(truth, called)).all()
    whole, second = (pixel_metrics.outline_metrics(confusion, of) for of in (None, 2))
    assert whole.iou == pytest.approx(sklearn.jaccard_score(truth > 0, called > 0))
    assert second.iou == pytest.approx(sklearn.jaccard_score(truth == 2, called == 2))
    assert whole.area_ratio == pytest.approx((called > 0).sum() / (truth > 0).sum())
    found = (truth > 0) & (called > 0)
    right = sklearn.balanced_accuracy_score(truth[found], called[found])
    assert pixel_metrics.right_class(confusion) == pytest.approx(right)
    precision = sklearn.average_precision_score(truth > 0, scores)
    assert pixel_metrics.average_precision(histogram) == pytest.approx(precision, abs=0.005)
    assert (scores >= pixel_metrics.cut_for_area(histogram, 5000)).sum() == pytest.approx(
        5000, 0.01
    )

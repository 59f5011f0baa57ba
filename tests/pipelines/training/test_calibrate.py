from types import SimpleNamespace

import numpy as np
import pytest
from msgspec import Raw

from cropscout.curation.coco import Annotation
from cropscout.model.classifier import ClassifierArchitecture, FrameClassifier
from cropscout.model.pixel_metrics import PixelCounts, histogram_of
from cropscout.pipelines.dataset.examples import Example
from cropscout.pipelines.training.calibrate import choose_outline_cut, choose_pixel_weight
from tests.helpers import frame


@pytest.mark.parametrize(("noises", "low", "high"), [((3, 0.5), 0.7, 1), ((0.5, 3), 0, 0.3)])
def test_the_view_that_knows_more_gets_the_weight(noises, low, high):
    square = Raw(b"[[8, 8, 40, 8, 40, 40, 8, 40]]")
    weed = Annotation(
        id=1, image_id=1, category_id=1, segmentation=square, area=0, bbox=[], iscrowd=0
    )
    truth, random = np.zeros((1, 64, 96)), np.random.default_rng(0)
    truth[:, 8:40, 8:40] = 1
    held = [Example(frame(anomalous=True), "", {"weed": [weed]})] * 60
    logits = [random.normal(truth, noise) for noise in noises]
    detector = SimpleNamespace(pixel_view="any")
    assert low <= choose_pixel_weight(detector, held, lambda _: logits) <= high
    assert choose_pixel_weight(detector, held[:2], lambda _: logits) == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize(("knows", "low", "high"), [("flights", 0, 0), ("frames", 0.3, 0.9)])
def test_a_classifier_that_only_knows_the_weedy_flights_gets_no_weight(knows, low, high):
    random = np.random.default_rng(0)
    held = [
        Example(frame(anomalous=number % 10 < share), str(share), {})
        for share in (1, 9)
        for number in range(100)
    ]

    def logits(example):
        known = int(example.group) if knows == "flights" else 4 * example.anomalous
        return [np.full((1, 4, 4), random.normal(example.anomalous)), np.full((1, 1, 1), known)]

    classifier = FrameClassifier(ClassifierArchitecture("test_resnet"), weights=False)
    assert low <= choose_pixel_weight(SimpleNamespace(pixel_view=classifier), held, logits) <= high


@pytest.mark.parametrize(("frames", "low", "high"), [(1000, 0.87, 0.89), (2, 0.5, 0.56)])
def test_the_cut_gives_the_true_area_as_far_as_there_are_frames_to_tell(frames, low, high):
    logits, labels = np.linspace(-6, 4, 1000), (np.arange(1000) < 200).astype(np.uint8)
    held = SimpleNamespace(
        example=Example(frame(), "", {"weed": [None] * 100}),
        score=0.9,
        counts=PixelCounts(histogram_of(logits, labels), None),
    )
    assert low < choose_outline_cut([held] * frames, threshold=0.5) < high

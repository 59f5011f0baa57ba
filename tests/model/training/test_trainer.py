from dataclasses import replace

import numpy as np
import pytest
import torch

from cropscout.model.backbone.embedding import PATCHES, Backbone, BackboneConfig, Tokens
from cropscout.model.detector import Detector, score_of
from cropscout.model.device import Device
from cropscout.model.metrics import auroc
from cropscout.model.mvvt import MVVT, PAPER, Architecture
from cropscout.model.targets import ANOMALOUS
from cropscout.model.tiling import Box
from cropscout.model.training import pseudo_labels
from cropscout.model.training.batches import Section, TrainingFrame
from cropscout.model.training.trainer import average, fit

TINY, CPU = Architecture(layers=2, width=16, heads=2), Device("cpu")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def made_up_frame(random, anomalous, weakly_labelled=False, copies=1, draws=None):
    """Its anomaly is a block of tokens with one channel raised."""
    fine, targets = random.normal(size=(16, 16, 8)), np.zeros((16, 16), np.int8)
    if anomalous:
        top, left = random.integers((13, 13))
        fine[top : top + 3, left : left + 3, -1] += 6
        targets[top : top + 3, left : left + 3] = 0 if weakly_labelled else ANOMALOUS
    tokens = Tokens(fine.astype(np.float16), fine[::2, ::2].astype(np.float16))

    def load():
        if draws is not None:
            draws.append(copies)
        return tokens

    return TrainingFrame(
        [[Section(load, targets)]], copies, anomalous, weakly_labelled and anomalous
    )


@pytest.mark.parametrize(
    ("architecture", "weakly_labelled"),
    [(TINY, 0), (TINY, 40), (TINY, 20), (replace(PAPER, layers=1, width=16, heads=2), 40)],
    ids=["shapes", "flags alone", "a mix", "class token"],
)
def test_training_learns_to_rank_unseen_frames(architecture, weakly_labelled, monkeypatch):
    monkeypatch.setattr(pseudo_labels, "STEPS", 60)
    random, mvvt, classes = np.random.default_rng(0), MVVT(8, architecture), [True, False] * 20
    frames = [made_up_frame(random, each, at < weakly_labelled) for at, each in enumerate(classes)]
    list(fit(mvvt, frames, [], 100, 0, CPU))
    detector = Detector(Backbone(BackboneConfig(PATCHES), CPU), mvvt)
    unseen = [made_up_frame(random, each).orientations[0][0].tokens() for each in classes]
    scores = [score_of(detector.heat([Box(0, 0, 16, 16)], [each])) for each in unseen]
    assert auroc(classes, scores) > (0.75 if architecture.class_token else 0.95)


def test_frames_are_drawn_by_their_copies():
    random, draws = np.random.default_rng(0), []
    frames = [made_up_frame(random, True, copies=copies, draws=draws) for copies in (0, 1, 3)]
    list(fit(MVVT(8, TINY), frames, [], 10, 0, CPU))
    assert draws.count(0) == 0
    assert draws.count(3) / len(draws) == pytest.approx(0.75, abs=0.07)


def test_training_stops_after_three_worse_checks_and_keeps_the_weights_before_them(monkeypatch):
    random, mvvt, figures = np.random.default_rng(0), MVVT(8, TINY), [0.8, 0.9, 0.89, 0.7, 0.7, 0.7]
    monkeypatch.setattr("cropscout.model.training.trainer._check", lambda *_: figures.pop(0))
    frames = [made_up_frame(random, each) for each in (True, False)]
    weights = [mvvt.head[1].weight.clone() for _ in fit(mvvt, frames, frames, 16, 0, CPU)]
    assert len(weights) == 12
    assert mvvt.head[1].weight.equal(weights[5]) and not weights[5].equal(weights[11])


def test_members_are_averaged():
    first, second = MVVT(8, TINY), MVVT(8, TINY)
    weights = [each.embeddings[0].weight for each in (first, second, average([first, second]))]
    torch.testing.assert_close(weights[2], (weights[0] + weights[1]) / 2)

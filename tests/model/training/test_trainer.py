from dataclasses import replace

import numpy as np
import pytest
import torch

from cropscout.model.backbone.embedding import PATCHES, Backbone, BackboneConfig, Tokens
from cropscout.model.detector import Detector
from cropscout.model.device import Device
from cropscout.model.metrics import auroc
from cropscout.model.mvvt import MVVT, PAPER, Architecture
from cropscout.model.targets import ANOMALOUS
from cropscout.model.training import pseudo_labels
from cropscout.model.training.batches import Sampler, Section, TrainingFrame, sampled
from cropscout.model.training.trainer import fit

TINY, CPU = Architecture(layers=2, width=16, heads=2), Device("cpu")
OUTLINING = replace(TINY, cells=2)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def made_up_frame(random, anomalous, weakly_labelled=False, copies=1, draws=None, label=1):
    """Its anomaly is a block of tokens with one channel raised."""
    fine, targets = random.normal(size=(16, 16, 8)), np.zeros((16, 16), np.int8)
    if anomalous:
        top, left = random.integers((13, 13))
        fine[top : top + 3, left : left + 3, -1] += 6
        targets[top : top + 3, left : left + 3] = 0 if weakly_labelled else ANOMALOUS
    tokens = Tokens(fine.astype(np.float16), fine[::2, ::2].astype(np.float16))
    labels = (targets * label).astype(np.uint8)

    def load():
        if draws is not None:
            draws.append(copies)
        return tokens

    section = Section(load, None, None, targets, sampled(labels, (16, 16)))
    return TrainingFrame([[section]], copies, anomalous, weakly_labelled and anomalous)


@pytest.mark.parametrize(
    ("architecture", "weakly_labelled"),
    [
        (OUTLINING, 0),
        (TINY, 40),
        (OUTLINING, 20),
        (replace(PAPER, layers=1, width=16, heads=2), 40),
    ],
    ids=["shapes", "flags alone", "a mix", "class token"],
)
def test_training_learns_to_rank_unseen_frames(architecture, weakly_labelled, monkeypatch):
    monkeypatch.setattr(pseudo_labels, "STEPS", 60)
    random, mvvt, classes = np.random.default_rng(0), MVVT(8, architecture), [True, False] * 20
    frames = [made_up_frame(random, each, at < weakly_labelled) for at, each in enumerate(classes)]
    list(fit(mvvt, frames, [], 100, 0, CPU))
    detector = Detector(Backbone(BackboneConfig(PATCHES), CPU), mvvt)
    unseen = [made_up_frame(random, each).orientations[0][0].tokens() for each in classes]
    scores = [detector.detect([np.zeros((224, 224, 3))], [each]).score for each in unseen]
    assert auroc(classes, scores) > (0.75 if architecture.class_token else 0.95)


def test_frames_are_drawn_by_their_copies():
    random, draws = np.random.default_rng(0), []
    frames = [made_up_frame(random, True, copies=copies, draws=draws) for copies in (0, 1, 3)]
    list(fit(MVVT(8, TINY), frames, [], 10, 0, CPU))
    assert draws.count(0) == 0
    assert draws.count(3) / len(draws) == pytest.approx(0.75, abs=0.07)


def test_a_rare_class_is_aimed_at_more_than_its_share():
    random = np.random.default_rng(0)
    frames = [made_up_frame(random, True, label=label) for label in [1] * 16 + [2]]
    draws = list(Sampler(frames).draws(2000, random, 1))
    assert all(each.section.targets[*each.token] == ANOMALOUS for each in draws)
    assert np.mean([each.frame is frames[-1] for each in draws]) == pytest.approx(0.2, abs=0.03)

"""timm classifiers, fine-tuned on the same split, for `curate study baselines`."""

from collections import deque
from collections.abc import Sequence

import numpy as np
import timm
import torch

from curation.errors import UserError
from curation.parallel import Track, attempt_each
from curation.splits.layouts import Mask
from model.baseline import BATCH, EPOCHS, Baseline
from model.metrics import measure
from model.threshold import choose_threshold
from pipelines.bank import readable
from pipelines.choices import Choices
from pipelines.corpus import Corpus
from pipelines.study_table import Row, Tried, summarise
from pipelines.trunks import open_device


def baseline_rows(
    corpus: Corpus,
    train: Mask,
    models: Sequence[str],
    side: int,
    seeds: int,
    choices: Choices,
    track: Track,
) -> list[Row]:
    if corpus.split.by_region:
        raise UserError("Baselines classify whole frames, and nearly all of these are anomalous.")
    for name in models:
        if not timm.is_model(name):
            raise UserError(f'--model "{name}" is not a timm model.')
    device = open_device(choices.device)
    masks = train, corpus.parts == "val", corpus.parts == "test"
    pictures = [_pictures(corpus, mask, side, track) for mask in masks]
    classes = [corpus.anomalous[mask] for mask in masks]
    steps, rows = choices.steps or -(-EPOCHS * int(train.sum()) // BATCH), []
    for name in models:
        tried, note = [], ""
        for seed in range(seeds):
            torch.manual_seed(seed)
            try:
                baseline = Baseline(name, side, device, pretrained=not note)
            except Exception:  # timm and the model hub raise many kinds
                baseline = Baseline(name, side, device, pretrained=False)
                note = "no pre-trained weights"
            deque(track(baseline.fit(pictures[0], classes[0], steps, seed), name, steps), maxlen=0)
            val, test = ((classes[part], baseline.score(pictures[part])) for part in (1, 2))
            threshold = choose_threshold(*val, choices.target_sensitivity)
            tried.append(Tried(measure(*val, threshold), measure(*test, threshold)))
        rows.append(summarise(name, tried, note))
    return rows


def _pictures(corpus: Corpus, mask: Mask, side: int, track: Track) -> np.typing.NDArray[np.uint8]:
    examples = corpus.among(mask)
    loaded = attempt_each(
        lambda each: corpus.views.first(each.frame, (side, side), strict=False), examples
    )
    pictures = np.empty((len(examples), side, side, 3), np.uint8)
    for index, (_, pixels) in enumerate(readable(track(loaded, "Shrinking frames", len(examples)))):
        pictures[index] = pixels
    return pictures

"""timm classifiers, fine-tuned on the same split, for `curate study baselines`."""

from collections import deque

import numpy as np
import timm
import torch

from cropscout.curation.common.errors import UserError
from cropscout.curation.common.groups import Mask
from cropscout.curation.common.parallel import Track, attempt_each
from cropscout.model.baseline import BATCH, EPOCHS, Baseline
from cropscout.model.metrics import measure
from cropscout.model.threshold import choose_threshold
from cropscout.pipelines.dataset.examples import readable
from cropscout.pipelines.dataset.split_dataset import SplitDataset
from cropscout.pipelines.features.load_backbone import open_device
from cropscout.pipelines.options.model import StudyOptions
from cropscout.pipelines.paper.study_table import Row, Tried, summarise


def baseline_rows(
    dataset: SplitDataset,
    train: Mask,
    options: StudyOptions,
) -> list[Row]:
    models, side, track = options.models, options.side, options.track
    if dataset.split.by_token:
        raise UserError("Baselines classify whole frames, and nearly all of these are anomalous.")
    for name in models:
        if not timm.is_model(name):
            raise UserError(f'--model "{name}" is not a timm model.')
    device = open_device(options.device)
    masks = train, dataset.parts == "val", dataset.parts == "test"
    pictures = [_pictures(dataset, mask, side, track) for mask in masks]
    classes = [dataset.anomalous[mask] for mask in masks]
    steps, rows = options.steps or -(-EPOCHS * int(train.sum()) // BATCH), []
    for name in models:
        tried, note = [], ""
        for seed in range(options.seeds):
            torch.manual_seed(seed)
            try:
                baseline = Baseline(name, side, device, pretrained=not note)
            except Exception:  # timm and the model hub raise many kinds
                baseline = Baseline(name, side, device, pretrained=False)
                note = "no pre-trained weights"
            deque(track(baseline.fit(pictures[0], classes[0], steps, seed), name, steps), maxlen=0)
            val, test = ((classes[part], baseline.score(pictures[part])) for part in (1, 2))
            threshold = choose_threshold(*val, options.target_sensitivity)
            tried.append(Tried(measure(*val, threshold), measure(*test, threshold)))
        rows.append(summarise(name, tried, note))
    return rows


def _pictures(
    dataset: SplitDataset, mask: Mask, side: int, track: Track
) -> np.typing.NDArray[np.uint8]:
    examples = dataset.among(mask)
    loaded = attempt_each(
        lambda each: dataset.views.first(each.frame, (side, side), strict=False), examples
    )
    pictures = np.empty((len(examples), side, side, 3), np.uint8)
    for index, (_, pixels) in enumerate(readable(track(loaded, "Shrinking frames", len(examples)))):
        pictures[index] = pixels
    return pictures

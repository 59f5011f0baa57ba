"""timm classifiers, fine-tuned on the same split, for `curate study baselines`."""

from collections import deque

import timm
import torch

from cropscout.curation.coco import Frame
from cropscout.curation.common.errors import UserError
from cropscout.curation.common.groups import Mask
from cropscout.curation.images.load import Pixels
from cropscout.model.classifier import ClassifierArchitecture, FrameClassifier
from cropscout.model.device import Device
from cropscout.model.metrics import measure
from cropscout.model.threshold import choose_threshold
from cropscout.model.training.classifier_trainer import BATCH, EPOCHS, fit_classifier
from cropscout.pipelines.dataset.split_dataset import SplitDataset
from cropscout.pipelines.features.load_backbone import open_device
from cropscout.pipelines.options.model import StudyOptions
from cropscout.pipelines.paper.study_table import Row, Tried, summarise
from cropscout.pipelines.training.train_views import shrunk_frames, turns_for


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
    classes, turns = [dataset.anomalous[mask] for mask in masks], turns_for(dataset.split.augment)
    steps, rows = options.steps or -(-EPOCHS * int(train.sum()) // BATCH), []
    pictures = list[torch.Tensor]()

    def load(frame: Frame) -> list[Pixels]:
        return [dataset.views.first(frame, (side, side), strict=False)]

    for name in models:
        tried, note, architecture = [], "", ClassifierArchitecture(name, side)
        for seed in range(options.seeds):
            torch.manual_seed(seed)
            try:
                network = FrameClassifier(architecture, weights=not note)
            except Exception:  # timm and the model hub raise many kinds
                network, note = FrameClassifier(architecture, False), "no pre-trained weights"
            pictures = pictures or [shrunk_frames(network, dataset.among(m), load) for m in masks]
            fitting = fit_classifier(network, pictures[0], classes[0], turns, steps, seed, device)
            deque(track(fitting, name, steps), maxlen=0)
            val, test = ((classes[at], _scores(network, pictures[at], device)) for at in (1, 2))
            threshold = choose_threshold(*val, options.target_sensitivity)
            tried.append(Tried(measure(*val, threshold), measure(*test, threshold)))
        rows.append(summarise(name, tried, note))
    return rows


@torch.inference_mode()
def _scores(network: FrameClassifier, pictures: torch.Tensor, device: Device) -> list[float]:
    with device.autocast(training=True):
        logits = [network(batch.to(device.place)) for batch in pictures.split(BATCH)]
    return torch.cat(logits).double().sigmoid().tolist()

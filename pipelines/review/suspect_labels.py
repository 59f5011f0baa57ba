"""Scores every frame with a model that never saw it, for `suspect_label`.

These models only point at labels, and give no figures. So, unlike a run, they learn from the other
frames of the same flight, which makes them much better at it.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold

from cropscout.curation.coco import Frame
from cropscout.curation.common.errors import BadFileError
from cropscout.curation.common.files import replacing, write_json
from cropscout.curation.common.parallel import Track
from cropscout.curation.images.orientations import UPRIGHT, orientations_for
from cropscout.curation.screening.suspects import OutOfFoldScores, heat_map_file, scores_file
from cropscout.model.detector import Detector
from cropscout.model.mvvt import MVVT, Architecture
from cropscout.model.threshold import logits_of
from cropscout.model.training.trainer import fit, steps_for
from cropscout.pipelines.dataset.examples import Example, examples_of, registered
from cropscout.pipelines.dataset.screen import Screened, duplicate_keys, usable_frames
from cropscout.pipelines.features.distributed import ProcessGroup
from cropscout.pipelines.features.embedder import Embedder, Sizing
from cropscout.pipelines.features.load_run import load_run
from cropscout.pipelines.features.threads import interleave, worker_count
from cropscout.pipelines.features.token_cache import TokenCache
from cropscout.pipelines.store.runs import Run
from cropscout.pipelines.store.workspace import Workspace
from cropscout.pipelines.training.bank import Bank, CacheRequest

FOLDS = 5
FOLD_MODEL = Architecture(layers=0)  # without attention, a step costs far less


@dataclass(frozen=True)
class CrossCheck:
    run: str
    frames: int


def cross_check(
    workspace: Workspace,
    run: Run,
    screened: Screened,
    track: Track,
    report: Callable[[object], None],
) -> None:
    """Store the scores and heat maps in the cache. The run gives the backbone and the scale."""
    settings, views = run.settings, workspace.views()
    frames, _ = usable_frames(workspace, screened)
    keys = duplicate_keys(frames, screened)
    if len({frame.anomalous for frame in frames}) < 2 or len(set(keys)) < 2:
        return
    folds = _folds(frames, keys)
    report(CrossCheck(run.folder.name, len(frames)))
    backbone = load_run(run).detector.backbone
    examples = examples_of(
        workspace.coco, registered(workspace, views, frames, track), [""] * len(frames)
    )
    cache = TokenCache(workspace.tokens_folder, settings.cache_gb * 1e9, backbone)
    embedder = Embedder(backbone, Sizing(settings.scale, settings.resolutions), views, cache=cache)
    requests = [_request(example, run, embedder, cache) for example in examples]
    bank = Bank(requests, examples, embedder, settings.split.seed)
    bank.fill(ProcessGroup(), track)
    banked = {
        each.frame.id: bank.training_frame(each, 1, list(each.anomalies), [])
        for each in examples
        if each.frame.id in bank.sections
    }

    torch.manual_seed(settings.seed)
    detectors = [Detector(backbone, MVVT(backbone.width, FOLD_MODEL)) for _ in range(FOLDS)]
    steps = steps_for(FOLD_MODEL, len(banked))
    jobs = [
        fit(detector.mvvt, others, [], steps, settings.seed, backbone.device)
        for fold, detector in enumerate(detectors)
        if (others := [each for id, each in banked.items() if folds[id] != fold])
    ]
    deque(
        track(
            interleave(jobs, worker_count(backbone.device)), "Training fold models", FOLDS * steps
        ),
        maxlen=0,
    )

    def logit(example: Example) -> float:
        frame = example.frame
        heat = embedder.heat(frame, detectors[folds[frame.id]], bank.whole(example))
        shown = (255 * heat.tokens * (heat.tokens >= 0.5)).astype(
            np.uint8
        )  # the App leaves 0 clear
        with replacing(heat_map_file(workspace.cache_folder, frame), durable=False) as temporary:
            temporary.write_bytes(cv2.imencode(".png", shown)[1].tobytes())
        return float(logits_of(heat.score))

    results = track(embedder.each(logit, examples), "Checking labels", len(examples))
    scored = [
        (each.frame, [score]) for each, score in results if not isinstance(score, BadFileError)
    ]
    # Raw scores lean towards "anomalous", and the two kinds of error must rank on one scale.
    scores = [score for _, score in scored]
    calibrated = LogisticRegression().fit(scores, [frame.anomalous for frame, _ in scored])
    fingerprints = [frame.fingerprint for frame, _ in scored]
    probabilities = dict(
        zip(fingerprints, calibrated.predict_proba(scores)[:, 1].tolist(), strict=True)
    )
    write_json(
        scores_file(workspace.cache_folder), OutOfFoldScores(settings.created, probabilities)
    )


def _request(example: Example, run: Run, embedder: Embedder, cache: TokenCache) -> CacheRequest:
    """In the orientation that the run has cached, if there is one."""
    frame, split = example.frame, run.settings.split
    [turned] = orientations_for(frame.fingerprint, 1, split.augment, split.seed)
    cached = any(map(cache.has, embedder.keys(frame, embedder.whole(frame, turned))))
    return CacheRequest(example, [turned if cached and not turned.degrees else UPRIGHT])


def _folds(frames: Sequence[Frame], keys: Sequence[str]) -> dict[int, int]:
    """By frame id. Duplicates share a fold, or a model would have seen the frame after all."""
    splitter = GroupKFold(min(FOLDS, len(set(keys))), shuffle=True, random_state=0)
    held = (own for _, own in splitter.split(keys, groups=keys))
    return {frames[index].id: fold for fold, own in enumerate(held) for index in own}

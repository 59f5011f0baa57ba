"""Gets an opinion on every frame from a model that never saw it, for `suspect_label`.

These models only point at labels, and give no figures. So, unlike a run, they learn from the other
frames of the same flight, which makes them much better judges of it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from msgspec.structs import replace
from sklearn.linear_model import LogisticRegression

from curation.coco import Frame
from curation.errors import BadFileError
from curation.files import digest, replacing, write_json
from curation.flags import Flag, by_frame, exclusion
from curation.orientations import UPRIGHT, orientations_for
from curation.parallel import Track
from curation.suspects import Opinions, heat_map_file, opinions_file
from model.detector import token_logits
from model.losses import pool
from model.mvvt import MVVT, Architecture
from model.trainer import default_steps, fit
from pipelines.bank import Example, fill_bank, plan_bank
from pipelines.embedding import Embedder
from pipelines.predicting import load_detector
from pipelines.runs import Run
from pipelines.token_cache import TokenCache
from pipelines.workspace import Workspace

FOLDS = 5
# Without attention layers a step costs a fifteenth, and more steps gain more than layers do.
JUDGE = Architecture(layers=0)
MORE_STEPS = 4


@dataclass(frozen=True)
class CrossCheck:
    run: str
    frames: int


def cross_check(
    workspace: Workspace,
    run: Run,
    flags: Sequence[Flag],
    duplicates: Sequence[Sequence[str]],
    track: Track,
    report: Callable[[object], None],
) -> None:
    """Store the opinions and heat maps in the cache. The run gives the trunk and the scale."""
    settings, trunk = run.settings, load_detector(run, "auto").trunk
    cache = TokenCache(workspace.cache_folder / "tokens", settings.cache_gb * 1e9, trunk.width)
    embedder = Embedder(trunk, settings.scale, workspace.views(), strict=False, cache=cache)
    examples = _examples(workspace, run, flags, embedder)
    folds = _folds([example.frame for example in examples], duplicates)
    if len({example.frame.anomalous for example in examples}) < 2 or len({*folds.values()}) < 2:
        return
    report(CrossCheck(run.folder.name, len(examples)))

    plan = plan_bank(examples, settings.seed, embedder, cache)
    bank = fill_bank(examples, plan, embedder, cache, track)
    banked = [example.frame.id for example in examples if example.frame.id in plan]
    torch.manual_seed(settings.seed)
    judges = [MVVT(trunk.width, JUDGE).to(trunk.device.kind) for _ in range(FOLDS)]
    steps = MORE_STEPS * default_steps(len(bank))
    for fold, judge in enumerate(judges):
        others = [each for each, id in zip(bank, banked, strict=True) if folds[id] != fold]
        list(track(fit(judge, others, steps, settings.seed), f"Model {fold + 1} of {FOLDS}", steps))

    jobs = [embedder.whole(example.frame, example.orientations[0]) for example in examples]
    scored = {}
    for (frame, tokens), (_, pieces) in zip(
        track(embedder.embed(jobs), "Judging labels", len(jobs)), jobs, strict=True
    ):
        if isinstance(tokens, BadFileError):
            continue
        heat, highest = np.zeros(embedder.grid(frame), np.uint8), -np.inf
        for piece, own in zip(pieces, tokens, strict=True):
            logits = token_logits(judges[folds[frame.id]], own)
            heat[piece.box.slices()] = piece.orientation.inverse().of_pixels(
                255 * logits.sigmoid().numpy()
            )
            highest = max(highest, pool(logits).item())
        heat[heat < 128] = 0  # which the App leaves clear
        with replacing(heat_map_file(workspace.cache_folder, frame), durable=False) as temporary:
            temporary.write_bytes(cv2.imencode(".png", heat)[1].tobytes())
        scored[frame.file_name] = frame, highest

    # Raw scores lean towards "anomalous", and the two kinds of doubt must rank on one scale.
    scores = [[score] for _, score in scored.values()]
    calibrated = LogisticRegression().fit(scores, [frame.anomalous for frame, _ in scored.values()])
    fingerprints = [frame.fingerprint for frame, _ in scored.values()]
    chances = dict(zip(fingerprints, calibrated.predict_proba(scores)[:, 1].tolist(), strict=True))
    write_json(opinions_file(workspace.cache_folder), Opinions(settings.created, chances))


def _examples(
    workspace: Workspace, run: Run, flags: Sequence[Flag], embedder: Embedder
) -> list[Example]:
    """Every usable frame, in the orientation that the run has cached if there is one."""
    decisions, own_flags = workspace.decisions(), by_frame(flags)
    shapes, split, examples = workspace.coco.annotations_by_frame(), run.settings.split, []
    for frame in workspace.coco.images:
        decision = decisions[frame.file_name]
        unpaired = workspace.settings.second_view and not frame.second_view
        if unpaired or exclusion(frame, own_flags[frame.file_name], decision):
            continue
        frame = replace(frame, anomalous=decision.anomalous(frame))
        anomalies = [each for each in shapes[frame.id] if each.anomaly and frame.anomalous]
        [turned] = orientations_for(frame.fingerprint, 1, split.augment, split.seed)
        cached = embedder.has(embedder.whole(frame, turned))
        examples.append(Example(frame, anomalies, 1, [turned if cached else UPRIGHT]))
    return examples


def _folds(frames: Sequence[Frame], duplicates: Sequence[Sequence[str]]) -> dict[int, int]:
    """By frame id. Duplicates share a fold, or a model would have seen the frame after all."""
    pictures = {name: names[0] for names in duplicates for name in names}
    own = {frame.id: pictures.get(frame.file_name, frame.file_name) for frame in frames}
    order = {name: index for index, name in enumerate(sorted(set(own.values()), key=digest))}
    return {id: order[name] % FOLDS for id, name in own.items()}

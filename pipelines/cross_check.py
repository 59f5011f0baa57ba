"""Gets an opinion on every frame from a model that never saw it, for `suspect_label`.

These models only point at labels, and give no figures. So, unlike a run, they learn from the other
frames of the same flight, which makes them much better judges of it.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from sklearn.linear_model import LogisticRegression

from curation.coco import Frame
from curation.errors import BadFileError
from curation.files import digest, replacing, write_json
from curation.orientations import UPRIGHT, orientations_for
from curation.parallel import Track
from curation.suspects import Opinions, heat_map_file, opinions_file
from model.detector import Detector, score_of
from model.mvvt import MVVT, Architecture
from model.threshold import logits_of
from model.trainer import Recipe, fit
from pipelines.bank import Bank, Wish
from pipelines.embedding import Embedder, Sizing
from pipelines.examples import Example, examples_of, registered
from pipelines.reviewing import Screened
from pipelines.runs import Run
from pipelines.splitting import usable_frames
from pipelines.team import Team, lanes, side_by_side
from pipelines.token_cache import TokenCache
from pipelines.weights import load_run
from pipelines.workspace import Workspace

FOLDS = 5
# Without attention layers a step costs far less, and more steps gain more than layers do.
JUDGE = Architecture(layers=0)
MORE_STEPS = 2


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
    """Store the opinions and heat maps in the cache. The run gives the trunk and the scale."""
    settings, views = run.settings, workspace.views()
    frames, _ = usable_frames(workspace, screened)
    folds = _folds(frames, screened.duplicates)
    if len({frame.anomalous for frame in frames}) < 2 or len({*folds.values()}) < 2:
        return
    report(CrossCheck(run.folder.name, len(frames)))
    trunk = load_run(run).detector.trunk
    examples = examples_of(
        workspace.coco, registered(workspace, views, frames, track), [""] * len(frames)
    )
    cache = TokenCache(workspace.cache_folder / "tokens", settings.cache_gb * 1e9, trunk.width)
    embedder = Embedder(trunk, Sizing(settings.scale, settings.resolutions), views, cache=cache)
    wishes = [_wish(example, run, embedder, cache) for example in examples]
    bank = Bank(wishes, examples, embedder, cache, settings.split.seed)
    banked = bank.fill(Team(), track)

    torch.manual_seed(settings.seed)
    judges = [Detector(trunk, MVVT(trunk.width, JUDGE)) for _ in range(FOLDS)]
    steps = MORE_STEPS * Recipe().steps_for(len(banked))
    jobs = [
        fit(judge.mvvt, others, [], steps, settings.seed, trunk.device)
        for fold, judge in enumerate(judges)
        if (others := [each for id, each in banked.items() if folds[id] != fold])
    ]
    deque(
        track(side_by_side(jobs, lanes(trunk.device)), "Training judges", FOLDS * steps), maxlen=0
    )

    def judge(example: Example) -> float:
        frame = example.frame
        [heat] = embedder.heats(frame, bank.whole(example), [judges[folds[frame.id]]])
        shown = np.where(heat < 0.5, 0, 255 * heat).astype(np.uint8)  # the App leaves 0 clear
        with replacing(heat_map_file(workspace.cache_folder, frame), durable=False) as temporary:
            temporary.write_bytes(cv2.imencode(".png", shown)[1].tobytes())
        return float(logits_of(score_of(heat)))

    results = track(embedder.each(judge, examples), "Judging labels", len(examples))
    scored = [
        (each.frame, [score]) for each, score in results if not isinstance(score, BadFileError)
    ]
    # Raw scores lean towards "anomalous", and the two kinds of doubt must rank on one scale.
    scores = [score for _, score in scored]
    calibrated = LogisticRegression().fit(scores, [frame.anomalous for frame, _ in scored])
    fingerprints = [frame.fingerprint for frame, _ in scored]
    chances = dict(zip(fingerprints, calibrated.predict_proba(scores)[:, 1].tolist(), strict=True))
    write_json(opinions_file(workspace.cache_folder), Opinions(settings.created, chances))


def _wish(example: Example, run: Run, embedder: Embedder, cache: TokenCache) -> Wish:
    """In the orientation that the run has cached, if there is one."""
    frame, split = example.frame, run.settings.split
    [turned] = orientations_for(frame.fingerprint, 1, split.augment, split.seed)
    cached = any(map(cache.has, embedder.keys(frame, embedder.whole(frame, turned))))
    return Wish(example, [turned if cached and not turned.degrees else UPRIGHT])


def _folds(frames: Sequence[Frame], duplicates: Sequence[Sequence[str]]) -> dict[int, int]:
    """By frame id. Duplicates share a fold, or a model would have seen the frame after all."""
    pictures = {name: names[0] for names in duplicates for name in names}
    own = {frame.id: pictures.get(frame.file_name, frame.file_name) for frame in frames}
    order = {name: index for index, name in enumerate(sorted(set(own.values()), key=digest))}
    return {id: order[name] % FOLDS for id, name in own.items()}

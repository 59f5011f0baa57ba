"""What tile borders and the trunk's precision do to a run's test frames.

python benchmarks/seams.py WORKSPACE
"""

import sys

import numpy as np

from curation.parallel import untracked
from model.metrics import auroc
from model.targets import ANOMALOUS, NORMAL
from model.tiling import TILE, cut
from pipelines.corpus import open_corpus
from pipelines.runs import find_run
from pipelines.weights import load_run
from pipelines.workspace import Workspace

workspace = Workspace(sys.argv[1])
run, corpus = find_run(workspace, None), open_corpus(workspace, untracked)
examples = corpus.among(corpus.parts == "test")


def heats(precision):
    loaded = load_run(run, "cpu", precision)
    embedder = loaded.embedder(corpus.views.folder, corpus.views.second_folder)

    def heat(example):
        return embedder.heats(example.frame, embedder.whole(example.frame), [loaded.detector])[0]

    return embedder, [each for _, each in embedder.each(heat, examples)]


(embedder, fast), (_, exact) = heats("auto"), heats("float32")
scores = np.array([[heat.max() for heat in own] for own in (fast, exact)])
classes, verdicts = [each.anomalous for each in examples], scores >= run.settings.threshold
print(f"AUROC: int8 {auroc(classes, scores[0]):.4f}, float32 {auroc(classes, scores[1]):.4f}")
print(
    f"mean score gap {np.abs(scores[0] - scores[1]).mean():.4f}; "
    f"{(verdicts[0] != verdicts[1]).sum()} of {len(classes)} verdicts differ"
)

steps, tokens = {True: [], False: []}, {True: [], False: []}
for example, heat in zip(examples, fast, strict=True):
    tiles = np.zeros(heat.shape, int)
    for section in embedder.sections(example.frame):
        for tile in cut(section.rows, section.columns, TILE):
            tiles[section.slices()][tile.slices()] = tiles.max() + 1
    beside = np.zeros(heat.shape, bool)
    for axis in (0, 1):
        crossing = np.diff(tiles, axis=axis) != 0
        beside |= np.insert(crossing, 0, False, axis) | np.insert(
            crossing, crossing.shape[axis], False, axis
        )
        for side in steps:
            steps[side].append(
                np.abs(np.diff(np.log(heat / (1 - heat)), axis=axis))[crossing == side]
            )
    targets = example.targets(heat.shape)
    for side in tokens:
        own = (beside == side) & np.isin(targets, (NORMAL, ANOMALOUS))
        tokens[side].append([targets[own], heat[own]])
for side, name in ((True, "at a tile border"), (False, "elsewhere")):
    truth, values = np.hstack(tokens[side])
    found = (values[truth == ANOMALOUS] >= run.settings.threshold).mean()
    step = np.concatenate(steps[side]).mean()
    print(
        f"{name}: logit step {step:.3f}, region AUROC {auroc(truth, values):.4f}, "
        f"anomalous regions found {found:.3f}"
    )

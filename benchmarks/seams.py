"""What tile borders do to a run's test frames.

python benchmarks/seams.py WORKSPACE
"""

import sys

import numpy as np

from cropscout.curation.common.parallel import untracked
from cropscout.model.metrics import auroc
from cropscout.model.targets import ANOMALOUS, NORMAL
from cropscout.model.tiling import TILE, cut
from cropscout.pipelines.dataset.split_dataset import open_split
from cropscout.pipelines.features.load_run import load_run
from cropscout.pipelines.store.runs import find_run
from cropscout.pipelines.store.workspace import Workspace

workspace = Workspace(sys.argv[1])
run, dataset = find_run(workspace, None), open_split(workspace, untracked)
examples = dataset.among(dataset.parts == "test")
loaded = load_run(run)
embedder = loaded.embedder(dataset.views.folder, dataset.views.second_folder)


def heat_of(example):
    return embedder.heat(example.frame, loaded.detector).tokens


steps, tokens = {True: [], False: []}, {True: [], False: []}
for example, heat in embedder.each(heat_of, examples):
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

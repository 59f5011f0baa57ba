"""Cross-validation with frames assigned at random, to set beside `curate evaluate --folds`.

    python benchmarks/leak.py WORKSPACE FOLDS

The workspace needs a split. Its evaluations folder gets a report whose figures leak.
"""

import sys
from dataclasses import replace

import numpy as np

from cropscout import evaluate
from cropscout.pipelines.console import track
from cropscout.pipelines.dataset.split_dataset import open_split
from cropscout.pipelines.evaluation import cross_validate

workspace, folds = sys.argv[1], int(sys.argv[2])


def shuffled(*arguments):
    dataset = open_split(*arguments)
    groups = np.random.default_rng(0).permutation(len(dataset.parts)) % folds
    grouped = replace(
        dataset.grouped,
        groups=groups.astype(str).tolist(),
        method="table",
        automatic=False,
        duplicate_keys=dataset.grouped.frame_index.names,
    )
    return replace(dataset, grouped=grouped)


cross_validate.open_split = shuffled
print(evaluate(workspace, folds=folds, track=track).metrics)

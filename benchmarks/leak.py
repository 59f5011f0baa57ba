"""Cross-validation with frames dealt at random, to set beside `curate evaluate --folds`.

    python benchmarks/leak.py WORKSPACE FOLDS

The workspace needs a split. Its evaluations folder gets a report whose figures leak.
"""

import sys
from dataclasses import replace

import numpy as np

from pipelines import cross_validating, evaluate
from pipelines.console import track
from pipelines.corpus import open_corpus

workspace, folds = sys.argv[1], int(sys.argv[2])


def shuffled(*arguments):
    corpus = open_corpus(*arguments)
    groups = np.random.default_rng(0).permutation(len(corpus.parts)) % folds
    grouped = replace(
        corpus.grouped,
        groups=groups.astype(str).tolist(),
        method="table",
        pictures=corpus.grouped.where.names,
    )
    return replace(corpus, grouped=grouped)


cross_validating.open_corpus = shuffled
print(evaluate(workspace, folds=folds, track=track).metrics)

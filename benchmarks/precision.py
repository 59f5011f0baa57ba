"""What int8 costs: cross-validates in float32, and scores the same models again in int8.

python benchmarks/precision.py WORKSPACE FOLDS
"""

import sys

import numpy as np

from curation.parallel import untracked
from model.detector import Detector, score_of
from model.metrics import auroc
from pipelines.choices import Choices
from pipelines.corpus import open_corpus
from pipelines.cross_validating import fold_trials
from pipelines.embedding import Embedder
from pipelines.team import Team
from pipelines.trunks import open_device, pretrained_trunk
from pipelines.workspace import Workspace

corpus = open_corpus(Workspace(sys.argv[1]), untracked)
choices = Choices(device="cpu", precision="float32")
_, trials = fold_trials(corpus, choices, int(sys.argv[2]), seed=0)
fitter = choices.fitter(corpus, trials, Team())
trunk = pretrained_trunk(choices.trunk, open_device("cpu"))
fast = Embedder(trunk, fitter.embedder.sizing, corpus.views)


def rescored(fitted):
    """A row for each test frame: its class, its threshold, and its score in each precision."""
    detector = Detector(trunk, fitted.detector.mvvt)

    def row(outcome):
        [heat] = fast.heats(outcome.example.frame, fitter.bank.whole(outcome.example), [detector])
        return outcome.example.anomalous, outcome.threshold, outcome.score, score_of(heat)

    return np.array([each for _, each in fast.each(row, fitted.test)])


folds = {each.test[0].example.group: rescored(each) for each in fitter.fit(0.95, untracked)}
fitter.checkpoints.clear()
for name, rows in (folds | {"pooled": np.vstack(list(folds.values()))}).items():
    anomalous, threshold, exact, rounded = rows.T
    print(
        f"{name}: AUROC {auroc(anomalous, exact):.4f} in float32, {auroc(anomalous, rounded):.4f} "
        f"in int8; scores differ by {np.abs(exact - rounded).mean():.4f}; "
        f"{((exact >= threshold) != (rounded >= threshold)).sum()} of {len(rows)} verdicts differ"
    )

"""What int8 costs: cross-validates in float32, and scores the same models again in int8.

python benchmarks/precision.py WORKSPACE FOLDS
"""

import sys

import numpy as np

from cropscout.curation.common.parallel import untracked
from cropscout.model.detector import Detector
from cropscout.model.metrics import auroc
from cropscout.pipelines.dataset.split_dataset import open_split
from cropscout.pipelines.evaluation.cross_validate import fold_trials
from cropscout.pipelines.features.distributed import ProcessGroup
from cropscout.pipelines.features.embedder import Embedder
from cropscout.pipelines.features.load_backbone import open_device, pretrained_backbone
from cropscout.pipelines.options.model import FitOptions
from cropscout.pipelines.store.workspace import Workspace
from cropscout.pipelines.training.fit import fit_trials

dataset = open_split(Workspace(sys.argv[1]), untracked)
options = FitOptions(device="cpu", precision="float32")
_, trials = fold_trials(dataset, options, int(sys.argv[2]), seed=0)
plan, fitted_folds = fit_trials(dataset, trials, options, ProcessGroup())
backbone = pretrained_backbone(options.trunk, open_device("cpu"))
fast = Embedder(backbone, plan.embedder.sizing, dataset.views)


def rescored(fitted):
    """A row for each test frame: its class, its threshold, and its score in each precision."""
    exact = fitted.detector
    detector = Detector(backbone, exact.mvvt, exact.pixel_view, exact.pixel_weight)

    def row(outcome):
        heat = fast.heat(outcome.example.frame, detector, plan.bank.whole(outcome.example))
        return outcome.example.anomalous, outcome.cuts.threshold, outcome.score, heat.score

    return np.array([each for _, each in fast.each(row, fitted.test)])


folds = {each.test[0].example.group: rescored(each) for each in fitted_folds}
plan.checkpoints.clear()
for name, rows in (folds | {"pooled": np.vstack(list(folds.values()))}).items():
    anomalous, threshold, exact, rounded = rows.T
    print(
        f"{name}: AUROC {auroc(anomalous, exact):.4f} in float32, {auroc(anomalous, rounded):.4f} "
        f"in int8; scores differ by {np.abs(exact - rounded).mean():.4f}; "
        f"{((exact >= threshold) != (rounded >= threshold)).sum()} of {len(rows)} verdicts differ"
    )

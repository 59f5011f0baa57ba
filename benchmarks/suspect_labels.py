"""Flips 5% of a trained workspace's classes, and counts the flips that suspect_label ranks high.

    python benchmarks/suspect_labels.py workspace --seeds 1 2 3

It works on a copy. Only the run's backbone and scale are used, so the true labels that the run was
trained on play no part.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import numpy as np

import cropscout
from cropscout.curation.labels.decisions import editing
from cropscout.pipelines.store.workspace import Workspace

FLIPPED = 0.05


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    options = parser.parse_args()
    for seed in options.seeds:
        with tempfile.TemporaryDirectory() as scratch:
            stale = shutil.ignore_patterns("suspects")
            copy = Workspace(
                shutil.copytree(options.workspace, Path(scratch, "copy"), ignore=stale)
            )
            frames = copy.coco.images
            chosen = np.random.default_rng(seed).permutation(len(frames))
            flipped = [frames[index] for index in chosen[: round(FLIPPED * len(frames))]]
            with editing(copy.decisions_file) as decisions:
                for frame in flipped:
                    decisions.set(
                        frame.file_name, label="normal" if frame.anomalous else "anomalous"
                    )
            issues = cropscout.review_outliers(copy.folder, app=False).issues
            suspects = {issue.file_name for issue in issues if issue.kind == "suspect_label"}
        found = sum(frame.file_name in suspects for frame in flipped)
        print(
            f"seed {seed}: {found} of {len(flipped)} flips among {len(suspects)} suspects",
            flush=True,
        )


if __name__ == "__main__":
    main()

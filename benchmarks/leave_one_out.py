"""Pooled frame metrics, with each flight in turn as the test set and every default unchanged.

python benchmarks/leave_one_out.py datasets/soy-weeds --anomaly-label '*weed*' -w /tmp/soy
"""

import argparse

import pipelines
from model.metrics import auroc, measure
from pipelines.console import track


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("--anomaly-label", action="append", default=[])
    parser.add_argument("--workspace", "-w", required=True)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    workspace, seed = options.workspace, options.seed

    pipelines.import_labelme(options.source, workspace, anomaly_labels=options.anomaly_label)
    flights = sorted({place.group for place in pipelines.build_split(workspace).places} - {""})
    classes, scores, margins = [], [], []
    for flight in flights:
        places = pipelines.build_split(workspace, test=[flight], seed=seed).places
        trained = pipelines.train(workspace, seed=seed, track=track)
        for place in places:
            if place.split == "test":
                classes.append(place.anomalous)
                scores.append(trained.scores[place.file_name])
                margins.append(scores[-1] - trained.threshold)
        val = sorted({place.group for place in places if place.split == "val"})
        print(f"{flight} (val: {', '.join(val)}): {trained.test}", flush=True)

    pooled = measure(classes, margins, threshold=0)
    print(f"Pooled over {len(scores)} frames: AUROC {auroc(classes, scores):.3f}")
    print(f"At each fold's own threshold: {pooled.confusion_matrix}")
    print(f"  sensitivity {pooled.sensitivity:.3f}, specificity {pooled.specificity:.3f}")


if __name__ == "__main__":
    main()

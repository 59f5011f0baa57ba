"""Which labelled frames a run has seen, so that figures are not made from them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cropscout.curation.coco import Frame
from cropscout.curation.common.files import read_json
from cropscout.curation.common.groups import Mask
from cropscout.curation.common.parallel import Track
from cropscout.curation.common.tables import read_table
from cropscout.curation.common.text import count
from cropscout.curation.images.fingerprint import is_sampled
from cropscout.curation.images.load import read_sampled_fingerprint
from cropscout.curation.overlap.features import PictureFeatures
from cropscout.curation.overlap.stored import read_features
from cropscout.curation.screening.duplicates import duplicate_sets
from cropscout.curation.splits.footprints import Layout
from cropscout.curation.splits.table import PARTS
from cropscout.pipelines.dataset.index import features, index_frames, matched
from cropscout.pipelines.store.runs import FEATURES, FRAMES, SIGNATURES, Run
from cropscout.pipelines.store.workspace import Workspace


class Seen(NamedTuple):
    """`reasons` are by file name. A frame's group is the run's for a test frame, or its flight."""

    reasons: dict[str, str]
    groups: list[str]
    facts: list[str]


def seen_by(
    run: Run,
    home: Workspace,
    labelled: Workspace,
    frames: Sequence[Frame],
    signatures: Mapping[str, bytes],
    track: Track,
) -> Seen:
    """Frames are known by their pixels, so a renamed, resized or cropped one is noticed too."""
    rows = read_table(run.folder / FRAMES, ["file_name", "fingerprint", "split", "group"]).rows
    known = {row["fingerprint"]: row for row in rows.values() if row["split"] in PARTS}
    trained = {key for key, row in known.items() if row["split"] != "test"}
    stored = read_json(path, dict[str, bytes]) if (path := run.folder / SIGNATURES).exists() else {}
    # No file name starts with a slash.
    alike = duplicate_sets({f"/{key}": value for key, value in stored.items()} | dict(signatures))
    copies = {name for names in alike if any(name[0] == "/" for name in names) for name in names}

    frame_index, folder = index_frames(labelled, frames, track), labelled.views().folder
    sampled = any(map(is_sampled, known))  # a run of release 0.3.0
    names, groups, reasons, tested = frame_index.names, list(frame_index.flights), {}, set()
    for index, frame in enumerate(frames):
        versions = frame.fingerprints
        if sampled:
            versions.append(read_sampled_fingerprint(folder / frame.file_name))
        if trained.intersection(versions):
            reasons[index] = "the run trained on it"
        elif row := next(filter(None, map(known.get, versions)), None):
            groups[index] = row["group"]
            tested.add(index)
        elif frame.file_name in copies:
            reasons[index] = "the run trained on the same picture"
    flights = {frame_index.flights[index] for index in reasons}
    for index, flight in enumerate(frame_index.flights):
        if flight in flights and index not in tested:
            reasons.setdefault(index, "the run trained on other frames of its flight")

    facts, asked = [], sorted(set(range(len(frames))) - reasons.keys() - tested)
    pictures, days = _trained_ground(run, home, trained, track) if asked else ([], [])
    if asked and not pictures:
        facts.append(
            "Overlap with the training frames was not checked: this run is from an earlier "
            "release, and its workspace no longer has them."
        )
    elif asked:
        new = features(labelled, [frames[index] for index in asked], track)
        ever, today = _sharing_ground(
            pictures, days, new, [frame_index.days[at] for at in asked], home, track
        )
        reasons |= {asked[at]: "the run trained on its ground" for at in np.flatnonzero(today)}
        if revisits := int((ever & ~today).sum()):
            facts.append(
                f"Ground that the run trained on, but on another day: {count(revisits, 'frame')}. "
                "They test a new date, and not a new field."
            )
    return Seen({names[index]: reason for index, reason in sorted(reasons.items())}, groups, facts)


def _trained_ground(
    run: Run, home: Workspace, trained: set[str], track: Track
) -> tuple[list[PictureFeatures], list[str]]:
    """Release 0.3.0 stored no features, but the workspace may still have the frames."""
    if (run.folder / FEATURES).exists():
        return read_features(run.folder / FEATURES)
    frames = home.coco.images if home.exists() and Path(home.settings.source).is_dir() else []
    if not (frames := [each for each in frames if trained.intersection(each.fingerprints)]):
        return [], []
    return features(home, frames, track), index_frames(home, frames, track).days


def _sharing_ground(
    trained: Sequence[PictureFeatures],
    trained_days: Sequence[str],
    new: Sequence[PictureFeatures],
    new_days: Sequence[str],
    home: Workspace,
    track: Track,
) -> tuple[Mask, Mask]:
    """Which new pictures overlap a trained one: at all, and not on a day known to be another."""
    pictures, days = [*trained, *new], np.array([*trained_days, *new_days])
    no_pairs = np.zeros((0, 2), int)
    graph = matched(pictures, no_pairs, home.cache_folder / "evaluation-matches.json", track)
    layout, old = Layout(graph.outlines, graph.pairs), np.arange(len(pictures)) < len(trained)
    undated = days == ""
    today = layout.apart_by(days.tolist()).touching(~old, old)
    today |= layout.touching(~old & undated, old) | layout.touching(~old, old & undated)
    return layout.touching(~old, old)[~old], today[~old]

"""Where a workspace's frames lie, by their metadata and by their pictures."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cropscout.curation.coco import Frame
from cropscout.curation.common.file_cache import FileCache
from cropscout.curation.common.files import digest, fold
from cropscout.curation.common.groups import Indices
from cropscout.curation.common.parallel import Track
from cropscout.curation.labels.classes import ANOMALOUS_NAMES, NORMAL_NAMES
from cropscout.curation.overlap.features import PictureFeatures
from cropscout.curation.overlap.graph import OverlapGraph, overlap_graph
from cropscout.curation.overlap.stored import features_of_frames
from cropscout.curation.splits.frame_index import FrameIndex
from cropscout.pipelines.store.workspace import Workspace


class _StoredGraph(NamedTuple):
    pairs: list[tuple[int, int]]
    outlines: list[list[tuple[float, float]]]
    growth: list[tuple[float, float]]


def index_frames(workspace: Workspace, frames: Sequence[Frame], track: Track) -> FrameIndex:
    """The overlap is found among all frames: one that is left out still places its neighbours."""
    everything, labels = workspace.coco.images, {fold(c.name) for c in workspace.coco.categories}
    class_names = NORMAL_NAMES | ANOMALOUS_NAMES | labels

    def overlap() -> OverlapGraph:
        proposed = FrameIndex(everything, class_names).likely_neighbours()

        def among_all() -> _StoredGraph:
            pictures = features(workspace, everything, track)
            graph = matched(pictures, proposed, workspace.cache_folder / "matches.json", track)
            return _StoredGraph(*(each.tolist() for each in graph))

        file_cache = FileCache(workspace.cache_folder / "overlap.json")
        key = digest([[each.pixels_key for each in everything], digest(proposed.tobytes())])
        pairs, outlines, growth = file_cache.get(key, _StoredGraph, among_all)
        file_cache.save()
        places = {frame.id: index for index, frame in enumerate(everything)}
        graph = OverlapGraph(
            np.array(pairs, int).reshape(-1, 2), np.array(outlines), np.array(growth)
        )
        return graph.among([places[frame.id] for frame in frames])

    return FrameIndex(frames, class_names, overlap)


def features(workspace: Workspace, frames: Sequence[Frame], track: Track) -> list[PictureFeatures]:
    return features_of_frames(frames, workspace.views(), workspace.cache_folder, track)


def matched(
    pictures: Sequence[PictureFeatures], proposed: Indices, cache_file: Path, track: Track
) -> OverlapGraph:
    file_cache = FileCache(cache_file)
    graph = overlap_graph(pictures, proposed, file_cache, track)
    file_cache.save()
    return graph

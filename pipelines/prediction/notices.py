"""Says what limits a flight's results."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import median

import numpy as np

from cropscout.curation.common.text import area_in_words, count, some
from cropscout.pipelines.prediction.field_map import MAP_REACH, FieldMap
from cropscout.pipelines.prediction.geolocate import Place
from cropscout.pipelines.prediction.journal import Finding


def about_frames(findings: Sequence[Finding]) -> Iterator[str]:
    scored, flights = [each for each in findings if each.frame], defaultdict(list)
    for finding in scored:
        flights[finding.file_name.rpartition("/")[0]].append(finding.novelty)
    if novel := [name for name, own in flights.items() if median(own) > 1]:
        which = (
            "These frames"
            if len(novel) == len(flights)
            else f"The frames in {some(name or 'the top folder' for name in novel)}"
        )
        yield (
            f"{which} look unlike anything that the model was trained on, so do not rely on their "
            "scores. Label some of them, and train again."
        )
    if unsure := sum(each.anomalous is None for each in scored):
        yield f"Too poor a picture to be called normal, so check by eye: {count(unsure, 'frame')}."
    if factors := [each.rescaling for each in scored if each.rescaling != 1]:
        yield (
            f"Taken at another height or with another lens than in training, and rescaled by about "
            f"{median(factors):.2f} to match: {count(len(factors), 'frame')}."
        )
    unregistered = [each.file_name for each in scored if each.frame and each.frame.unregistered]
    if unregistered:
        yield f"Second views that could not be registered were stretched: {some(unregistered)}."


def about_places(
    findings: Sequence[Finding], placed: Sequence[Finding], field: FieldMap, places: Sequence[Place]
) -> Iterator[str]:
    aligned = field.alignment
    if unplaced := sum(bool(each.regions) for each in findings) - sum(
        bool(each.regions) for each in placed
    ):
        yield f"Not on the map, for lack of a GPS position: {count(unplaced, 'anomalous frame')}."
    if cameras := sum(each.spot.position == "camera" for each in places):
        yield (
            f"Only the camera's position is known for {count(cameras, 'spot')}: the frame has no "
            "height above ground or no heading, or it looks at the horizon."
        )
    if (poor := field.seen.area - field.checked.area) > 0.1:
        yield f"Only poor pictures show {area_in_words(poor)} of the map, so more may grow there."
    if field.fused and (left_out := len(placed) - len(field.fused)):
        yield (
            f"Not in the areas or patches: {count(left_out, 'frame')} with a position. They lack a "
            f"height or a heading, look at the horizon, or are over {MAP_REACH / 1000:g} km from "
            "the rest. Predict a far field by itself."
        )
    if turned := int(aligned.turned.sum()):
        yield f"Turned to fit their neighbours, against their metadata: {count(turned, 'frame')}."
    if len(field.fused) > 1 and (alone := int((aligned.together[field.fused] == 1).sum())):
        yield f"Placed by their metadata alone, for matching no neighbour: {count(alone, 'frame')}."
    captures = (each.frame and each.frame.capture for each in map(placed.__getitem__, field.fused))
    days = np.array([each.time[:10] for each in captures if each and each.time], "datetime64[D]")
    if len(days) and np.ptp(days).astype(int) > 1:
        yield (
            f"The map mixes frames from {days.min()} to {days.max()}. Where they show the same "
            "ground, predict each flight by itself."
        )

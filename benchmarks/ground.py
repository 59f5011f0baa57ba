"""How far apart one feature lands from two overlapping frames, as recorded and once aligned.

    python benchmarks/ground.py datasets/seneca-flight datasets/hogweed-flight

The features are ORB's, between any two frames that may overlap. The alignment uses SIFT's, between
neighbours alone. Each flight is measured again with every third picture turned by 180 degrees.
"""

import itertools
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

from cropscout.curation.common.file_cache import FileCache
from cropscout.curation.common.parallel import untracked
from cropscout.curation.geo.camera import CORNERS, ground_offsets, poses_of
from cropscout.curation.geo.earth import local_metres
from cropscout.curation.images.load import fit_within, identify, load_image
from cropscout.curation.overlap.align_frames import align_frames
from cropscout.curation.overlap.ties import tie_features

SIDE, MIN_INLIERS, TOLERANCE = 1000, 25, 0.015


def corners_of(pixels):
    points, descriptors = cv2.ORB.create(1500, fastThreshold=5).detectAndCompute(pixels, None)
    return (np.array([each.pt for each in points]) + 0.5) / pixels.shape[1::-1], descriptors


def matches(first, second):
    found = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(first[1], second[1])
    pairs = np.array([(*first[0][each.queryIdx], *second[0][each.trainIdx]) for each in found])
    pairs = pairs[np.array([each.distance for each in found]) < 50]
    if len(pairs) < MIN_INLIERS:
        return pairs[:0]
    warp, fitting = cv2.findHomography(pairs[:, :2], pairs[:, 2:], cv2.USAC_FAST, TOLERANCE)
    if warp is None or not 0.4 < np.linalg.det(warp[:2, :2] / warp[2, 2]) < 2.5:
        return pairs[:0]
    pairs = pairs[fitting.ravel() > 0]
    distinct = len(np.unique((pairs[:, :2] / TOLERANCE).round(), axis=0))
    return pairs if distinct >= MIN_INLIERS else pairs[:0]


def gaps_of(poses, shared, turned):
    places = local_metres(poses.longitude, poses.latitude)

    def landing(at, points):
        return (
            places[at] + ground_offsets(poses.among([at]), 1 - points if turned[at] else points)[0]
        )

    return [
        np.linalg.norm(landing(a, own[:, :2]) - landing(b, own[:, 2:]), axis=1)
        for (a, b), own in shared.items()
    ]


def measure(folder):
    paths = sorted(folder.glob("*.jpg"))
    frames = [identify(path).frame(path.name) for path in paths]
    pictures = {
        frame.file_name: load_image(path, fit_within(frame.size_wh, SIDE))
        for path, frame in zip(paths, frames, strict=True)
    }
    recorded, corners = poses_of(frames), list(map(corners_of, pictures.values()))
    places = local_metres(recorded.longitude, recorded.latitude)
    reach = np.median(np.linalg.norm(ground_offsets(recorded, CORNERS), axis=2))
    shared = {
        (a, b): found
        for a, b in itertools.combinations(range(len(frames)), 2)
        if np.linalg.norm(places[a] - places[b]) < 1.5 * reach
        and len(found := matches(corners[a], corners[b]))
    }
    for turned in (np.zeros(len(frames), bool), np.arange(len(frames)) % 3 == 1):
        start = time.time()
        features = {
            name: tie_features(pixels[::-1, ::-1].copy() if turn else pixels)
            for (name, pixels), turn in zip(pictures.items(), turned, strict=True)
        }
        with tempfile.TemporaryDirectory() as scratch:
            known = FileCache(Path(scratch) / "ties.json")
            found = align_frames(
                frames, lambda each, own=features: own[each.file_name], known, untracked
            )
        print(
            f"{folder.name}, {turned.sum()} turned: {(found.together > 1).sum()} of {len(frames)} "
            f"aligned and {found.turned.sum()} found turned, in {time.time() - start:.0f} s; "
            f"{len(shared)} pairs; stated {np.nanmedian(found.error):.2f} m"
        )
        for name, poses in (("recorded", recorded), ("aligned", found.poses)):
            gaps = gaps_of(poses, shared, turned)
            stated = found.error[list(shared)].max(axis=1).repeat(list(map(len, gaps)))
            each = np.concatenate(gaps)
            print(
                f"  {name}: median {np.median(each):.2f} m, 90% within {np.quantile(each, 0.9):.2f}"
                f" m; {(each <= stated).mean():.0%} within what is stated"
            )


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        measure(Path(argument))

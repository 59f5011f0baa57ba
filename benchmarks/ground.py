"""How far apart one feature lands from two overlapping frames, as recorded and once aligned.

    python benchmarks/ground.py datasets/seneca-flight

The features are ORB's, between all frames within 100 m. The alignment used SIFT's.
"""

import itertools
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np

from cropscout.curation.geo.alignment import features_of
from cropscout.curation.geo.camera import Poses, ground_offsets, poses_of
from cropscout.curation.geo.earth import EARTH, beyond
from cropscout.curation.images.load import identify, load_image
from cropscout.pipelines.prediction.geolocate import aligned_poses
from cropscout.pipelines.prediction.out_folder import OutFolder


def landing(poses, index, points):
    pose = Poses(*(values[index : index + 1] for values in poses))
    east, north = ground_offsets(pose, points)[0].T
    bearings = np.degrees(np.arctan2(east, north))
    return beyond(pose.longitude, pose.latitude, bearings, np.hypot(east, north))


def matches(first, second):
    found = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(first[1], second[1])
    pairs = np.array([(*first[0][each.queryIdx], *second[0][each.trainIdx]) for each in found])
    if len(pairs) < 30:
        return None
    _, fitting = cv2.findHomography(pairs[:, :2], pairs[:, 2:], cv2.USAC_FAST, 0.004)
    return pairs[fitting.ravel() > 0] if fitting is not None and fitting.sum() >= 30 else None


def main():
    frames, corners = [], []
    with tempfile.TemporaryDirectory() as scratch:
        out = OutFolder(Path(scratch))
        for path in sorted(Path(sys.argv[1]).glob("*.jpg")):
            frame, pixels = identify(path).frame(path.name), load_image(path)
            frames.append(frame)
            out.features(frame.pixels_key).parent.mkdir(parents=True, exist_ok=True)
            np.save(out.features(frame.pixels_key), features_of(pixels))
            points, descriptors = cv2.ORB.create(1000, fastThreshold=5).detectAndCompute(
                pixels, None
            )
            corners.append(
                ((np.array([each.pt for each in points]) + 0.5) / frame.size_wh, descriptors)
            )
        recorded, (aligned, done) = poses_of(frames), aligned_poses(frames, out)

    gaps = []
    for a, b in itertools.combinations(range(len(frames)), 2):
        cameras = (
            values[at] for at in (a, b) for values in (recorded.longitude, recorded.latitude)
        )
        if EARTH.inv(*cameras)[2] < 100 and (found := matches(corners[a], corners[b])) is not None:
            gaps.append(
                [
                    np.median(
                        EARTH.inv(
                            *landing(poses, a, found[:, :2]), *landing(poses, b, found[:, 2:])
                        )[2]
                    )
                    for poses in (recorded, aligned)
                ]
            )
    print(f"{sum(done)} of {len(frames)} frames aligned; {len(gaps)} overlapping pairs")
    for name, own in zip(("recorded", "aligned"), np.transpose(gaps), strict=True):
        print(f"{name}: median {np.median(own):.2f} m, 90% within {np.quantile(own, 0.9):.2f} m")


if __name__ == "__main__":
    main()

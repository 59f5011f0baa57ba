"""Tie points: the same features in two frames of a flight, placed finely enough to align them."""

import cv2
import numpy as np
from scipy.spatial import Delaunay, KDTree

from cropscout.curation.common.groups import Indices
from cropscout.curation.geo.camera import CORNERS, Floats, Poses, ground_offsets
from cropscout.curation.geo.earth import mercator
from cropscout.curation.images.load import Pixels
from cropscout.curation.overlap.features import Features, features_of_ground
from cropscout.curation.overlap.matching import candidate_matches

PIXELS, FEATURES = 480**2, 1200
NEIGHBOURS, MIN_INLIERS, TIES = 6, 15, 12
ROUGH, FINE = 0.08, 0.01  # of a picture's side: room for tilt, and then for the lens and plants
UNKNOWN_REACH = 100.0  # metres that a camera sees around it, where its height is not known


def tie_features(pixels: Pixels) -> Features:
    return features_of_ground(pixels, PIXELS, FEATURES)


def neighbours(poses: Poses) -> Indices:
    """(pair, 2) of the frames that may overlap. All must have a position."""
    if (count := len(poses.latitude)) < 2:
        return np.zeros((0, 2), int)
    places, scales = mercator(poses.longitude, poses.latitude)
    every, nearest = np.arange(count), KDTree(places).query(places, min(count, NEIGHBOURS + 1))[1]
    ends = [(every.repeat(nearest.shape[1]), nearest.ravel()), (every[:-1], every[1:])]
    if count > NEIGHBOURS + 1:  # the nearest may all be in one line, and triangles join the lines
        apart = places + np.random.default_rng(0).normal(0, 0.01, places.shape)
        corners = Delaunay(apart).simplices
        ends.append((corners.ravel(), np.roll(corners, 1, axis=1).ravel()))
    pairs = np.unique(np.sort(np.hstack(ends).T, axis=1), axis=0)
    offsets = ground_offsets(poses._replace(heading=np.zeros(count)), CORNERS)
    reach = np.nan_to_num(np.linalg.norm(offsets, axis=2).max(axis=1), nan=UNKNOWN_REACH)
    reach = (reach + np.nan_to_num(poses.position_error)) * scales
    distances = np.linalg.norm(np.subtract(*places[pairs.T]), axis=1)
    return pairs[(distances < reach[pairs].sum(axis=1)) & np.not_equal(*pairs.T)]


def ties_between(a: Features, b: Features, halves: Floats) -> list[list[float]]:
    """A few (x, y, x, y) as shares of the pictures, spread over what level ground explains."""
    p, q = candidate_matches(a, b, halves[0])
    if len(p) < MIN_INLIERS:
        return []
    near = cv2.estimateAffinePartial2D(p, q, ransacReprojThreshold=ROUGH)[1].ravel() > 0
    if near.sum() < MIN_INLIERS:
        return []
    p, q = p[near], q[near]
    _, fitting = cv2.findHomography(p, q, cv2.USAC_FAST, FINE)
    inliers = np.zeros(len(p), bool) if fitting is None else fitting.ravel() > 0
    p, q = p[inliers], q[inliers]
    if min(len(np.unique((each / FINE / 2).round(), axis=0)) for each in (p, q)) < MIN_INLIERS:
        return []
    chosen, distances = [], np.linalg.norm(p - p.mean(axis=0), axis=1) + 10
    for _ in range(TIES):  # each is the farthest from those before it
        chosen.append(distances.argmax())
        distances = np.minimum(distances, np.linalg.norm(p - p[chosen[-1]], axis=1))
    return (np.hstack([p, q])[chosen] / halves.ravel() / 2 + 0.5).round(5).tolist()

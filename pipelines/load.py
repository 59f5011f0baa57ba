"""`cropscout.load`: a run as a function of an array."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import ArrayLike

from cropscout.curation.coco import Frame
from cropscout.curation.common.errors import UserError
from cropscout.curation.images.load import MAX_MEGAPIXELS, Pixels, resize
from cropscout.model.detector import Heat, Probabilities
from cropscout.pipelines.features.load_run import Loaded, load_run
from cropscout.pipelines.features.regions import Region, label_and_cover
from cropscout.pipelines.options.base import WORKSPACE, StrPath
from cropscout.pipelines.store.runs import find_run
from cropscout.pipelines.store.workspace import Workspace


@dataclass(frozen=True)
class Detection:
    """As in predictions.csv and regions.json: a frame that is not anomalous has no regions."""

    score: float
    anomalous: bool
    label: str
    cover: float
    regions: list[Region]
    classes: list[str]
    _heat: Heat
    _size_wh: tuple[int, int]

    @cached_property
    def probabilities(self) -> dict[str, Probabilities]:
        """A (y, x) array of the frame's size for each class. What is left of 1 is normal ground."""
        return {
            name: np.asarray(cv2.resize(self._heat.cells * share, self._size_wh), np.float32)
            for name, share in zip(self.classes, self._heat.classes, strict=True)
        }


class RunDetector:
    """Call it on a frame. `threshold` starts as the run's, and can be set."""

    def __init__(self, loaded: Loaded) -> None:
        self._loaded, self._embedder = loaded, loaded.embedder(Path(), None)
        self.classes = loaded.run.settings.classes
        self.threshold = loaded.run.settings.threshold

    def __call__(self, image: ArrayLike, second_view: ArrayLike | None = None) -> Detection:
        """`image` is (y, x, RGB) bytes, at the training frames' ground resolution.

        A `second_view` may have any size, but must already show the same ground.
        """
        given = [_checked(each) for each in (image, second_view) if each is not None]
        if (len(given) == 2) != self._loaded.run.settings.second_view:
            raise UserError(
                "This run was trained on one camera: leave second_view out."
                if len(given) == 2
                else "This run was trained with a second camera: give its picture as second_view."
            )
        size_wh, embedder = (given[0].shape[1], given[0].shape[0]), self._embedder
        frame = Frame("", *size_wh, "", id=0, anomalous=None)
        height, width = (side * embedder.backbone.patch for side in embedder.grid(frame))
        views = [resize(each, (width // by, height // by)) for by, each in enumerate(given, 1)]
        tokens = embedder.tokens(frame, embedder.whole(frame), views)
        heat = self._loaded.detector.detect(views, tokens)
        anomalous = heat.score >= self.threshold
        regions = self._loaded.regions(heat, size_wh) if anomalous else []
        label, cover = label_and_cover(regions, size_wh)
        return Detection(heat.score, anomalous, label, cover, regions, self.classes, heat, size_wh)


def load(
    run: StrPath | None = None,
    workspace: StrPath = WORKSPACE,
    *,
    device: str = "auto",
    precision: str = "auto",
) -> RunDetector:
    """A run, by its folder or its name in the workspace; the newest if none is given."""
    return RunDetector(load_run(find_run(Workspace(workspace), run), device, precision))


def _checked(image: ArrayLike) -> Pixels:
    pixels = np.asarray(image)
    if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] != 3 or not pixels.size:
        raise UserError(
            "A frame is an array of uint8 with the shape (height, width, 3), in RGB order. "
            f"This one is {pixels.dtype} with the shape {pixels.shape}."
        )
    if pixels.size > 3e6 * MAX_MEGAPIXELS:
        raise UserError(f"A frame can have {MAX_MEGAPIXELS} megapixels. Cut this one into parts.")
    return np.ascontiguousarray(pixels)

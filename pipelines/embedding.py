"""From frames on disk to tokens: the one path that training and predicting share."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
import torch

from curation.camera import ground_resolutions, poses_of
from curation.coco import Frame
from curation.errors import BadFileError
from curation.files import digest
from curation.images import MAX_MEGAPIXELS, Pixels
from curation.orientations import UPRIGHT, Orientation
from curation.views import Views
from model.detector import Detector, Heat
from model.tiling import SECTION, TILE, Box, cut, token_grid
from model.trunk import Tokens, Trunk
from pipelines.team import in_lanes, lanes
from pipelines.token_cache import TokenCache

T = TypeVar("T")
R = TypeVar("R")
SECTIONS_ON_A_GPU = 8  # at a time
SAME_RESOLUTION, MOST_RESCALING = 1.15, 4.0


class Piece(NamedTuple):
    """A section of a frame, and the orientation that its pixels get before the trunk."""

    box: Box
    orientation: Orientation = UPRIGHT

    def oriented_box(self) -> Box:
        return Box(0, 0, *self.orientation.of_size((self.box.rows, self.box.columns)))


@dataclass(frozen=True)
class Sizing:
    """Without a `scale`, a whole frame becomes one tile.

    `resolutions` are the finest, usual and coarsest metres across a training frame's pixel.
    """

    scale: float | None
    resolutions: tuple[float, float, float] | None = None

    def rescaling(self, frame: Frame) -> float:
        """The further factor for a frame that was taken higher or lower than the training ones."""
        if not (self.scale and self.resolutions):
            return 1.0
        (finest, usual, coarsest), [own] = self.resolutions, ground_resolutions(poses_of([frame]))
        if own < finest / SAME_RESOLUTION or own > coarsest * SAME_RESOLUTION:
            room = (MAX_MEGAPIXELS * 1e6 / frame.width / frame.height) ** 0.5 / self.scale
            return float(np.clip(own / usual, 1 / MOST_RESCALING, np.clip(room, 1, MOST_RESCALING)))
        return 1.0


@dataclass(frozen=True)
class Embedder:
    trunk: Trunk
    sizing: Sizing
    views: Views
    strict: bool = False
    cache: TokenCache | None = None

    def grid(self, frame: Frame) -> tuple[int, int]:
        if not self.sizing.scale:
            return TILE, TILE
        scale = self.sizing.scale * self.sizing.rescaling(frame)
        return token_grid(frame.width, frame.height, scale, self.trunk.patch)

    def sections(self, frame: Frame) -> list[Box]:
        return cut(*self.grid(frame), SECTION, stepped=self.trunk.choice.stepped)

    def whole(self, frame: Frame, orientation: Orientation = UPRIGHT) -> list[Piece]:
        return [Piece(box, orientation) for box in self.sections(frame)]

    def keys(self, frame: Frame, pieces: Iterable[Piece]) -> list[str]:
        """Everything that the tokens depend on. Labels are not among it."""
        second = frame.second_view and [frame.second_view.fingerprint, frame.second_view_at]
        ranges = [self.views.value_ranges, self.views.second_value_ranges]
        common = digest([self.trunk.identity, frame.fingerprint, second, ranges, self.grid(frame)])
        return [digest([common, piece]) for piece in pieces]

    def pixels(self, frame: Frame) -> list[Pixels]:
        """Each view at the size of its tokens."""
        height, width = (side * self.trunk.patch for side in self.grid(frame))
        pixels = [self.views.first(frame, (width, height), strict=self.strict)]
        if frame.second_view:
            pixels.append(self.views.second(frame, (width // 2, height // 2), strict=self.strict))
        return pixels

    def tokens(
        self, frame: Frame, pieces: Sequence[Piece], pixels: Sequence[Pixels] = ()
    ) -> Iterator[Tokens]:
        """Made as they are asked for. The frame is decoded only if the cache lacks a piece."""
        cache, keyed = self.cache, list(zip(self.keys(frame, pieces), pieces, strict=True))
        step = 1 if self.trunk.device.kind == "cpu" else SECTIONS_ON_A_GPU
        for start in range(0, len(keyed), step):
            some, made = keyed[start : start + step], {}
            if lacking := {key: piece for key, piece in some if not (cache and cache.has(key))}:
                pixels = pixels or self.pixels(frame)
                crops = [self._crops(pixels, piece) for piece in lacking.values()]
                made = dict(zip(lacking, self.trunk.embed(crops), strict=True))
            for key, piece in some:
                if cache and key in made:
                    cache.offer(key, made[key])
                elif cache:
                    made[key] = cache.load(key, piece.oriented_box())
                yield made[key]

    def heats(
        self, frame: Frame, pieces: Sequence[Piece], detectors: Sequence[Detector]
    ) -> list[Heat]:
        """Each detector's upright heat map, from all the sections of a frame."""
        sections = [
            [
                torch.tensor(piece.orientation.inverse().of_pixels(detector.logits(tokens)))
                for detector in detectors
            ]
            for piece, tokens in zip(pieces, self.tokens(frame, pieces), strict=True)
        ]
        boxes = [piece.box for piece in pieces]
        return [
            detector.joined(boxes, logits).numpy()
            for detector, logits in zip(detectors, zip(*sections, strict=True), strict=True)
        ]

    def each(
        self, work: Callable[[T], R], items: Iterable[T]
    ) -> Iterator[tuple[T, R | BadFileError]]:
        """Frames go side by side, so one is decoded while another is in the trunk."""
        return in_lanes(work, items, lanes(self.trunk.device))

    def _crops(self, pixels: Sequence[Pixels], piece: Piece) -> list[Pixels]:
        return [
            piece.orientation.of_pixels(view[piece.box.slices(self.trunk.patch / shrink)])
            for shrink, view in enumerate(pixels, 1)
        ]

"""From frames on disk to tokens: the one path that training and predicting share."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray

from cropscout.curation.coco import Frame
from cropscout.curation.common.errors import BadFileError
from cropscout.curation.common.files import digest
from cropscout.curation.geo.camera import ground_resolutions, poses_of
from cropscout.curation.images.load import MAX_MEGAPIXELS, Pixels
from cropscout.curation.images.orientations import UPRIGHT, Orientation
from cropscout.curation.images.views import Views
from cropscout.model.backbone.embedding import Backbone, Tokens
from cropscout.model.detector import Detector, Heat, stitched
from cropscout.model.tiling import SECTION, TILE, Box, cut, token_grid
from cropscout.pipelines.features.threads import in_workers, worker_count
from cropscout.pipelines.features.token_cache import TokenCache

T = TypeVar("T")
R = TypeVar("R")
SECTIONS_ON_A_GPU = 8  # at a time
SAME_RESOLUTION, MOST_RESCALING = 1.15, 4.0


class OrientedSection(NamedTuple):
    """A section of a frame, and the orientation that its pixels get before the backbone."""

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
    backbone: Backbone
    sizing: Sizing
    views: Views
    strict: bool = False
    cache: TokenCache | None = None

    def grid(self, frame: Frame) -> tuple[int, int]:
        if not self.sizing.scale:
            return TILE, TILE
        scale = self.sizing.scale * self.sizing.rescaling(frame)
        return token_grid(frame.width, frame.height, scale, self.backbone.patch)

    def sections(self, frame: Frame) -> list[Box]:
        return cut(*self.grid(frame), SECTION)

    def whole(self, frame: Frame, orientation: Orientation = UPRIGHT) -> list[OrientedSection]:
        return [OrientedSection(box, orientation) for box in self.sections(frame)]

    def keys(self, frame: Frame, sections: Iterable[OrientedSection]) -> list[str]:
        """Everything that the tokens depend on. Labels are not among it."""
        second = frame.second_view and [frame.second_view.pixels_key, frame.second_view_at]
        ranges = [self.views.value_ranges, self.views.second_value_ranges]
        common = digest(
            [self.backbone.identity, frame.pixels_key, second, ranges, self.grid(frame)]
        )
        return [digest([common, section]) for section in sections]

    def pixels(self, frame: Frame) -> list[Pixels]:
        """Each view at the size of its tokens."""
        height, width = (side * self.backbone.patch for side in self.grid(frame))
        pixels = [self.views.first(frame, (width, height), strict=self.strict)]
        if frame.second_view:
            pixels.append(self.views.second(frame, (width // 2, height // 2), strict=self.strict))
        return pixels

    def tokens(
        self, frame: Frame, sections: Sequence[OrientedSection], pixels: Sequence[Pixels] = ()
    ) -> Iterator[Tokens]:
        """Made as they are asked for. The frame is decoded only if the cache lacks a section."""
        cache, keyed = self.cache, list(zip(self.keys(frame, sections), sections, strict=True))
        step = 1 if self.backbone.device.kind == "cpu" else SECTIONS_ON_A_GPU
        for start in range(0, len(keyed), step):
            some, made, crops = keyed[start : start + step], {}, {}
            if lacking := {key: section for key, section in some if not (cache and cache.has(key))}:
                pixels = pixels or self.pixels(frame)
                crops = {key: self._crops(pixels, section) for key, section in lacking.items()}
                made = dict(zip(crops, self.backbone.embed(list(crops.values())), strict=True))
            for key, section in some:
                if cache and key in made:
                    cache.offer(key, made[key], crops[key][0])
                elif cache:
                    made[key] = cache.load(key, section.oriented_box())
                yield made[key]

    def logits(
        self, frame: Frame, sections: Sequence[OrientedSection], detectors: Sequence[Detector]
    ) -> list[list[NDArray[np.floating]]]:
        """Each detector's upright logits, from all the sections of a frame."""
        pixels = self.pixels(frame) if any(each.pixel_view for each in detectors) else []
        by_section = [
            [
                torch.tensor(section.orientation.inverse().of_pixels(each.section_logits(tokens)))
                for each in detectors
            ]
            for section, tokens in zip(sections, self.tokens(frame, sections, pixels), strict=True)
        ]
        boxes = [section.box for section in sections]
        return [
            [stitched(boxes, parts).numpy(), *detector.pixel_logits(pixels)]
            for detector, parts in zip(detectors, zip(*by_section, strict=True), strict=True)
        ]

    def heat(
        self, frame: Frame, detector: Detector, sections: Sequence[OrientedSection] = ()
    ) -> Heat:
        return detector.heat(*self.logits(frame, sections or self.whole(frame), [detector]))

    def each(
        self, work: Callable[[T], R], items: Iterable[T]
    ) -> Iterator[tuple[T, R | BadFileError]]:
        """Frames go side by side, so one is decoded while another is in the backbone."""
        return in_workers(work, items, worker_count(self.backbone.device))

    def _crops(self, pixels: Sequence[Pixels], section: OrientedSection) -> list[Pixels]:
        return [
            section.orientation.of_pixels(view[section.box.slices(self.backbone.patch / shrink)])
            for shrink, view in enumerate(pixels, 1)
        ]

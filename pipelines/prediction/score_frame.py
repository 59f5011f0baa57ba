"""Scores one frame, and stores its pictures."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import cv2
import numpy as np
import rasterio
import shapely
from msgspec.structs import replace
from numpy.typing import NDArray
from rasterio import features

from cropscout.curation.coco import Frame
from cropscout.curation.common.errors import BadFileError
from cropscout.curation.common.files import digest, spelt_out
from cropscout.curation.images.load import (
    Pixels,
)
from cropscout.model.backbone.embedding import Tokens
from cropscout.model.detector import Heat
from cropscout.model.novelty import mean_token
from cropscout.pipelines.features.embedder import Embedder
from cropscout.pipelines.features.load_run import Loaded
from cropscout.pipelines.prediction.journal import HEAT, Finding
from cropscout.pipelines.prediction.out_folder import OutFolder
from cropscout.pipelines.prediction.sources import FolderSource, SourceFile
from cropscout.pipelines.prediction.stored_pictures import draw, save_ground, save_probabilities

MOSTLY = 0.9
OUTLINE_STEP = 2  # pixels, to which the edge of a frame's data is followed


@dataclass(frozen=True)
class Scorer:
    """`identity` changes with the run and the options, but not with the threshold."""

    loaded: Loaded
    source: FolderSource
    embedder: Embedder
    out: OutFolder
    identity: str
    threshold: float

    def __call__(self, file: SourceFile, known: Mapping[str, Finding]) -> Finding:
        """A picture that is `known`, by key, is not scored again, whatever its name or tags."""
        views = self.embedder.views
        try:
            frame = self.source.frame(file)
            second = frame.second_view and frame.second_view.pixels_key
            key = digest([self.identity, frame.pixels_key, second, self.embedder.grid(frame)])
            pixels = cache(partial(self.embedder.pixels, frame))
            finding = (known.get(key) or self._score(frame, pixels(), key)).judged(self.threshold)
            if not self.has_pictures(finding):
                finding = replace(finding, heat_digest=draw(self.out, finding, frame, pixels()[0]))
            save_ground(self.out, frame, views)
            if self.source.stamp(file) != file.stamp:
                raise BadFileError("changed", "it was moved or changed while it was read")
        except BadFileError as error:
            return Finding(*file.key, problem=spelt_out(str(error)))
        frame.file_name = file.file_name
        if frame.second_view:
            frame.second_view.file_name = spelt_out(frame.second_view.file_name)
        return replace(finding, file_name=file.file_name, stamp=file.stamp, frame=frame)

    def has_pictures(self, finding: Finding) -> bool:
        """Only an anomalous frame needs them."""
        drawn = bool(finding.heat_digest) and self.out.picture(finding.key, HEAT).exists()
        return drawn or not finding.anomalous

    def _score(self, frame: Frame, pixels: Sequence[Pixels], key: str) -> Finding:
        embedder, novelty_detector, novelty = self.embedder, self.loaded.novelty_detector, []

        def noting(tokens: Tokens) -> Tokens:
            novelty.append(
                novelty_detector.novelty(mean_token(tokens)) if novelty_detector else 0.0
            )
            return tokens

        data = self.source.data(frame)
        sections = map(noting, embedder.tokens(frame, embedder.whole(frame), pixels))
        heat = self.loaded.detector.detect(pixels, sections)
        if data is not None:  # what fills the rest is like no field
            heat, shares = _within(heat, data), _shares(data, embedder.grid(frame))
            full = (shares[box.slices()].mean() > MOSTLY for box in embedder.sections(frame))
            novelty = list(itertools.compress(novelty, full)) or [0.0]
        save_probabilities(self.out, key, heat)
        return Finding(
            "",
            "",
            score=heat.score,
            regions=self.loaded.regions(heat, frame.size_wh),
            classes=self.loaded.run.settings.classes,
            cut=self.loaded.run.settings.outline_cut,
            data=b"" if data is None else _outline(data),
            rescaling=round(embedder.sizing.rescaling(frame), 3),
            novelty=round(float(np.median(novelty)), 3),
            quality=self.source.quality(frame),
            scorer=self.identity,
            key=key,
        )


def _shares(data: NDArray[np.bool_], shape: Sequence[int]) -> NDArray[Any]:
    return cv2.resize(data.astype(np.float32), shape[::-1], interpolation=cv2.INTER_AREA)


def _within(heat: Heat, data: NDArray[np.bool_]) -> Heat:
    tokens, cells = (each * (_shares(data, each.shape) > 0.5) for each in (heat.tokens, heat.cells))
    return Heat(tokens, cells, heat.classes)


def _outline(data: NDArray[np.bool_]) -> bytes:
    coarse = data[::OUTLINE_STEP, ::OUTLINE_STEP].astype(np.uint8)
    shares = rasterio.Affine.scale(1 / coarse.shape[1], 1 / coarse.shape[0])
    parts = [
        shapely.geometry.shape(each)
        for each, _ in features.shapes(coarse, coarse, transform=shares)
    ]
    return shapely.make_valid(shapely.MultiPolygon(parts).simplify(0.7 / max(coarse.shape))).wkb

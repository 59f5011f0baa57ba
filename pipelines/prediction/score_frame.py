"""Finds the frames below a folder, and scores one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from msgspec.structs import replace

from cropscout.curation.coco import Frame
from cropscout.curation.common.errors import BadFileError
from cropscout.curation.common.files import digest, is_image, replacing, spelt_out, stamp
from cropscout.curation.common.listing import list_folder
from cropscout.curation.common.outputs import Role
from cropscout.curation.geo.alignment import SIDE, features_of, needs_alignment
from cropscout.curation.geo.camera import poses_of
from cropscout.curation.images.load import (
    Pixels,
    fit_within,
    identify,
    load_image,
    read_sampled_fingerprint,
)
from cropscout.curation.images.overlays import as_jpeg, crop_picture, heat_picture
from cropscout.curation.labels.pairing import second_views
from cropscout.curation.screening.quality import quality_of
from cropscout.model.backbone.embedding import Tokens
from cropscout.model.novelty import mean_token
from cropscout.pipelines.features.embedder import Embedder
from cropscout.pipelines.features.load_run import Loaded
from cropscout.pipelines.features.regions import by_class
from cropscout.pipelines.prediction.journal import BARE_HEAT, HEAT, Finding
from cropscout.pipelines.prediction.out_folder import OutFolder

HEAT_MAP_SIDE, CROPS = 1600, 6


class SourceFile(NamedTuple):
    """`path` is relative to the folder, and `partners` are its possible second views."""

    path: str
    partners: list[str]
    stamp: str
    problem: str = ""

    @property
    def file_name(self) -> str:
        """As it is written, since a path need not be UTF-8."""
        return spelt_out(self.path)

    @property
    def key(self) -> tuple[str, str]:
        return self.file_name, self.stamp


def list_source_files(folder: Path, second_folder: Path | None) -> list[SourceFile]:
    hide: list[Role] = ["result", "draft"]
    listing = list_folder(folder, filter(None, [second_folder]), hide)
    names, partners = list(filter(is_image, listing.files)), {}
    if second_folder:
        partners = second_views(
            names, filter(is_image, list_folder(second_folder, [folder], hide).files)
        )
    found = [SourceFile(name, [], "", why) for name, why in listing.unreadable_folders.items()]
    for name in names:
        own = partners.get(name, [])
        found.append(SourceFile(name, own, _stamp(folder, second_folder, name, own)))
    return found


def _stamp(folder: Path, second_folder: Path | None, name: str, partners: Sequence[str]) -> str:
    paths = [f"{folder}/{name}", *(f"{second_folder}/{each}" for each in partners)]
    return " ".join(stamp(path, renames=True) for path in paths)


@dataclass(frozen=True)
class Scorer:
    """`identity` changes with the run and the options, but not with the threshold."""

    loaded: Loaded
    embedder: Embedder
    out: OutFolder
    identity: str
    threshold: float

    def __call__(self, file: SourceFile, known: Mapping[str, Finding]) -> Finding:
        """A picture that is `known`, by key, is not scored again, whatever its name or tags."""
        views = self.embedder.views
        try:
            frame = self._frame(file)
            second = frame.second_view and frame.second_view.pixels_key
            key = digest([self.identity, frame.pixels_key, second, self.embedder.grid(frame)])
            pixels = cache(partial(self.embedder.pixels, frame))
            finding = (known.get(key) or self._score(frame, pixels(), key)).judged(self.threshold)
            if not self.has_pictures(finding):
                finding = replace(finding, heat_digest=self._draw(finding, frame, pixels()[0]))
            self._save_features(frame)
            if _stamp(views.folder, views.second_folder, file.path, file.partners) != file.stamp:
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

        sections = map(noting, embedder.tokens(frame, embedder.whole(frame), pixels))
        heat = self.loaded.detector.detect(pixels, sections)
        size = fit_within((heat.cells.shape[1], heat.cells.shape[0]), HEAT_MAP_SIDE // 2)
        grey = cv2.convertScaleAbs(cv2.resize(heat.cells, size), alpha=255)
        _save(self.out.picture(key, BARE_HEAT), cv2.imencode(".jpg", grey)[1].tobytes())
        return Finding(
            "",
            "",
            score=heat.score,
            regions=self.loaded.regions(heat, frame.size_wh),
            rescaling=round(embedder.sizing.rescaling(frame), 3),
            novelty=round(float(np.median(novelty)), 3),
            quality=quality_of(frame, embedder.views),
            scorer=self.identity,
            key=key,
        )

    def _draw(self, finding: Finding, frame: Frame, pixels: Pixels) -> str:
        """Returns the heat map's digest. It is written last, to vouch for the crops."""
        for index, region in enumerate(finding.regions[:CROPS]):
            crop = crop_picture(pixels, region.outline, frame.size_wh)
            _save(self.out.picture(finding.key, index), as_jpeg(crop))
        bare = self.out.picture(finding.key, BARE_HEAT)
        heat = np.divide(load_image(bare)[..., 0], 255, dtype=np.float32)
        found = by_class(finding.regions, self.loaded.run.settings.classes)
        picture = heat_picture(pixels, heat, found, frame.size_wh, HEAT_MAP_SIDE)
        return _save(self.out.picture(finding.key, HEAT), as_jpeg(picture))

    def _save_features(self, frame: Frame) -> None:
        path = self.out.features(frame.pixels_key)
        if needs_alignment(poses_of([frame]))[0] and not path.exists():
            small = self.embedder.views.first(frame, fit_within(frame.size_wh, SIDE), strict=False)
            with replacing(path, durable=False) as temporary:
                np.save(temporary, features_of(small))

    def _frame(self, file: SourceFile) -> Frame:
        views = self.embedder.views
        if file.problem:
            raise BadFileError("unreadable_folder", file.problem)
        path = views.folder / file.path
        frame = identify(path).frame(file.path)
        frame.earlier_fingerprints = [read_sampled_fingerprint(path)]  # for findings of 0.3.0
        if not views.second_folder:
            return frame
        if len(file.partners) != 1:
            raise BadFileError(
                "missing_second_view", f"{len(file.partners)} second views have its name"
            )
        frame.second_view = identify(views.second_folder / file.partners[0]).picture(
            file.partners[0]
        )
        return views.registered(frame)


def _save(path: Path, jpeg: bytes) -> str:
    with replacing(path, durable=False) as temporary:
        temporary.write_bytes(jpeg)
    return digest(jpeg)

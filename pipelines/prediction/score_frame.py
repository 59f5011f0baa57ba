"""Finds the frames below a folder, and scores one."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cropscout.curation.coco import Frame, Picture
from cropscout.curation.common.errors import BadFileError
from cropscout.curation.common.files import is_image, list_folder, replacing, spelt_out, stamp
from cropscout.curation.geo.alignment import SIDE, features_of, needs_alignment
from cropscout.curation.geo.camera import poses_of
from cropscout.curation.images.load import Pixels, fit_within, read_header
from cropscout.curation.images.overlays import as_jpeg, crop_picture, heat_picture
from cropscout.curation.labels.pairing import second_views
from cropscout.model.backbone.embedding import Tokens
from cropscout.model.detector import score_of
from cropscout.model.novelty import mean_token
from cropscout.model.regions import regions_of
from cropscout.pipelines.features.embedder import Embedder
from cropscout.pipelines.features.load_run import Loaded
from cropscout.pipelines.prediction.journal import Finding, OutFolder, Region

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


def list_source_files(folder: Path, second_folder: Path | None, out: OutFolder) -> list[SourceFile]:
    listing = list_folder(folder, skip=[*out.own, *filter(None, [second_folder])])
    names, partners = list(filter(is_image, listing.files)), {}
    if second_folder:
        others = list_folder(second_folder, skip=[*out.own, folder]).files
        partners = second_views(names, filter(is_image, others))
    found = [SourceFile(name, [], "", why) for name, why in listing.unreadable_folders.items()]
    for name in names:
        own = partners.get(name, [])
        files = [f"{folder}/{name}", *(f"{second_folder}/{each}" for each in own)]
        found.append(SourceFile(name, own, " ".join(map(stamp, files))))
    return found


@dataclass(frozen=True)
class Scorer:
    loaded: Loaded
    embedder: Embedder
    out: OutFolder

    def __call__(self, file: SourceFile) -> Finding:
        """Its pictures are written first, so a frame in the journal always has them."""
        name, embedder, detector = file.file_name, self.embedder, self.loaded.detector
        self.out.heat_map(name).unlink(missing_ok=True)
        try:
            frame = self._frame(file)
            pixels = embedder.pixels(frame)
        except BadFileError as error:
            return Finding(name, file.stamp, problem=spelt_out(str(error)))

        novelty, novelty_detector = [], self.loaded.novelty_detector

        def noting(tokens: Tokens) -> Tokens:
            novelty.append(
                novelty_detector.novelty(mean_token(tokens)) if novelty_detector else 0.0
            )
            return tokens

        sections = map(noting, embedder.tokens(frame, embedder.whole(frame), pixels))
        heat = detector.heat(embedder.sections(frame), sections)
        score, threshold = score_of(heat), self.loaded.run.settings.threshold
        regions = regions_of(heat, threshold, frame.size_wh) if score >= threshold else []
        if regions:
            _save(
                self.out.heat_map(name),
                heat_picture(pixels[0], heat, threshold, frame.size_wh, HEAT_MAP_SIDE),
            )
        for index, region in enumerate(regions[:CROPS]):
            _save(
                self.out.crop(name, index), crop_picture(pixels[0], region.outline, frame.size_wh)
            )
        if needs_alignment(poses_of([frame]))[0]:
            small = embedder.views.first(frame, fit_within(frame.size_wh, SIDE), strict=False)
            with replacing(self.out.features(frame.fingerprint), durable=False) as temporary:
                np.save(temporary, features_of(small))
        rescaling = embedder.sizing.rescaling(frame)
        frame.file_name = name
        if frame.second_view:
            frame.second_view.file_name = spelt_out(frame.second_view.file_name)
        return Finding(
            name,
            file.stamp,
            frame=frame,
            score=score,
            anomalous=score >= threshold,
            regions=[Region(*each) for each in regions],
            rescaling=round(rescaling, 3),
            novelty=round(float(np.median(novelty)), 3),
        )

    def _frame(self, file: SourceFile) -> Frame:
        views = self.embedder.views
        if file.problem:
            raise BadFileError("unreadable_folder", file.problem)
        header = read_header(views.folder / file.path)
        frame = Frame(
            file.path,
            *header.size_wh,
            header.fingerprint,
            id=0,
            anomalous=None,
            capture=header.capture,
        )
        if not views.second_folder:
            return frame
        if len(file.partners) != 1:
            raise BadFileError(
                "missing_second_view", f"{len(file.partners)} second views have its name"
            )
        second = read_header(views.second_folder / file.partners[0])
        frame.second_view = Picture(file.partners[0], *second.size_wh, second.fingerprint)
        return views.registered(frame)


def _save(path: Path, pixels: Pixels) -> None:
    with replacing(path, durable=False) as temporary:
        temporary.write_bytes(as_jpeg(pixels))

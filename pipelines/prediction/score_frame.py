"""Finds the frames below a folder, and scores one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from cropscout.curation.coco import Frame
from cropscout.curation.common.errors import BadFileError
from cropscout.curation.common.files import digest, is_image, spelt_out, stamp
from cropscout.curation.common.listing import list_folder
from cropscout.curation.common.outputs import Role
from cropscout.curation.images.load import (
    Pixels,
    identify,
    read_sampled_fingerprint,
)
from cropscout.curation.labels.pairing import second_views
from cropscout.curation.screening.quality import quality_of
from cropscout.model.backbone.embedding import Tokens
from cropscout.model.novelty import mean_token
from cropscout.pipelines.features.embedder import Embedder
from cropscout.pipelines.features.load_run import Loaded
from cropscout.pipelines.prediction.journal import HEAT, Finding
from cropscout.pipelines.prediction.out_folder import OutFolder
from cropscout.pipelines.prediction.stored_pictures import draw, save_ground, save_probabilities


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
                finding = replace(finding, heat_digest=draw(self.out, finding, frame, pixels()[0]))
            save_ground(self.out, frame, views)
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
        save_probabilities(self.out, key, heat)
        return Finding(
            "",
            "",
            score=heat.score,
            regions=self.loaded.regions(heat, frame.size_wh),
            classes=self.loaded.run.settings.classes,
            cut=self.loaded.run.settings.outline_cut,
            rescaling=round(embedder.sizing.rescaling(frame), 3),
            novelty=round(float(np.median(novelty)), 3),
            quality=quality_of(frame, embedder.views),
            scorer=self.identity,
            key=key,
        )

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

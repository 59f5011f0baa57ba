"""What `predict` reads its frames from: a folder, one image, or an orthomosaic."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from cropscout.curation.coco import Frame
from cropscout.curation.common.errors import BadFileError, UserError
from cropscout.curation.common.files import digest, file_digest, is_image, spelt_out, stamp
from cropscout.curation.common.listing import list_folder
from cropscout.curation.common.outputs import Role
from cropscout.curation.common.parallel import CORES
from cropscout.curation.geo.orthomosaic import Orthomosaic, is_orthomosaic
from cropscout.curation.images.load import Pixels, identify, read_sampled_fingerprint, resize
from cropscout.curation.images.views import Views
from cropscout.curation.labels.pairing import second_views
from cropscout.curation.screening.quality import Quality, quality_of
from cropscout.pipelines.features.embedder import MOST_RESCALING, SAME_RESOLUTION
from cropscout.pipelines.store.runs import RunSettings

# Of an orthomosaic's frames, in the model's pixels. The step is a whole number of tokens.
SIDE, OVERLAP, STEP = 1792, 128, 224
NO_DATA = "it has no data"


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


class FolderSource:
    """With a name, `only` that image of the folder."""

    keeps_departed = True
    notices: Sequence[str] = ()

    def __init__(self, views: Views, only: str = "") -> None:
        self.views, self.path, self._only = views, views.folder / only, only

    def files(self) -> list[SourceFile]:
        hide: list[Role] = ["result", "draft"]
        folder, second = self.views.folder, self.views.second_folder
        names, found, partners = [self._only], [], {}
        if not self._only:
            listing = list_folder(folder, filter(None, [second]), hide)
            names = list(filter(is_image, listing.files))
            found = [
                SourceFile(name, [], "", why) for name, why in listing.unreadable_folders.items()
            ]
        if second:
            partners = second_views(
                names, filter(is_image, list_folder(second, [folder], hide).files)
            )
        files = (SourceFile(name, partners.get(name, []), "") for name in names)
        return found + [each._replace(stamp=self.stamp(each)) for each in files]

    def stamp(self, file: SourceFile) -> str:
        paths = [f"{self.views.second_folder}/{each}" for each in file.partners]
        return " ".join(
            stamp(path, renames=True) for path in [f"{self.views.folder}/{file.path}", *paths]
        )

    def frame(self, file: SourceFile) -> Frame:
        views = self.views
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

    def quality(self, frame: Frame) -> Quality | None:
        return quality_of(frame, self.views)

    def data(self, frame: Frame) -> NDArray[np.bool_] | None:
        """Which pixels have data, if not all."""
        return None


@dataclass(frozen=True)
class _RasterViews(Views):
    read: Any = field(kw_only=True)

    def first(self, frame: Frame, size_wh: tuple[int, int], *, strict: bool = True) -> Pixels:
        return resize(self.read(frame.file_name)[0], size_wh)


class RasterSource(FolderSource):
    """Each frame is read once, at the size that the model takes."""

    keeps_departed = False  # they would be those of the file that this one has replaced

    def __init__(self, path: Path, settings: RunSettings, *, rescale: bool) -> None:
        raster, scale = Orthomosaic(path, settings.value_ranges), settings.scale
        resolution = raster.resolution
        if rescale and settings.resolutions:
            finest, usual, coarsest = settings.resolutions
            if not finest / SAME_RESOLUTION <= resolution <= coarsest * SAME_RESOLUTION:
                resolution = max(usual, resolution / MOST_RESCALING)
                self.notices = [
                    f"The orthomosaic has {100 * raster.resolution:.2g} cm a pixel and training "
                    f"had {100 * usual:.2g}, so it was read at {100 * resolution:.2g}."
                ]
        side = max(settings.frame_size or [SIDE])
        sizes = (
            [math.ceil(each / scale) for each in (SIDE, OVERLAP, STEP)]
            if scale
            else [side, side // 8, side]
        )
        self._frames = {each.file_name: each for each in raster.frames(resolution, *sizes)}

        @lru_cache(2 * CORES)
        def read(name: str) -> tuple[Pixels, NDArray[np.bool_]]:
            frame = self._frames[name]
            width, height = (round(each * (scale or 1)) for each in frame.size_wh)
            return raster.read(frame, (width, height))

        self._read = read
        super().__init__(_RasterViews(path.parent, read=read), path.name)

    def files(self) -> list[SourceFile]:
        files = (SourceFile(name, [], "") for name in self._frames)
        return [each._replace(stamp=self.stamp(each)) for each in files]

    def stamp(self, file: SourceFile) -> str:
        return f"{stamp(self.path, renames=True)} {digest(self._frames[file.path])}"

    def frame(self, file: SourceFile) -> Frame:
        frame = self._frames[file.path]
        return replace(frame, fingerprint=digest([self._content, frame.capture, frame.size_wh]))

    def quality(self, frame: Frame) -> None:
        """A map's empty and blended parts would pass for blur."""

    def data(self, frame: Frame) -> NDArray[np.bool_] | None:
        if not (valid := self._read(frame.file_name)[1]).any():
            raise BadFileError("empty", NO_DATA)
        return None if valid.all() else valid

    @cached_property
    def _content(self) -> str:
        return file_digest(self.path)


def open_source(
    path: Path, second: Path | None, settings: RunSettings, *, rescale: bool
) -> FolderSource:
    try:
        if is_orthomosaic(path):
            if second:
                raise BadFileError(
                    "unsupported_image", "an orthomosaic cannot have a --second-view"
                )
            return RasterSource(path, settings, rescale=rescale)
    except BadFileError as error:
        raise UserError(f"{path} cannot be used: {error}.") from error
    folder, only = (path.parent, path.name) if path.is_file() else (path, "")
    return FolderSource(
        Views(folder, second, settings.value_ranges, settings.second_value_ranges), only
    )

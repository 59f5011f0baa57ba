"""Loads the one or two views of a data set's frames."""

from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from cropscout.curation.coco import Frame, Picture
from cropscout.curation.common.errors import BadFileError
from cropscout.curation.common.files import stamp
from cropscout.curation.images.load import Pixels, ValueRanges, fit_within, load_image
from cropscout.curation.images.registration import SIDE, laid_on_frame, register


@dataclass(frozen=True)
class Views:
    folder: Path
    second_folder: Path | None = None
    value_ranges: ValueRanges = field(default_factory=dict)
    second_value_ranges: ValueRanges = field(default_factory=dict)

    def files(self, frame: Frame) -> list[tuple[Path, Picture]]:
        found: list[tuple[Path, Picture]] = [(self.folder / frame.file_name, frame)]
        if self.second_folder and frame.second_view:
            found.append((self.second_folder / frame.second_view.file_name, frame.second_view))
        return found

    def stamp(self, frame: Frame) -> str:
        """Changes whenever one of the frame's files does."""
        return " ".join(f"{each.pixels_key}:{stamp(path)}" for path, each in self.files(frame))

    def first(self, frame: Frame, size_wh: tuple[int, int], *, strict: bool = True) -> Pixels:
        return load_image(self.folder / frame.file_name, size_wh, self.value_ranges, strict=strict)

    def second(self, frame: Frame, size_wh: tuple[int, int], *, strict: bool = True) -> Pixels:
        """Over the frame's ground: where it has been registered, and else stretched to fit."""
        path, _ = self.files(frame)[1]
        at, (width, height) = frame.second_view_at, size_wh
        own = (
            (max(1, round(width * at.width)), max(1, round(height * at.height))) if at else size_wh
        )
        try:
            pixels = load_image(path, own, self.second_value_ranges, strict=strict)
        except BadFileError as error:
            raise BadFileError(error.problem, f"its second view: {error}") from error
        return laid_on_frame(pixels, at, size_wh) if at else pixels

    def registered(self, frame: Frame) -> Frame:
        """The frame with `second_view_at`, which stays None if the two pictures do not match."""
        if not frame.second_view:
            return frame
        second_wh = fit_within((frame.second_view.width, frame.second_view.height), 2 * SIDE)
        first = self.first(frame, fit_within(frame.size_wh, SIDE), strict=False)
        second = self.second(replace(frame, second_view_at=None), second_wh, strict=False)
        return replace(frame, second_view_at=register(first, second))

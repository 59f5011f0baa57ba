"""Loads the one or two views of a data set's frames."""

from dataclasses import dataclass, field
from pathlib import Path

from curation.coco import Frame, Picture
from curation.errors import BadFileError
from curation.files import stamp
from curation.images import Pixels, ValueRanges, load_image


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
        return " ".join(f"{each.fingerprint}:{stamp(path)}" for path, each in self.files(frame))

    def first(self, frame: Frame, size_wh: tuple[int, int], *, strict: bool = True) -> Pixels:
        return load_image(self.folder / frame.file_name, size_wh, self.value_ranges, strict=strict)

    def second(self, frame: Frame, size_wh: tuple[int, int], *, strict: bool = True) -> Pixels:
        path, _ = self.files(frame)[1]
        try:
            return load_image(path, size_wh, self.second_value_ranges, strict=strict)
        except BadFileError as error:
            raise BadFileError(error.problem, f"its second view: {error}") from error

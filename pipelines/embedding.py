"""From frames on disk to tokens: the one path that training and predicting share."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from curation.coco import Frame
from curation.errors import BadFileError, UserError
from curation.files import digest
from curation.images import Pixels
from curation.orientations import UPRIGHT, Orientation
from curation.parallel import attempt_each
from curation.views import Views
from model.device import available_kinds, fastest_on
from model.tiling import Box, sections, token_grid
from model.trunk import Tokens, Trunk
from pipelines.token_cache import TokenCache

Job = tuple[Frame, Sequence["Piece"]]


class Piece(NamedTuple):
    """A section of a frame, and the orientation that its pixels get before the trunk."""

    box: Box
    orientation: Orientation = UPRIGHT

    def oriented_box(self) -> Box:
        return Box(0, 0, *self.orientation.of_size((self.box.rows, self.box.columns)))


def open_trunk(name: str, device: str, *, pretrained: bool) -> Trunk:
    kinds = available_kinds()
    if device not in ("auto", *kinds):
        raise UserError(f'--device "{device}" is not available. Use auto, {", ".join(kinds)}.')
    try:
        return Trunk(
            name, fastest_on(kinds[0] if device == "auto" else device), pretrained=pretrained
        )
    except Exception as error:  # timm and the model hub raise many kinds
        raise UserError(
            f'The trunk "{name}" could not be loaded. It must be a timm vision transformer, and '
            f"its first use downloads weights from huggingface.co. The cause: {error}"
        ) from error


@dataclass(frozen=True)
class Embedder:
    trunk: Trunk
    scale: float
    views: Views
    strict: bool
    cache: TokenCache | None = None

    def grid(self, frame: Frame) -> tuple[int, int]:
        return token_grid(frame.width, frame.height, self.scale, self.trunk.patch)

    def whole(self, frame: Frame, orientation: Orientation = UPRIGHT) -> Job:
        return frame, [Piece(box, orientation) for box in sections(*self.grid(frame))]

    def key(self, frame: Frame, piece: Piece) -> str:
        """Everything that the tokens depend on. Labels are not among it."""
        pictures = [frame.fingerprint, frame.second_view and frame.second_view.fingerprint]
        ranges = [self.views.value_ranges, self.views.second_value_ranges]
        return digest(
            [self.trunk.name, str(self.trunk.device), pictures, ranges, self.grid(frame), piece]
        )

    def has(self, job: Job) -> bool:
        (frame, pieces), cache = job, self.cache
        return cache is not None and all(
            cache.has(self.key(frame, each), each.box) for each in pieces
        )

    def embed(self, jobs: Iterable[Job]) -> Iterator[tuple[Frame, Iterator[Tokens] | BadFileError]]:
        """Yield each frame with its pieces' tokens, which are made as they are asked for.

        The next frames are decoded meanwhile.
        """
        for (frame, pieces), pixels in attempt_each(self._load, jobs, workers=2):
            if isinstance(pixels, BadFileError):
                yield frame, pixels
            else:
                yield frame, map(partial(self._tokens, frame, pixels), pieces)

    def _load(self, job: Job) -> list[Pixels]:
        """Each view at the size of its tokens; nothing if the cache has every piece."""
        frame, _ = job
        if self.has(job):
            return []
        height, width = (side * self.trunk.patch for side in self.grid(frame))
        pixels = [self.views.first(frame, (width, height), strict=self.strict)]
        if frame.second_view:
            pixels.append(self.views.second(frame, (width // 2, height // 2), strict=self.strict))
        return pixels

    def _tokens(self, frame: Frame, pixels: list[Pixels], piece: Piece) -> Tokens:
        key, box = self.key(frame, piece), piece.oriented_box()
        if self.cache and self.cache.has(key, box):
            return self.cache.load(key, box)
        crops = (
            piece.orientation.of_pixels(view[piece.box.slices(self.trunk.patch / shrink)])
            for shrink, view in enumerate(pixels, 1)
        )
        tokens = self.trunk.embed(*crops)
        if self.cache:
            self.cache.offer(key, box, tokens)
        return tokens

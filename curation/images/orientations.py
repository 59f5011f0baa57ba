"""Mirrors, quarter turns and free rotation, for augmentation and for EXIF."""

import math
from collections.abc import Collection
from typing import Any, NamedTuple, TypeVar, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from cropscout.curation.common.errors import UserError
from cropscout.curation.common.files import digest, fold

Array = TypeVar("Array", bound=np.ndarray[Any, Any])
Size = tuple[int, int]
LOSSLESS = ("hflip", "vflip", "rotate")
FREE = "free-rotate"


class Orientation(NamedTuple):
    """A left-right mirror or none, then anticlockwise quarter turns, then `degrees` more.

    A free rotation loses the corners and reflects the picture into the empty ones, unless the
    canvas may `grow`; then they are black.
    """

    mirrored: bool = False
    turns: int = 0
    degrees: int = 0

    def of_pixels(self, array: Array, *, grow: bool = False) -> Array:
        """Orient any array whose first axes are y and x."""
        turned: Any = np.rot90(array[:, ::-1] if self.mirrored else array, self.turns)
        turned = np.ascontiguousarray(turned)
        if not self.degrees:
            return turned
        matrix, size = self._rotation(turned.shape[1::-1], grow)
        matrix[:, 2] += matrix[:, :2].sum(axis=1) / 2 - 0.5  # OpenCV counts from a pixel's centre
        border = cv2.BORDER_CONSTANT if grow else cv2.BORDER_REFLECT
        rotated = cv2.warpAffine(turned, matrix, size, flags=cv2.INTER_CUBIC, borderMode=border)
        return cast(Array, rotated)

    def inverse(self) -> "Orientation":
        """Of a mirror and quarter turns."""
        return self if self.mirrored else Orientation(False, -self.turns % 4)

    def of_size(self, size_wh: Size, *, grow: bool = False) -> Size:
        turned = size_wh[::-1] if self.turns % 2 else size_wh
        return self._rotation(turned, grow)[1] if self.degrees else turned

    def of_points(
        self, xy: NDArray[np.float64], size_wh: Size, *, grow: bool = False
    ) -> NDArray[np.float64]:
        """Orient (point, xy) with the picture of this size that they lie on."""
        (x, y), (width, height) = xy.T, size_wh
        if self.mirrored:
            x = width - x
        for _ in range(self.turns):
            x, y, width, height = y, width - x, height, width
        turned = np.column_stack([x, y])
        if not self.degrees:
            return turned
        matrix, _ = self._rotation((width, height), grow)
        return turned @ matrix[:, :2].T + matrix[:, 2]

    def _rotation(self, size_wh: Size, grow: bool) -> tuple[NDArray[np.float64], Size]:
        cos, sin = math.cos(math.radians(self.degrees)), math.sin(math.radians(self.degrees))
        turn = np.array([[cos, sin], [-sin, cos]])
        canvas = np.ceil(np.abs(turn) @ size_wh if grow else size_wh)
        shift = (canvas - turn @ size_wh) / 2
        return np.column_stack([turn, shift]), (int(canvas[0]), int(canvas[1]))


UPRIGHT = Orientation()
EXIF_ORIENTATIONS = {
    2: Orientation(True, 0),
    3: Orientation(False, 2),
    4: Orientation(True, 2),
    5: Orientation(True, 1),
    6: Orientation(False, 3),
    7: Orientation(True, 3),
    8: Orientation(False, 1),
}


def parse_augment(how: str) -> list[str]:
    """Read `none`, or a list such as `hflip,rotate`. `all` is those that lose no pixel."""
    words = set(fold(how).replace(",", " ").replace("_", "-").split())
    if words == {"none"}:
        return []
    if not words or not words.issubset({"all", *LOSSLESS, FREE}):
        raise UserError(
            f'--augment "{how}" is not known. '
            f"Use none, or a comma-separated list of all, {', '.join(LOSSLESS)} and {FREE}."
        )
    return [name for name in LOSSLESS if words & {name, "all"}] + [FREE] * (FREE in words)


def allowed_orientations(augment: Collection[str]) -> list[Orientation]:
    """The mirrors and quarter turns that the chosen augmentations give, alone or together."""
    allowed = {UPRIGHT}
    if "hflip" in augment:
        allowed.add(Orientation(True, 0))
    if "vflip" in augment:  # a left-right mirror and a half turn
        allowed |= {Orientation(not each.mirrored, 2) for each in allowed}
    if "rotate" in augment or FREE in augment:
        allowed = {Orientation(each.mirrored, turns) for each in allowed for turns in range(4)}
    return sorted(allowed)


def orientations_for(
    fingerprint: str, count: int, augment: Collection[str], seed: int
) -> list[Orientation]:
    """Up to `count` different orientations, in an order of the frame's own.

    The order follows from the content alone, so a new split reuses the cached tokens.
    """
    allowed = sorted(
        allowed_orientations(augment), key=lambda each: digest([seed, fingerprint, each[:2]])
    )
    if FREE not in augment:
        return allowed[:count]
    angles = np.random.default_rng([seed, *fingerprint.encode()]).permutation(np.arange(-45, 45))
    return [
        allowed[number % len(allowed)]._replace(degrees=angle)
        for number, angle in enumerate(angles[:count].tolist())
    ]

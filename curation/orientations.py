"""The eight mirrors and quarter turns, for augmentation and for EXIF."""

from collections.abc import Collection
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from curation.errors import UserError
from curation.files import digest, fold

Array = TypeVar("Array", bound=np.ndarray[Any, Any])
AUGMENTATIONS = ("hflip", "vflip", "rotate")


class Orientation(NamedTuple):
    """A left-right mirror, or none, and then anticlockwise quarter turns."""

    mirrored: bool = False
    turns: int = 0

    def of_pixels(self, array: Array) -> Array:
        """Orient any array whose first axes are y and x."""
        turned: Any = np.rot90(array[:, ::-1] if self.mirrored else array, self.turns)
        return turned if turned.flags.c_contiguous else turned.copy()

    def inverse(self) -> "Orientation":
        return self if self.mirrored else Orientation(False, -self.turns % 4)

    def of_size(self, size_wh: tuple[int, int]) -> tuple[int, int]:
        return size_wh[::-1] if self.turns % 2 else size_wh

    def of_points(self, xy: NDArray[np.float64], size_wh: tuple[int, int]) -> NDArray[np.float64]:
        """Orient (point, xy) with the picture of this size that they lie on."""
        (x, y), (width, height) = xy.T, size_wh
        if self.mirrored:
            x = width - x
        for _ in range(self.turns):
            x, y, width, height = y, width - x, height, width
        return np.column_stack([x, y])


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
    """Read `all`, `none`, or a list such as `hflip,rotate`."""
    words = set(fold(how).replace(",", " ").split())
    if words in ({"all"}, {"none"}):
        return list(AUGMENTATIONS) if words == {"all"} else []
    if not words or not words.issubset(AUGMENTATIONS):
        raise UserError(
            f'--augment "{how}" is not known. '
            f"Use all, none, or a comma-separated list of {', '.join(AUGMENTATIONS)}."
        )
    return [name for name in AUGMENTATIONS if name in words]


def allowed_orientations(augment: Collection[str]) -> list[Orientation]:
    """Everything that the chosen augmentations give, alone or together."""
    allowed = {UPRIGHT}
    if "hflip" in augment:
        allowed.add(Orientation(True, 0))
    if "vflip" in augment:  # a left-right mirror and a half turn
        allowed |= {Orientation(not mirrored, 2) for mirrored, _ in allowed}
    if "rotate" in augment:
        allowed = {Orientation(mirrored, turns) for mirrored, _ in allowed for turns in range(4)}
    return sorted(allowed)


def orientations_for(
    fingerprint: str, count: int, augment: Collection[str], seed: int
) -> list[Orientation]:
    """Up to `count` different orientations, in an order of the frame's own.

    The order follows from the content alone, so a new split reuses the cached tokens.
    """
    allowed = allowed_orientations(augment)
    return sorted(allowed, key=lambda each: digest([seed, fingerprint, each]))[:count]

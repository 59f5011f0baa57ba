"""A labelled frame, as training and evaluation see it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
from msgspec.structs import replace

from cropscout.curation.coco import Annotation, Coco, Frame, Placement
from cropscout.curation.common.errors import BadFileError, UserError
from cropscout.curation.common.file_cache import FileCache
from cropscout.curation.common.files import digest, natural_order
from cropscout.curation.common.parallel import Track, attempt_each
from cropscout.curation.images.views import Views
from cropscout.model.targets import IGNORED, MOST_CLASSES, Shapes, Targets
from cropscout.pipelines.store.workspace import Workspace

R = TypeVar("R")
_SAMPLES = 8  # painted along each token's side


@dataclass(frozen=True)
class Example:
    """`frame` has the class that people decided on. `anomalies` are by label."""

    frame: Frame
    group: str
    anomalies: dict[str, list[Annotation]]
    _targets: dict[object, Targets] = field(default_factory=dict, repr=False, compare=False)

    @property
    def anomalous(self) -> bool:
        return bool(self.frame.anomalous)

    @property
    def weakly_labelled(self) -> bool:
        return self.anomalous and not self.anomalies

    def shapes(self, label: str | None = None) -> list[Annotation]:
        return [
            each for name, own in self.anomalies.items() if label in (None, name) for each in own
        ]

    def polygons(self, label: str | None = None) -> list[list[float]]:
        return [polygon for each in self.shapes(label) for polygon in each.polygons()]

    def to_paint(
        self,
        classes: Sequence[str],
        size_wh: tuple[int, int],
        hidden: Sequence[Sequence[float]] = (),
    ) -> Shapes:
        """These classes' shapes in the frame at this size. `hidden` ground is ignored too."""
        by_value = [*enumerate(map(self.polygons, classes), 1)]
        by_value.append((IGNORED, [*self.frame.ignored, *map(list, hidden)]))
        shapes = Shapes(
            [np.reshape(each, (-1, 2)) for _, own in by_value for each in own],
            [value for value, own in by_value for _ in own],
        )
        return shapes.scaled(np.divide(size_wh, self.frame.size_wh))

    def targets(self, grid: tuple[int, int], label: str | None = None) -> Targets:
        if (grid, label) not in self._targets:
            size_wh = grid[1] * _SAMPLES, grid[0] * _SAMPLES
            shapes = self.to_paint([label] if label else list(self.anomalies), size_wh)
            self._targets[grid, label] = shapes.token_targets(shapes.painted(size_wh), grid)
        return self._targets[grid, label]


def labels_of(examples: Iterable[Example]) -> list[str]:
    labels = sorted({label for each in examples for label in each.anomalies}, key=natural_order)
    if len(labels) > MOST_CLASSES:
        raise UserError(
            f"There are {len(labels):,} anomaly labels, and each is a class. A model can have "
            f"{MOST_CLASSES}: give plants of one kind the same label."
        )
    return labels


def examples_of(coco: Coco, frames: Sequence[Frame], groups: Sequence[str]) -> list[Example]:
    """A frame that has been overridden to normal loses its anomaly shapes."""
    shapes, names = coco.annotations_by_frame(), {each.id: each.name for each in coco.categories}
    examples = []
    for frame, group in zip(frames, groups, strict=True):
        anomalies: dict[str, list[Annotation]] = {}
        for each in shapes[frame.id]:
            if each.anomaly and frame.anomalous:
                anomalies.setdefault(names[each.category_id], []).append(each)
        examples.append(Example(frame, group, anomalies))
    return examples


def registered(
    workspace: Workspace, views: Views, frames: Sequence[Frame], track: Track
) -> list[Frame]:
    """The frames with their second views' places, which are remembered in the cache."""
    if not views.second_folder:
        return list(frames)
    file_cache = FileCache(workspace.cache_folder / "registration.json")

    def place(frame: Frame) -> list[Placement | None]:
        key = digest([views.stamp(frame), views.value_ranges, views.second_value_ranges])
        return file_cache.get(
            key, list[Placement | None], lambda: [views.registered(frame).second_view_at]
        )

    found = [
        frame if isinstance(at, BadFileError) else replace(frame, second_view_at=at[0])
        for frame, at in track(attempt_each(place, frames), "Registering views", len(frames))
    ]
    file_cache.save()
    return found


def readable(results: Iterable[tuple[Example, R | BadFileError]]) -> Iterator[tuple[Example, R]]:
    """These frames were promised, so figures are not made without them."""
    for example, result in results:
        if isinstance(result, BadFileError):
            raise UserError(
                f"{example.frame.file_name} cannot be read: {result}. Drop it in decisions.csv and "
                "build the split again; the work so far is kept."
            )
        yield example, result


def other_labels(workspace: Workspace) -> list[str]:
    """Of shapes and flags, those that have been seen to mark no anomaly."""
    coco = workspace.coco
    used = {each.category_id for each in coco.annotations if not each.anomaly}
    names = {each.name for each in coco.categories if each.id in used}
    for frame in coco.images:
        names.update(name for name, on in frame.flags.items() if on and frame.anomalous is False)
    return sorted(names.union(workspace.settings.normal_labels))

"""A labelled frame, as training and evaluation see it."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from curation.coco import Annotation, Coco, Frame, Placement, Polygons
from curation.errors import BadFileError
from curation.files import digest
from curation.memo import Memo
from curation.parallel import Track, attempt_each
from curation.views import Views
from model.targets import Targets, token_targets
from pipelines.workspace import Workspace


@dataclass(frozen=True)
class Example:
    """`frame` has the class that people decided on. `anomalies` are by label."""

    frame: Frame
    group: str
    anomalies: dict[str, list[Annotation]]

    @property
    def anomalous(self) -> bool:
        return bool(self.frame.anomalous)

    @property
    def flagged(self) -> bool:
        return self.anomalous and not self.anomalies

    def shapes(self, label: str | None = None) -> list[Annotation]:
        return [
            each for name, own in self.anomalies.items() if label in (None, name) for each in own
        ]

    def polygons(self, label: str | None = None) -> Polygons:
        return [polygon for each in self.shapes(label) for polygon in each.polygons()]

    def targets(self, grid: tuple[int, int], label: str | None = None) -> Targets:
        return token_targets(self.polygons(label), self.frame.ignored, self.frame.size_wh, grid)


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
    memo = Memo(workspace.cache_folder / "registration.json")

    def place(frame: Frame) -> list[Placement | None]:
        key = digest([views.stamp(frame), views.value_ranges, views.second_value_ranges])
        return memo.get(
            key, list[Placement | None], lambda: [views.registered(frame).second_view_at]
        )

    found = [
        frame if isinstance(at, BadFileError) else replace(frame, second_view_at=at[0])
        for frame, at in track(attempt_each(place, frames), "Registering views", len(frames))
    ]
    memo.save()
    return found

"""The settings that a workspace stores, and the check of a stored format's version."""

from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct, field

from cropscout.curation.common.errors import UserError
from cropscout.curation.common.files import read_json
from cropscout.curation.ingest.sources import Sources
from cropscout.pipelines.options.curation import SplitOptions

FORMAT_VERSION = 2
T = TypeVar("T")


class WorkspaceSettings(Sources, kw_only=True):
    """workspace.json. `open_labels` counts the frames of labels whose meaning is not yet known."""

    format_version: int = FORMAT_VERSION
    value_ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    second_value_ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    open_labels: dict[str, int] = field(default_factory=dict)
    source_state: str = ""
    newest_label_ns: int = 0  # when a label file was last saved, as of the import
    min_side: int | None = None
    max_aspect: float | None = None


class SplitSettings(Struct):
    """split/settings.json. `built_from` has a digest for each file that the split rests on.

    `method` is what `group_by` came to, and `question` is what the test figures answer.
    """

    group_by: str
    test: list[str]
    balance: str
    augment: list[str]
    seed: int
    built_from: dict[str, str]
    ratio: float = 1.0
    method: str = ""
    question: str = ""
    by_token: bool = field(default=False, name="by_region")
    pictures_checked: bool = False  # release 0.3.0 went by names and positions alone

    def options(self) -> dict[str, Any]:
        """Those that the next split has, unless others are named."""
        augment = ",".join(self.augment).replace("hflip,vflip,rotate", "all") or "none"
        names = ("group_by", "test", "balance", "ratio", "seed")
        return {name: getattr(self, name) for name in names} | {"augment": augment}

    def as_typed(self) -> list[str]:
        return SplitOptions(**self.options()).as_typed(self.options())


class _Versioned(Struct):
    format_version: int


def format_of(path: Path) -> int:
    return read_json(path, _Versioned).format_version


def read_versioned(path: Path, kind: type[T], newest: int = FORMAT_VERSION) -> T:
    if (found := format_of(path)) > newest:
        raise UserError(
            f"{path} has format {found}, and this cropscout reads up to {newest}. "
            "Upgrade cropscout."
        )
    return read_json(path, kind)

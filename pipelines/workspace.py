"""The files of a workspace, and what each was built from."""

import os
import shlex
import subprocess
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar, cast

from msgspec import Struct, field

from curation.coco import Coco, CocoFrames
from curation.decisions import Decisions, read_decisions, twins_among
from curation.errors import UserError
from curation.files import digest, lock, read_json, replacing, write_json
from curation.sources import Sources
from curation.splits.table import groups_file
from pipelines import defaults

if TYPE_CHECKING:
    from curation.views import Views

FORMAT_VERSION = 1
StrPath = str | os.PathLike[str]
T = TypeVar("T")
_GITIGNORE = "cache/\nembedded/\n*.safetensors\n.*.lock\n"
_LABELS_SHOWN = 30


class Settings(Sources, kw_only=True):
    """workspace.json. `open_labels` counts the frames of labels whose meaning is not yet known."""

    format_version: int = FORMAT_VERSION
    value_ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    second_value_ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    open_labels: dict[str, int] = field(default_factory=dict)
    source_state: str = ""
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
    by_region: bool = False


class _Versioned(Struct):
    format_version: int


def as_list(values: Sequence[T]) -> list[T]:
    """A lone string or path, given where several may be, is one value and not its letters."""
    return [cast(T, values)] if isinstance(values, str | os.PathLike) else list(values)


def read_versioned(path: Path, kind: type[T], newest: int = FORMAT_VERSION) -> T:
    if (found := read_json(path, _Versioned).format_version) > newest:
        raise UserError(
            f"{path} has format {found}, and this cropscout reads up to {newest}. "
            "Upgrade cropscout."
        )
    return read_json(path, kind)


class Workspace:
    """One step's sight of a workspace: `settings` and `coco` are read once."""

    def __init__(self, folder: StrPath) -> None:
        self.folder = Path(folder).expanduser()
        self.settings_file = self.folder / "workspace.json"
        self.coco_file = self.folder / "coco.json"
        self.log_file = self.folder / "import-log.csv"
        self.outliers_file = self.folder / "outliers.csv"
        self.decisions_file = self.folder / "decisions.csv"
        self.split_folder = self.folder / "split"
        self.split_file = self.split_folder / "split.csv"
        self.split_settings_file = self.split_folder / "settings.json"
        self.split_picture = self.split_folder / "split.png"
        self.embedded_folder = self.folder / "embedded"
        self.runs_folder = self.folder / "runs"
        self.evaluations_folder = self.folder / "evaluations"
        self.studies_folder = self.folder / "studies"
        self.cache_folder = self.folder / "cache"

    def exists(self) -> bool:
        return self.settings_file.exists()

    def writing(self) -> AbstractContextManager[object]:
        """Import and split write several files that belong together, so they take turns."""
        return lock(self.settings_file) if self.folder.is_dir() else nullcontext()

    def save_settings(self, settings: Settings) -> None:
        if not (ignore := self.folder / ".gitignore").exists():
            with replacing(ignore) as temporary:
                temporary.write_text(_GITIGNORE, encoding="utf-8")
        write_json(self.settings_file, settings)
        self.settings = settings

    @cached_property
    def settings(self) -> Settings:
        if not self.exists():
            raise UserError(
                f"There is no workspace in {self.folder}. Name yours with --workspace, or start "
                f"one: {self.command('import-labelme', 'DIR')}"
            )
        return read_versioned(self.settings_file, Settings)

    @cached_property
    def coco(self) -> Coco:
        return self._read_coco(Coco)

    @cached_property
    def frames(self) -> CocoFrames:
        return self._read_coco(CocoFrames)

    def _read_coco(self, kind: type[T]) -> T:
        if not self.coco_file.exists():
            raise UserError(f"{self.coco_file} is missing. Run: {self.import_command()}")
        return read_json(self.coco_file, kind)

    def write_coco(self, path: Path, coco: Coco) -> None:
        write_json(path, coco.for_other_tools(self.embedded_folder), indent=False)

    @cached_property
    def twins(self) -> list[str]:
        return twins_among(each.file_name for each in self.frames.images + self.frames.removed)

    def decisions(self) -> Decisions:
        return read_decisions(self.decisions_file, self.twins)

    def require_classes(self) -> None:
        """Stop a later step unless the import gave it frames that can be told apart."""
        if self.settings.open_labels:
            raise UserError(self.label_help())
        if not self.coco.images:
            raise UserError(
                f"No image has a usable label; {self.log_file} says why. "
                f"To label them: {self.command('label')}"
            )

    def views(self) -> "Views":
        from curation.views import Views  # loads the decoders, which `status` has no use for

        settings = self.settings
        for folder in filter(None, [settings.source, settings.second_view]):
            if not Path(folder).is_dir() or not any(Path(folder).iterdir()):
                raise UserError(
                    f"{folder} is missing or empty. Plug its disk in, or import the folder from "
                    "where it now lies."
                )
        second = Path(settings.second_view) if settings.second_view else None
        return Views(
            Path(settings.source), second, settings.value_ranges, settings.second_value_ranges
        )

    def source_has_changed(self) -> bool:
        return self.settings.state(self.settings.listings()) != self.settings.source_state

    def split_inputs(self, decisions: Decisions, group_by: str) -> dict[str, str]:
        """A note in decisions.csv changes nothing, so it is left out."""
        decided = sorted(
            (row.file_name, row.decision, row.label, bool(row.recheck))
            for row in decisions
            if row.decision or row.label
        )
        files = {path.name: path for path in (self.coco_file, self.split_file)}
        if table := groups_file(group_by):
            files[group_by] = table
        found = {name: digest(path.read_bytes()) for name, path in files.items() if path.exists()}
        return found | {self.decisions_file.name: digest(decided)}

    def split_settings(self) -> SplitSettings | None:
        path = self.split_settings_file
        return read_json(path, SplitSettings) if path.exists() else None

    def changed_since(self, split: SplitSettings) -> list[str]:
        now = self.split_inputs(self.decisions(), split.group_by)
        return [name for name, then in split.built_from.items() if now.get(name) != then]

    def command(self, *words: str) -> str:
        """A `curate` line for this workspace, ready to paste."""
        line = ["curate", *words]
        if self.folder != Path(os.environ.get("CURATE_WORKSPACE") or defaults.WORKSPACE):
            line += ["-w", str(self.folder)]
        return subprocess.list2cmdline(line) if os.name == "nt" else shlex.join(line)

    def import_command(self, *options: str) -> str:
        source, files = self.settings.source, self.settings.coco_files
        words = ["import-coco", *files, "--images"] if files else ["import-labelme"]
        return self.command(*words, source, *options)

    def split_command(self) -> str:
        """The line that builds the last split again."""
        options = []
        if split := self.split_settings():
            augment = ",".join(split.augment).replace("hflip,vflip,rotate", "all") or "none"
            for name, value, default in [
                ("--group-by", split.group_by, "auto"),
                *(("--test", glob, None) for glob in split.test),
                ("--balance", split.balance, "over"),
                ("--ratio", f"{split.ratio:g}", "1"),
                ("--augment", augment, "all"),
                ("--seed", str(split.seed), "0"),
            ]:
                options += [name, value] if value != default else []
        return self.command("build-split", *options)

    def predict_command(self) -> str:
        second = ["--second-view", "NEW_SECOND_VIEWS"] if self.settings.second_view else []
        return self.command("predict", "NEW_FRAMES", *second, "--out", "predictions")

    def label_help(self) -> str:
        counts = sorted(self.settings.open_labels.items(), key=lambda item: (-item[1], item[0]))
        shown = counts[:_LABELS_SHOWN]
        example = [name for name, _ in counts[1:4] or counts]
        options = [word for name in example for word in ("--anomaly-label", name)]
        return "\n".join(
            [
                "Which labels are anomalies? People draw the crop too, so they are not guessed.",
                "   frames  label",
                *(f"  {frames:>7,}  {name}" for name, frames in shown),
                *([f"  and {len(counts) - len(shown)} more labels"] if counts != shown else []),
                "Give --anomaly-label for each anomaly, or a glob such as '*weed*'.",
                f"For example, if you are looking for {' and '.join(example)}, run:",
                f"  {self.import_command(*options)}",
            ]
        )

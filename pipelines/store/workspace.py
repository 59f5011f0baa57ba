"""The files of a workspace, and what each was built from."""

from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from cropscout.curation.coco import Coco, CocoFrames
from cropscout.curation.common.errors import UserError
from cropscout.curation.common.files import (
    digest,
    file_digest,
    lock,
    read_json,
    write_json,
)
from cropscout.curation.common.outputs import NotOursError, Outputs, Update, Written
from cropscout.curation.labels.decisions import Decisions, read_decisions
from cropscout.curation.labels.frame_names import FrameNames
from cropscout.curation.splits.table import PARTS, groups_file
from cropscout.pipelines.options.base import StrPath
from cropscout.pipelines.store import hints
from cropscout.pipelines.store.settings import SplitSettings, WorkspaceSettings, read_versioned

if TYPE_CHECKING:
    from cropscout.curation.images.views import Views

T = TypeVar("T")
_RESULT_FOLDERS = ("cache", "embedded", "evaluations", "runs", "studies")
_GITIGNORE = "cache/\nembedded/\n*.npz\n*.safetensors\n.*.lock\n"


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
        self.tokens_folder = self.cache_folder / "tokens"
        self.signatures_file = self.folder / "signatures.json"
        self.outputs = Outputs(self.folder, self._written_by_format_1, _RESULT_FOLDERS)
        self.outputs.finish()

    def name_of(self, path: Path) -> str:
        return path.relative_to(self.folder).as_posix()

    def exists(self) -> bool:
        return self.settings_file.exists()

    def writing(self) -> AbstractContextManager[object]:
        """Import and split write several files that belong together, so they take turns."""
        return lock(self.settings_file) if self.folder.is_dir() else nullcontext()

    def stage_settings(self, update: Update, settings: WorkspaceSettings) -> None:
        if not (self.folder / ".gitignore").exists():
            update.amend(".gitignore").write_text(_GITIGNORE, encoding="utf-8")
        write_json(update.amend(self.settings_file.name), settings)
        self.settings = settings

    @cached_property
    def settings(self) -> WorkspaceSettings:
        if not self.exists():
            raise UserError(
                f"There is no workspace in {self.folder}. Name yours with --workspace, or start "
                f"one: {hints.command(self, 'import-labelme', 'DIR')}"
            )
        return read_versioned(self.settings_file, WorkspaceSettings)

    @cached_property
    def coco(self) -> Coco:
        return self._read_coco(Coco)

    @cached_property
    def _frames_alone(self) -> CocoFrames:
        return self._read_coco(CocoFrames)

    @property
    def frames(self) -> Coco | CocoFrames:
        """`coco` if that has been read, and else a quicker read of its frames."""
        return vars(self).get("coco") or self._frames_alone

    def _read_coco(self, kind: type[T]) -> T:
        if not self.coco_file.exists():
            raise UserError(f"{self.coco_file} is missing. Run: {hints.import_command(self)}")
        return read_json(self.coco_file, kind)

    def write_coco(self, path: Path, coco: Coco) -> None:
        write_json(path, coco.for_other_tools(self.embedded_folder), indent=False)

    @property
    def names(self) -> FrameNames:
        return FrameNames(self.frames)

    def signatures(self) -> dict[str, bytes]:
        """By fingerprint, of every picture that was ever screened here."""
        path = self.signatures_file
        return read_json(path, dict[str, bytes]) if path.exists() else {}

    def decisions(self) -> Decisions:
        return read_decisions(self.decisions_file, self.names)

    def require_classes(self) -> None:
        """Stop a later step unless the import gave it frames that can be told apart."""
        if self.settings.open_labels:
            raise UserError(hints.label_help(self))
        if not self.coco.images:
            raise UserError(
                f"No image has a usable label; {self.log_file} says why. "
                f"To label them: {hints.command(self, 'label')}"
            )

    def views(self) -> "Views":
        from cropscout.curation.images.views import (
            Views,  # loads the decoders, which `status` has no use for
        )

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
        found = {name: file_digest(path) for name, path in files.items() if path.exists()}
        return found | {self.decisions_file.name: digest(decided)}

    def split_settings(self) -> SplitSettings | None:
        path = self.split_settings_file
        return read_json(path, SplitSettings) if path.exists() else None

    def current_split(self) -> SplitSettings:
        self.require_classes()
        split = self.split_settings()
        if split is None:
            raise UserError(f"There is no split yet. Run: {hints.split_command(self)}")
        self.require_unedited_split()
        if changed := self.changed_since(split):
            raise UserError(
                f"The split is older than the changes to {' and '.join(changed)}. "
                f"Run: {hints.split_command(self)}"
            )
        return split

    def require_unedited_split(self) -> None:
        try:
            self.outputs.require_ours([self.name_of(self.split_file)])
        except NotOursError as error:
            raise UserError(
                f"{self.split_file} was edited by hand, and cropscout neither uses nor replaces "
                "such edits. Choose the test frames with --test, and what stays together with "
                "--group-by TABLE.csv; drop frames or set their class in decisions.csv. Then "
                f"rename or delete the file, and run: {hints.split_command(self)}"
            ) from error

    def changed_since(self, split: SplitSettings) -> list[str]:
        now = self.split_inputs(self.decisions(), split.group_by)
        return [name for name, then in split.built_from.items() if now.get(name) != then]

    def _written_by_format_1(self) -> dict[str, Written]:
        """That format kept no manifest, but a split knew the digest of its own table."""
        if not self.exists():
            return {}
        paths = [
            self.coco_file,
            self.log_file,
            self.outliers_file,
            self.split_file,
            self.split_picture,
        ]
        paths += [self.split_folder / f"{part}.json" for part in PARTS]
        written = self.outputs.as_they_are(map(self.name_of, paths))
        if split := self.split_settings():
            written[self.name_of(self.split_file)] = Written(split.built_from[self.split_file.name])
        return written

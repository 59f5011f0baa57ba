"""The one way that a command replaces or deletes a file: only its own, and all of them or none.

Each output folder has a manifest of what was written there. New files are staged beside it, and
one rename makes them `.ready`. From then on, any command can finish moving them into place.
"""

import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Literal

from msgspec import Struct

from cropscout.curation.common.errors import UserError
from cropscout.curation.common.files import (
    file_digest,
    lock,
    read_json,
    remove_unfinished,
    stamp,
    unfinished_folder,
    write_json,
)
from cropscout.curation.common.text import some

MANIFEST = ".cropscout-files.json"
_READY, _PLAN, _FILES = ".ready", "plan.json", "files"
_ABSENT = ""
# Results are never read as frames. Drafts are there to be imported, and frames for any use.
Role = Literal["result", "draft", "frame"]


class Written(Struct, array_like=True):
    digest: str
    stamp: str = ""
    role: Role = "result"


class Manifest(Struct):
    """`folders` hold nothing but results, which are not listed one by one."""

    files: dict[str, Written] = {}
    folders: list[str] = []


class _Plan(Struct):
    """`found` is the digest of what each name held, when that was known to be ours to replace."""

    manifest: Manifest
    found: dict[str, str]
    removed: list[str]
    indexes: list[str]


class NotOursError(UserError):
    """A file stands where an output would go, and it is someone's own or has been edited."""


@dataclass
class Update:
    """Write the new files in `folder`, under the names that they are to have.

    `removed` go too, unless they were edited. `indexes` describe the other files, so they are
    absent while those are moved.
    """

    folder: Path
    recorded: Mapping[str, Written]
    destination: Path
    removed: set[str] = field(default_factory=set)
    indexes: list[str] = field(default_factory=list)
    roles: dict[str, Role] = field(default_factory=dict)
    amended: set[str] = field(default_factory=set)

    def path(self, name: str, role: Role = "result") -> Path:
        self.roles[name] = role
        (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        return path

    def has(self, name: str, digest: str) -> bool:
        """Whether this content was written there before, so that it need not be again."""
        written = self.recorded.get(name)
        return bool(written and written.digest == digest) and (self.destination / name).exists()

    def amend(self, name: str) -> Path:
        """For a file whose content is read and carried over, so that an edit to it is not lost."""
        self.amended.add(name)
        return self.path(name)


@dataclass(frozen=True)
class Outputs:
    """`adopt` names the files that release 0.3.0, which kept no manifest, wrote in this folder."""

    folder: Path
    adopt: Callable[[], Mapping[str, Written]] = dict
    result_folders: tuple[str, ...] = ()

    def recorded(self) -> Mapping[str, Written]:
        path = self.folder / MANIFEST
        return read_json(path, Manifest).files if path.exists() else self.adopt()

    def as_they_are(self, names: Iterable[str]) -> dict[str, Written]:
        """For `adopt`: those that exist, with their present content."""
        return {name: Written(found) for name in names if (found := self._digest(name))}

    def require_ours(self, names: Iterable[str]) -> None:
        """Refuse before the long work, where the files are sure to be written."""
        self.finish()
        recorded = self.recorded()
        found = {name: self._digest(name, recorded.get(name)) for name in names}
        self._refuse_others(found, recorded)

    @contextmanager
    def update(self) -> Iterator[Update]:
        """Nothing changes unless the block succeeds, and no file of anyone else's is in the way."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with lock(self.folder / MANIFEST):
            self.finish()
            remove_unfinished(self.folder)
            with unfinished_folder(self.folder) as scratch:
                update = Update(scratch / _READY / _FILES, self.recorded(), self.folder)
                update.folder.mkdir(parents=True)
                yield update
                plan = self._plan(update)
                if plan.found or not (self.folder / MANIFEST).exists():
                    write_json(scratch / _READY / _PLAN, plan, indent=False)
                    (scratch / _READY).replace(self.folder / _READY)
            self.finish()

    def finish(self) -> None:
        """Move an update into place, which a kill may have left half moved."""
        if not (ready := self.folder / _READY).exists():
            return
        with lock(self.folder / MANIFEST):
            if (ready / _PLAN).exists():
                self._carry_out(read_json(ready / _PLAN, _Plan), ready / _FILES)
                (ready / _PLAN).unlink()
            shutil.rmtree(ready, ignore_errors=True)

    def _plan(self, update: Update) -> _Plan:
        files, found = dict(update.recorded), {}
        staged = {
            path.relative_to(update.folder).as_posix(): path
            for path in sorted(update.folder.rglob("*"))
            if path.is_file()
        }
        for name, path in staged.items():
            new = Written(file_digest(path), stamp(path), update.roles.get(name, "result"))
            old = update.recorded.get(name)
            now = self._digest(name, old)
            edited_but_current = old and now and old.digest == new.digest
            if now == new.digest:
                files[name] = old if old and old.digest == now else Written(now, role=new.role)
            elif name in update.amended or not edited_but_current:
                files[name], found[name] = new, now
        self._refuse_others(
            {name: now for name, now in found.items() if name not in update.amended},
            update.recorded,
        )
        removed = [
            name
            for name in sorted((update.removed & files.keys()) - staged.keys())
            if self._digest(name, files[name]) in (_ABSENT, files[name].digest)
        ]
        found |= {name: files.pop(name).digest for name in removed}
        return _Plan(Manifest(files, list(self.result_folders)), found, removed, update.indexes)

    def _carry_out(self, plan: _Plan, staged: Path) -> None:
        def untouched(name: str) -> bool:  # days may have passed since a kill
            return self._digest(name) in (_ABSENT, plan.found[name])

        waiting = [name for name in plan.found if (staged / name).exists()]
        for name in filter(untouched, [*{*plan.indexes}.intersection(waiting), *plan.removed]):
            (self.folder / name).unlink(missing_ok=True)
        for name in filter(untouched, sorted(waiting, key=plan.indexes.__contains__)):
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (staged / name).replace(self.folder / name)
        emptied = {parent for name in plan.removed for parent in PurePosixPath(name).parents[:-1]}
        for parent in sorted(emptied, reverse=True):
            with suppress(OSError):
                (self.folder / parent).rmdir()
        write_json(self.folder / MANIFEST, plan.manifest, indent=False)

    def _refuse_others(self, found: Mapping[str, str], recorded: Mapping[str, Written]) -> None:
        others = [
            f"{self.folder / name} ({'edited since' if name in recorded else 'not written by'} "
            f"cropscout{' wrote it' * (name in recorded)})"
            for name, now in found.items()
            if now and (name not in recorded or now != recorded[name].digest)
        ]
        if others:
            raise NotOursError(
                f"This would replace {some(others, 3)}, so nothing was changed. Rename, move or "
                f"delete {'it' if len(others) == 1 else 'them'}, and run the command again."
            )

    def _digest(self, name: str, written: Written | None = None) -> str:
        path = self.folder / name
        if written and written.stamp == stamp(path):
            return written.digest
        try:
            return file_digest(path)
        except FileNotFoundError:
            return _ABSENT
        except OSError:  # a folder, or something that cannot be read
            return "unknown"

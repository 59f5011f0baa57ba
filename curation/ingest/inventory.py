"""The files of one import: which were found, what they hold, and why any is left out."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeVar

import msgspec

from cropscout.curation.common.errors import BadFileError
from cropscout.curation.common.file_cache import FileCache
from cropscout.curation.common.files import digest, is_unicode, stamp
from cropscout.curation.common.listing import Listing
from cropscout.curation.common.parallel import Track, attempt_many
from cropscout.curation.ingest.sources import Sources
from cropscout.curation.labels.import_log import SKIPPED, Entry

T = TypeVar("T")
Job = tuple[str, tuple[object, ...]]  # its key in the cache, and its arguments


@dataclass
class Inventory:
    """`images` and `labels` hold what was found, under the paths that the log uses."""

    sources: Sources
    listings: dict[str, Listing]
    cache: FileCache
    track: Track
    log: list[Entry] = field(default_factory=list)
    images: set[str] = field(default_factory=set)
    labels: set[str] = field(default_factory=set)
    other_files: int = 0

    def __post_init__(self) -> None:
        for folder, listing in self.listings.items():
            for name, reason in listing.unreadable_folders.items():
                self.note(folder, name, "unreadable_folder", reason)
            is_image, is_label = self.sources.images_in(folder), self.sources.labels_in(folder)
            for name in listing.files:
                if not is_image(name) and not is_label(name):
                    self.other_files += 1
                    continue
                (self.images if is_image(name) else self.labels).add(self.path(folder, name))
                if not is_unicode(name):
                    self.note(folder, name, "bad_name", "the name is not UTF-8; rename the file")

    def path(self, folder: str, name: str) -> str:
        """Relative for the source folder's files, and in full for all others."""
        return name if folder == self.sources.source else f"{Path(folder).as_posix()}/{name}"

    def names(self, folder: str, wanted: Callable[[str], bool]) -> list[str]:
        return [name for name in self.listings[folder].files if wanted(name) and is_unicode(name)]

    def note(
        self, folder: str, name: str, problem: str, detail: str, action: str = SKIPPED
    ) -> None:
        self.log.append(Entry(self.path(folder, name), problem, detail, action))

    def read(
        self, folder: str, names: list[str], kind: type[T], read: Callable[[Path], T], title: str
    ) -> tuple[dict[str, T], dict[str, BadFileError]]:
        """Read the files that the cache does not know. Those that cannot be read are logged."""
        found, failed = self.read_quietly(folder, names, kind, read, title)
        for name, error in failed.items():
            self.note(folder, name, error.problem, str(error))
        return found, failed

    def read_quietly(
        self,
        folder: str,
        names: Iterable[str],
        kind: type[T],
        read: Callable[[Path], T],
        title: str,
    ) -> tuple[dict[str, T], dict[str, BadFileError]]:
        """`read` may be a partial, whose keywords the answer depends on."""
        prefix = f"{kind.__name__}:{digest(getattr(read, 'keywords', None))}:{folder}"
        paths = {name: f"{folder}/{name}" for name in names}
        jobs = {
            name: (f"{prefix}/{name}:{stamp(path, renames=True)}", (path,))
            for name, path in paths.items()
        }
        return self.work_out(jobs, kind, partial(_at_path, read), title)

    def work_out(
        self, jobs: Mapping[str, Job], kind: type[T], work: Callable[..., T], title: str
    ) -> tuple[dict[str, T], dict[str, BadFileError]]:
        """The answers and the failures, by name. Only what the cache does not know is done."""
        found = {name: self.cache.recall(key, kind) for name, (key, _) in jobs.items()}
        unknown = [name for name, value in found.items() if value is None]
        results = attempt_many(partial(_as_json, work), [jobs[name][1] for name in unknown])
        failed = {}
        for name, (_, result) in zip(
            unknown, self.track(results, title, len(unknown)), strict=True
        ):
            if isinstance(result, BadFileError):
                failed[name] = result
            else:
                found[name] = self.cache.keep_json(jobs[name][0], result, kind)
        return {name: value for name, value in found.items() if value is not None}, failed


def _at_path(read: Callable[[Path], T], path: str) -> T:
    return read(Path(path))


def _as_json(work: Callable[..., object], arguments: tuple[object, ...]) -> bytes:
    """As the cache stores it, which also passes between processes faster than a pickle."""
    return msgspec.json.encode(work(*arguments))

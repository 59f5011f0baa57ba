"""The files of one import: which were found, what they hold, and why any is left out."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from curation.audit import SKIPPED, Entry
from curation.errors import BadFileError
from curation.files import Listing, is_unicode, stamp
from curation.memo import Memo
from curation.parallel import SMALL_READS, Track, attempt_each
from curation.sources import Sources, is_image, is_label

T = TypeVar("T")


@dataclass
class Inventory:
    """`images` and `labels` hold what was found, under the paths that the log uses."""

    sources: Sources
    listings: dict[str, Listing]
    memo: Memo
    track: Track
    log: list[Entry] = field(default_factory=list)
    images: set[str] = field(default_factory=set)
    labels: set[str] = field(default_factory=set)
    other_files: int = 0

    def __post_init__(self) -> None:
        for folder, listing in self.listings.items():
            for name, reason in listing.unreadable_folders.items():
                self.note(folder, name, "unreadable_folder", reason)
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
        """Read the files that the memo does not know. Those that cannot be read are logged."""
        prefix = f"{kind.__name__}:{self.sources.encoding}:{folder}"
        keys = {name: f"{prefix}/{name}:{stamp(f'{folder}/{name}')}" for name in names}
        found = {name: self.memo.recall(key, kind) for name, key in keys.items()}
        unknown = [name for name, value in found.items() if value is None]
        results = attempt_each(lambda name: read(Path(folder, name)), unknown, lot=SMALL_READS)
        failed = {}
        for name, result in self.track(results, title, len(unknown)):
            if isinstance(result, BadFileError):
                self.note(folder, name, result.problem, str(result))
                failed[name] = result
            else:
                found[name] = self.memo.keep(keys[name], result)
        return {name: value for name, value in found.items() if value is not None}, failed

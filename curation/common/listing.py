"""Finds the files below a folder that are people's own."""

import os
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cropscout.curation.common.errors import UserError
from cropscout.curation.common.files import natural_order, read_json
from cropscout.curation.common.outputs import MANIFEST, Manifest, Role

OLD_JOURNALS = f"{'[0-9a-f]' * 20}-*.jsonl"  # of release 0.3.0
# What a NAS, Windows or a zip from a Mac adds: thumbnails, and files that were deleted.
_SYSTEM_FOLDERS = frozenset(
    {"@eadir", "#recycle", "#snapshot", "@recycle", "@recently-snapshot", "$recycle.bin"}
    | {"system volume information", "__macosx"}
)


@dataclass
class Listing:
    """Names are relative to the folder, with `/`, in natural order."""

    files: list[str] = field(default_factory=list)
    unreadable_folders: dict[str, str] = field(default_factory=dict)
    outputs: int = 0  # files and folders that cropscout wrote, and that were passed over


def list_folder(
    folder: Path, skip: Iterable[Path] = (), hide: Sequence[Role] = ("result",)
) -> Listing:
    """Every file but hidden ones, and outputs with a role to `hide`. A link is entered once."""
    if not folder.is_dir():
        raise UserError(f"{folder} {'is not a folder' if folder.exists() else 'does not exist'}.")
    listing, written = Listing(), set[str]()
    entered = {os.path.realpath(other) for other in skip} - {os.path.realpath(folder)}

    def note(error: OSError) -> None:
        name = Path(error.filename).relative_to(folder).as_posix()
        listing.unreadable_folders[name] = str(error.strerror)

    for parent, folders, files in os.walk(folder, onerror=note, followlinks=True):
        if (real := os.path.realpath(parent)) in entered:
            folders.clear()
            continue
        entered.add(real)
        prefix = "".join(f"{part}/" for part in Path(parent).relative_to(folder).parts)
        written |= {prefix + name for name in _outputs_in(Path(parent), files, folders, hide)}
        for names in (files, folders):
            shown = [
                name for name in names if name[0] != "." and name.lower() not in _SYSTEM_FOLDERS
            ]
            names[:] = sorted(name for name in shown if prefix + name not in written)
            listing.outputs += len(shown) - len(names)
        listing.files += [prefix + name for name in files]
    listing.files.sort(key=natural_order)
    return listing


def _outputs_in(
    folder: Path, files: Sequence[str], folders: Sequence[str], hide: Collection[Role]
) -> list[str]:
    named = []
    if MANIFEST in files:
        manifest = read_json(folder / MANIFEST, Manifest)
        named += [name for name, each in manifest.files.items() if each.role in hide]
        named += manifest.folders * ("result" in hide)
    # Predictions of release 0.3.0 had no manifest.
    if ".state" in folders and any((folder / ".state").glob(OLD_JOURNALS)):
        roles: dict[str, Role] = {
            "heat-maps": "result",
            "drafts": "draft",
            "drafts-second-view": "draft",
        }
        named += [name for name, role in roles.items() if role in hide]
    return named

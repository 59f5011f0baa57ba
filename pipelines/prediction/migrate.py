"""Takes over an `--out` of release 0.3.0, which knew findings by name and kept no manifest."""

import shutil
from pathlib import Path

import msgspec
from msgspec.structs import replace

from cropscout.curation.common.errors import BadFileError
from cropscout.curation.common.files import digest, file_digest, is_image, write_json
from cropscout.curation.common.listing import OLD_JOURNALS, list_folder
from cropscout.curation.common.outputs import MANIFEST, Outputs
from cropscout.curation.common.parallel import attempt_each
from cropscout.curation.images.load import identify
from cropscout.pipelines.prediction.journal import HEAT, read_findings
from cropscout.pipelines.prediction.out_folder import (
    DRAFTED,
    DRAFTS,
    FIRST_RESULTS,
    STATE,
    OutFolder,
    heat_map_name,
)

BACKUP = f"{STATE}/0.3.0"


def migrate(out: OutFolder) -> None:
    """Edits to its results cannot be told, so a copy of each is kept."""
    journals = list(out.state.glob(OLD_JOURNALS))
    if not journals or (out.folder / MANIFEST).exists():
        return
    old = list(read_findings(journals))
    last = {each.file_name: each for each in old}  # only it has the pictures of that name
    drafts = out.folder / DRAFTS
    drafted = [drafts / name for name in list_folder(drafts).files] if drafts.is_dir() else []
    ours = [*FIRST_RESULTS, *map(heat_map_name, last)]
    with Outputs(out.folder, lambda: out.outputs.as_they_are(ours)).update() as update:

        def keep(path: Path, copy: Path) -> str:
            if not path.exists():
                return ""
            name = copy.relative_to(out.folder).as_posix()
            shutil.copyfile(path, update.path(name))
            return file_digest(path)

        for name in FIRST_RESULTS:
            keep(out.folder / name, out.folder / BACKUP / name)
        lines = []
        for each in old:
            new = replace(each, key=digest([each.file_name, each.stamp]))
            if each is last[each.file_name]:
                heat_map = out.folder / heat_map_name(each.file_name)
                new.heat_digest = keep(heat_map, out.picture(new.key, HEAT))
                for index in range(len(each.regions)):
                    keep(out.picture(digest(each.file_name), index), out.picture(new.key, index))
            lines.append(msgspec.json.encode(new))
        update.path(f"{STATE}/findings-0.3.0.jsonl").write_bytes(b"\n".join(lines))
        found = attempt_each(identify, (path for path in drafted if is_image(path.name)))
        pictures = [each.fingerprint for _, each in found if not isinstance(each, BadFileError)]
        write_json(update.path(DRAFTED), pictures)

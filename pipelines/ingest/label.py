"""`curate label`."""

import os
import re
import shutil
import subprocess
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from cropscout.curation.common.errors import UserError
from cropscout.curation.common.files import is_image, natural_order, write_json
from cropscout.curation.labels.decisions import CHOICES
from cropscout.curation.labels.import_log import SKIPPED
from cropscout.curation.labels.pairing import stem
from cropscout.pipelines.ingest.import_labels import (
    Imported,
    import_again,
    import_labelme,
)
from cropscout.pipelines.options.base import takes
from cropscout.pipelines.options.curation import LabelOptions
from cropscout.pipelines.store import hints
from cropscout.pipelines.store.workspace import Workspace

FILTER_LENGTH = 32_000  # LabelMe's search box holds 32,767 characters


@dataclass(frozen=True)
class ToLabel:
    """`for_review` are undecided frames whose label file LabelMe would not find beside them."""

    workspace: Workspace
    opening: list[str]
    waiting: int
    for_review: int


@takes(LabelOptions)
def label(options: LabelOptions) -> Imported:
    """Open LabelMe on the frames that lack a label or a class, and import again when it closes.

    `source` is needed only where there is no workspace yet.
    """
    source, workspace, track = options.source, options.workspace, options.track
    opened = Workspace(workspace)
    imported = (
        import_labelme(source, workspace, track=track) if source else import_again(opened, track)
    )
    opened = imported.workspace
    if not opened.settings.reads_labelme:
        raise UserError("This workspace reads another format, so it would not see LabelMe's files.")
    if opened.settings.open_labels:
        raise UserError(hints.label_help(opened))
    names, for_review = _lacking(imported)
    folder = Path(opened.settings.source)
    pattern, count = file_filter(folder, names)
    program = _find_labelme() if names else ""
    options.report(ToLabel(opened, names[:count], len(names) - count, for_review))
    if not names:
        return imported

    config = opened.cache_folder / "labelme.yaml"
    labels = [category.name for category in opened.coco.categories]
    write_json(  # JSON is YAML
        config,
        {"flags": CHOICES["label"], "labels": labels or ["anomaly"], "file_search": pattern},
    )
    command = [program, str(folder), "--config", str(config), "--logger-level", "warning"]
    status = subprocess.run(command, check=False).returncode
    if status and not opened.source_has_changed():  # Qt can crash on closing, with all work saved
        raise UserError(
            f"LabelMe saved nothing and stopped with status {status}. It needs a desktop."
        )
    return import_again(opened, track)


def file_filter(folder: Path, names: list[str]) -> tuple[str, int]:
    """A pattern for LabelMe's file search, and how many of the names it has room for."""
    # LabelMe 6 searches full paths, and LabelMe 7 paths below the folder.
    start = f"^({re.escape(str(folder) + os.sep)})?"
    taken, length = [], len(start)
    for name in names:
        length += len(escaped := r"[/\\]".join(map(re.escape, name.split("/")))) + 1
        if length > FILTER_LENGTH:
            break
        taken.append(escaped)
    return f"{start}({'|'.join(taken)})$", len(taken)


def _lacking(imported: Imported) -> tuple[list[str], int]:
    decisions, log = imported.workspace.decisions(), imported.log
    # Saving would overwrite a file of the same stem, such as a label that could not be read.
    taken = {
        stem(entry.path) for entry in log if entry.action == SKIPPED and not is_image(entry.path)
    }
    names = [
        entry.path
        for entry in log
        if (entry.problem, entry.action) == ("missing_label", SKIPPED)
        and stem(entry.path) not in taken
    ]
    for_review = 0
    for frame in imported.workspace.coco.images:
        decision = decisions[frame.file_name]
        if decision.anomalous(frame) is None and decision.decision != "drop":
            beside = list(map(stem, frame.label_files)) == [stem(frame.file_name)]
            if beside and is_image(frame.file_name) and frame.anomalous is None:
                names.append(frame.file_name)
            else:
                for_review += 1
    wanted = (name for name in names if decisions[name].decision != "drop")
    return sorted(wanted, key=natural_order), for_review


def _find_labelme() -> str:
    folders = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    if found := shutil.which("labelme", path=folders):
        return found
    raise UserError(
        'LabelMe is not installed. Run: pip install labelme (or pip install ".[labelme]" in a '
        "checkout of cropscout)."
    )

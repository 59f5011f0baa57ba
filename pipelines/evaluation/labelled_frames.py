"""The frames that `evaluate` scores, read as an import would read them today.

The import runs in a copy of the workspace, so its rules and decisions hold and it stays as it is.
"""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from cropscout.curation.coco import Coco
from cropscout.curation.common.errors import UserError
from cropscout.curation.common.files import fold, write_json
from cropscout.curation.common.text import some
from cropscout.curation.labels.classes import NORMAL_NAMES
from cropscout.pipelines.dataset.examples import other_labels
from cropscout.pipelines.ingest.import_labels import Imported, import_into
from cropscout.pipelines.ingest.last_import import LastImport
from cropscout.pipelines.ingest.remembered_options import absolute
from cropscout.pipelines.options.curation import ImportOptions, LabelRuleOptions
from cropscout.pipelines.options.model import EvaluateOptions
from cropscout.pipelines.store.runs import Run
from cropscout.pipelines.store.settings import WorkspaceSettings
from cropscout.pipelines.store.workspace import Workspace

LABEL_OPTIONS = {"anomaly_labels", "normal_labels", "unlabelled", "second_view"}


class LabelledFrames(NamedTuple):
    """Those of the workspace's frames whose names start with `prefix`."""

    workspace: Workspace
    prefix: str
    facts: list[str]


@contextmanager
def labelled_frames(
    home: Workspace, run: Run, options: EvaluateOptions
) -> Iterator[LabelledFrames]:
    folder = Path(absolute(options.source or home.settings.source))
    own = absolute(home.settings.source) if home.exists() else ""
    inside = bool(own) and folder.is_relative_to(own) and not options.second_view
    prefix = "".join(f"{part}/" for part in (folder.relative_to(own).parts if inside else ()))
    if inside and not options.named & LABEL_OPTIONS and not home.source_has_changed():
        yield LabelledFrames(home, prefix, [])
        return

    with tempfile.TemporaryDirectory() as scratch:
        copy = Workspace(scratch)
        if inside:
            _copy_whole(home, copy)
            given = replace(WorkspaceSettings(**home.settings.origin()), source=own)
        else:
            given = WorkspaceSettings(source=str(folder))
            _copy_rules_and_decisions(home, run, given, copy)
        imported = import_into(copy, given, ImportOptions.of(**options.given(LabelRuleOptions)))
        facts = list(_about_labels(imported, home, run))
        if inside and home.source_has_changed():
            facts.append("Files have changed since the import, and were read as they are now.")
        yield LabelledFrames(imported.workspace, prefix, facts)


def _copy_whole(home: Workspace, copy: Workspace) -> None:
    paths = [home.settings_file, home.decisions_file, home.signatures_file]
    paths += [home.cache_folder / name for name in ("import.json", "screening.json")]
    copy.cache_folder.mkdir()
    for path in filter(Path.exists, paths):
        shutil.copyfile(path, copy.folder / home.name_of(path))
    with copy.outputs.update() as update:  # so that its own import may replace it
        shutil.copyfile(home.coco_file, update.amend(copy.coco_file.name))


def _copy_rules_and_decisions(
    home: Workspace, run: Run, given: WorkspaceSettings, copy: Workspace
) -> None:
    """The workspace's frames count as having left, so any that is in the folder returns."""
    last, coco = given, Coco()
    if home.exists():
        _copy_whole(home, copy)
        before = LastImport(Workspace(copy.folder))
        last, coco = before.settings or given, before.coco
    normal = {*map(fold, last.normal_labels)}
    trained = run.settings.anomaly_labels or run.settings.classes
    settings = replace(
        given,
        anomaly_labels=[*last.anomaly_labels, *(e for e in trained if fold(e) not in normal)],
        guessed_labels=last.guessed_labels,
        normal_labels=last.normal_labels,
        encoding=last.encoding,
        value_ranges=run.settings.value_ranges,
        second_value_ranges=run.settings.second_value_ranges,
    )
    gone = Coco(removed=coco.images + coco.removed, renamings=coco.renamings)
    with copy.outputs.update() as update:
        copy.stage_settings(update, settings)
        write_json(update.amend(copy.coco_file.name), gone, indent=False)


def _about_labels(imported: Imported, home: Workspace, run: Run) -> Iterator[str]:
    """A label that training never met may be this folder's word for the anomaly."""
    if not imported.workspace.coco.images:
        raise UserError(
            f"No image in {imported.workspace.settings.source} has a usable label. "
            "To score it, use curate predict."
        )
    known = [*run.settings.other_labels, *imported.workspace.settings.normal_labels]
    known += [*NORMAL_NAMES, *(other_labels(home) if home.exists() else [])]
    folded = {*map(fold, known)}
    new = [
        f'"{name}"'
        for name in imported.labels
        if fold(name) not in folded and not imported.rules.is_anomaly([name])
    ]
    if new and not imported.anomalous:
        raise UserError(
            f"No frame has an anomaly label of {run.folder.name}, and these labels are new to it: "
            f"{some(new)}. Say what each is, with --anomaly-label or --normal-label."
        )
    if new:
        yield f"Labels that are new to the run, and were not taken as anomalies: {some(new)}."

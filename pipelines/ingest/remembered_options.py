"""The folders and rules of an import: those given, else those remembered."""

import os
from pathlib import Path

from msgspec.structs import replace

from cropscout.curation.common.errors import UserError
from cropscout.curation.common.files import is_unicode
from cropscout.pipelines.options.base import StrPath
from cropscout.pipelines.options.curation import ImportOptions, LabelRuleOptions
from cropscout.pipelines.store.settings import WorkspaceSettings
from cropscout.pipelines.store.workspace import Workspace


def absolute(path: StrPath) -> str:
    return str(Path(path).expanduser().resolve())


def with_label_rules(settings: WorkspaceSettings, options: LabelRuleOptions) -> WorkspaceSettings:
    return replace(
        settings,
        second_view=absolute(options.second_view) if options.second_view else None,
        anomaly_labels=list(options.anomaly_labels),
        unlabelled=options.unlabelled,
    )


def with_last_rules(
    workspace: Workspace, given: WorkspaceSettings, options: ImportOptions
) -> WorkspaceSettings:
    """Fill in what was not given from the last import."""
    given = with_label_rules(given, options)
    if not workspace.exists() or options.forget_rules:
        return given
    last = workspace.settings

    def moved(folder: str) -> str:
        """A folder that has gone may have moved along with the source."""
        if Path(folder).exists() and not Path(folder).is_relative_to(last.source):
            return folder
        if Path(folder).drive != Path(last.source).drive:
            return folder
        there = absolute(Path(given.source, os.path.relpath(folder, last.source)))
        return there if Path(there).exists() else folder

    annotators = [] if given.coco_files else given.annotators or list(map(moved, last.annotators))
    same_second_view = given.second_view in (None, last.second_view)
    return replace(
        given,
        second_view=given.second_view or (moved(last.second_view) if last.second_view else None),
        annotators=annotators,
        anomaly_labels=given.anomaly_labels or last.anomaly_labels,
        unlabelled=given.unlabelled if "unlabelled" in options.named else last.unlabelled,
        encoding=given.encoding or last.encoding,
        min_side=last.min_side,
        max_aspect=last.max_aspect,
        value_ranges=last.value_ranges,
        second_value_ranges=last.second_value_ranges if same_second_view else {},
    )


def check_rules(workspace: Workspace, settings: WorkspaceSettings) -> None:
    for folder in settings.folders():
        if not is_unicode(folder):
            raise UserError(f"The name of {folder} is not UTF-8. Rename the folder.")
        if workspace.folder.resolve().is_relative_to(folder):
            raise UserError(
                f"The workspace {workspace.folder} would lie inside {folder}, which cropscout "
                "never writes to. Choose another place with --workspace."
            )
    if workspace.coco_file.exists() and not workspace.exists() and not workspace.log_file.exists():
        raise UserError(
            f"{workspace.folder} is not a workspace, and its coco.json would be overwritten. "
            "Choose another place with --workspace."
        )
    if settings.second_view == settings.source:
        raise UserError("--second-view must be another folder than the frames' own.")
    if settings.unlabelled not in ("skip", "normal"):
        raise UserError(f'--unlabelled "{settings.unlabelled}" is not known. Use skip or normal.')
    try:
        "a".encode(settings.encoding or "utf-8")
    except LookupError as error:
        raise UserError(
            f'--encoding "{settings.encoding}" is not known. Try gbk or cp1252.'
        ) from error

"""The folders and rules of an import: those given, else those remembered."""

import os
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from cropscout.curation.common.errors import UserError
from cropscout.curation.common.files import fold, is_unicode
from cropscout.pipelines.options.base import StrPath
from cropscout.pipelines.options.curation import (
    ClassListOptions,
    ImportLabelmeOptions,
    ImportOptions,
)
from cropscout.pipelines.store.settings import WorkspaceSettings
from cropscout.pipelines.store.workspace import Workspace


def absolute(path: StrPath) -> str:
    return str(Path(path).expanduser().resolve())


def with_last_rules(
    last: WorkspaceSettings | None, given: WorkspaceSettings, options: ImportOptions
) -> WorkspaceSettings:
    """Fill in what was not given from the last import. Labels add to those given before."""
    last = last if last and not options.forget_rules else WorkspaceSettings(source=given.source)

    def moved(folder: str) -> str:
        """A folder that has gone may have moved along with the source."""
        if Path(folder).exists() and not Path(folder).is_relative_to(last.source):
            return folder
        if Path(folder).drive != Path(last.source).drive:
            return folder
        there = absolute(Path(given.source, os.path.relpath(folder, last.source)))
        return there if Path(there).exists() else folder

    def merged(before: list[str], now: Sequence[str], opposite: Sequence[str]) -> list[str]:
        taken_back = {*map(fold, opposite)}
        return list(
            dict.fromkeys([*(each for each in before if fold(each) not in taken_back), *now])
        )

    annotators = given.annotators or list(map(moved, last.annotators)) * given.reads_labelme
    same = (given.yolo, bool(given.masks)) == (last.yolo, bool(last.masks))
    second_view = absolute(options.second_view) if options.second_view else None
    anomalies, normal = options.anomaly_labels, options.normal_labels
    return replace(
        given,
        second_view=second_view or (moved(last.second_view) if last.second_view else None),
        annotators=annotators,
        class_file=given.class_file
        or (moved(last.class_file) if same and last.class_file else None),
        class_values=merged(last.class_values * same, given.class_values, given.class_values),
        anomaly_labels=merged(last.anomaly_labels, anomalies, normal),
        guessed_labels=merged(last.guessed_labels, [], [*anomalies, *normal]),
        normal_labels=merged(last.normal_labels, normal, anomalies),
        unlabelled=options.unlabelled if "unlabelled" in options.named else last.unlabelled,
        encoding=given.encoding or last.encoding,
        min_side=last.min_side,
        max_aspect=last.max_aspect,
        value_ranges=last.value_ranges,
        second_value_ranges=last.second_value_ranges
        if second_view in (None, last.second_view)
        else {},
    )


def rules_as_typed(settings: WorkspaceSettings) -> list[str]:
    names = (
        "anomaly_labels",
        "normal_labels",
        "unlabelled",
        "second_view",
        "annotators",
        "encoding",
    )
    values = {name: getattr(settings, name) for name in names}
    values["anomaly_labels"] = settings.anomaly_labels + settings.guessed_labels
    lists = ClassListOptions(classes=settings.class_file, class_values=settings.class_values)
    rules = ImportLabelmeOptions(settings.source, **values).as_typed(names)
    return rules + lists.as_typed(["classes", "class_values"])


def check_rules(workspace: Workspace, settings: WorkspaceSettings) -> None:
    for folder in settings.folders():
        if not is_unicode(folder):
            raise UserError(f"The name of {folder} is not UTF-8. Rename the folder.")
        if workspace.folder.resolve().is_relative_to(folder):
            raise UserError(
                f"The workspace {workspace.folder} would lie inside {folder}, which cropscout "
                "never writes to. Choose another place with --workspace."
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

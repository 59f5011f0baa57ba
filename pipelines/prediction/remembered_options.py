"""The options that an `--out` keeps from one `predict` to the next."""

from pathlib import Path
from typing import Any

from cropscout.curation.common.files import spelt_out
from cropscout.pipelines.options.model import PredictOptions
from cropscout.pipelines.prediction.out_folder import OPTIONS, OutFolder
from cropscout.pipelines.store.runs import Run, find_run
from cropscout.pipelines.store.workspace import Workspace

REMEMBERED = ("run", "second_view", "threshold", "labelme", "rescale", "keep_corrupt", "precision")


def with_last_options(options: PredictOptions, out: OutFolder) -> PredictOptions:
    last = {} if options.forget_rules else out.stored(OPTIONS, dict[str, Any])
    if last.pop("folder", None) != folder_name(Path(options.folder).expanduser()):
        last.pop("second_view", None)  # which was another folder's
    if last.get("run") and not Path(last["run"]).exists():  # it may have moved with its workspace
        last["run"] = Path(last["run"]).name
    if options.watch:
        last.pop("keep_corrupt", None)
    scored_by = last.pop("run_created", None)
    if scored_by != _run_of(options.over(last)).settings.created:
        last.pop("threshold", None)  # which means nothing for another run's scores
    return options.over(last)


def remembered(options: PredictOptions) -> dict[str, Any]:
    """A run is remembered only if one was named: otherwise the newest is meant."""
    values = {name: getattr(options, name) for name in REMEMBERED}
    run = _run_of(options)
    if options.run:
        values["run"] = run.folder
    for name in ("run", "second_view"):
        values[name] = values[name] and folder_name(Path(values[name]).expanduser())
    values["run_created"] = run.settings.created
    return values | {"folder": folder_name(Path(options.folder).expanduser())}


def folder_name(folder: Path) -> str:
    return spelt_out(str(folder.resolve()))


def _run_of(options: PredictOptions) -> Run:
    return find_run(Workspace(options.workspace), options.run)

"""`curate predict`."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import msgspec
import safetensors.torch

from curation.coco import Frame, Picture
from curation.errors import BadFileError, UserError
from curation.files import list_folder
from curation.images import read_header
from curation.pairs import second_views
from curation.parallel import Track, untracked
from curation.sources import is_image
from curation.tables import write_table
from curation.views import Views
from model.detector import Detector
from model.mvvt import Architecture
from pipelines import defaults
from pipelines.embedding import Embedder, Job, open_trunk
from pipelines.runs import WEIGHTS, Run, find_run
from pipelines.workspace import StrPath, Workspace


class Prediction(NamedTuple):
    """A frame that could not be scored has a `problem`, and no score or verdict."""

    file_name: str
    score: float | None = None
    anomalous: bool | None = None
    problem: str = ""


@dataclass(frozen=True)
class Predicted:
    run: Run
    file: Path
    predictions: list[Prediction]


def predict(
    folder: StrPath,
    out: StrPath,
    workspace: StrPath = defaults.WORKSPACE,
    *,
    run: StrPath | None = None,
    second_view: StrPath | None = None,
    keep_corrupt: bool = False,
    device: str = "auto",
    track: Track = untracked,
) -> Predicted:
    """Score every image below a folder, and write predictions.csv in `out`."""
    found = find_run(Workspace(workspace), run)
    settings = found.settings
    if settings.second_view != (second_view is not None):
        raise UserError(
            f"{found.folder} was trained with a second view: name its folder with --second-view."
            if settings.second_view
            else f"{found.folder} was trained on one camera: leave --second-view out."
        )
    second = Path(second_view).expanduser() if second_view else None
    views = Views(
        Path(folder).expanduser(), second, settings.value_ranges, settings.second_value_ranges
    )
    listing = list_folder(views.folder, skip=[second] if second else [])
    names = list(filter(is_image, listing.files))
    if not names:
        raise UserError(f"{folder} holds no image.")
    partners = (
        second_views(names, filter(is_image, list_folder(second, [views.folder]).files))
        if second
        else {}
    )
    file = Path(out).expanduser() / "predictions.csv"
    file.parent.mkdir(parents=True, exist_ok=True)

    detector = load_detector(found, device)
    embedder = Embedder(detector.trunk, settings.scale, views, strict=not keep_corrupt)
    results = {
        name: Prediction(name, problem=why) for name, why in listing.unreadable_folders.items()
    }

    def jobs() -> Iterator[Job]:
        for name in track(names, "Scoring frames", len(names)):
            results[name] = Prediction(name)  # holds its place in the order
            try:
                yield embedder.whole(_frame(views, name, partners.get(name, [])))
            except BadFileError as error:
                results[name] = Prediction(name, problem=str(error))

    for frame, tokens in embedder.embed(jobs()):
        if isinstance(tokens, BadFileError):
            results[frame.file_name] = Prediction(frame.file_name, problem=str(tokens))
        else:
            score = detector.score(tokens)
            results[frame.file_name] = Prediction(
                frame.file_name, score, score >= settings.threshold
            )
    write_table(file, Prediction._fields, results.values())
    if all(each.problem for each in results.values()):
        raise UserError(f"No frame could be scored. {file} gives the reason for each.")
    return Predicted(found, file, list(results.values()))


def load_detector(run: Run, device: str) -> Detector:
    """The trunk's weights are in the run too, so nothing is downloaded."""
    trunk = open_trunk(run.settings.trunk, device, pretrained=False)
    detector = Detector(trunk, msgspec.convert(run.settings.architecture, Architecture))
    try:
        detector.load_state_dict(safetensors.torch.load_file(run.folder / WEIGHTS))
    except (OSError, RuntimeError, safetensors.SafetensorError) as error:
        raise UserError(f"{run.folder / WEIGHTS} cannot be loaded: {error}") from error
    return detector


def _frame(views: Views, name: str, partners: list[str]) -> Frame:
    header = read_header(views.folder / name)
    frame = Frame(name, *header.size_wh, header.fingerprint, id=0, anomalous=None)
    if views.second_folder:
        if len(partners) != 1:
            raise BadFileError("missing_second_view", f"{len(partners)} second views have its name")
        second = read_header(views.second_folder / partners[0])
        frame.second_view = Picture(partners[0], *second.size_wh, second.fingerprint)
    return frame

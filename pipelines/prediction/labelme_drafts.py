"""LabelMe drafts of new frames, for people to correct and confirm."""

import itertools
import shutil
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

import numpy as np

from cropscout.curation.common.files import is_label, write_json
from cropscout.curation.common.listing import list_folder
from cropscout.curation.common.outputs import Update
from cropscout.curation.images.views import Views
from cropscout.curation.labels.classes import CONFIRMED, MODEL_LABELLED
from cropscout.curation.labels.pairing import stem
from cropscout.model.threshold import logits_of
from cropscout.pipelines.prediction.journal import Finding
from cropscout.pipelines.prediction.out_folder import DRAFTED, DRAFTS, SECOND_DRAFTS, OutFolder
from cropscout.pipelines.prediction.sources import SourceFile
from cropscout.pipelines.store.runs import Run


def write_drafts(
    update: Update,
    out: OutFolder,
    views: Views,
    run: Run,
    findings: Iterable[Finding],
    files: Iterable[SourceFile],
) -> int:
    """Copy each picture that has no label file, with a draft beside it. Returns how many are new.

    A name starts with the score's distance from the threshold, so LabelMe lists the most uncertain
    first. A picture gets one draft only: someone may have corrected that, and moved it away.
    """
    drafted, present = out.stored(DRAFTED, list[str]), {each.file_name: each for each in files}
    frames = [(each, each.frame) for each in findings if each.frame]
    listed = list_folder(views.folder, hide=["result", "draft"]).files if frames else []
    labelled = set(map(stem, filter(is_label, listed)))
    done = {
        *drafted,
        *(frame.fingerprint for _, frame in frames if stem(frame.file_name) in labelled),
    }
    before = len(drafted)
    for finding, frame in frames:
        if frame.fingerprint in done:
            continue
        file = present[finding.file_name]
        score, threshold = logits_of([finding.score or 0, run.settings.threshold])
        name = _free_name(update, out, finding.file_name, round(100 * abs(score - threshold)))
        copies = {f"{DRAFTS}/{name}{Path(file.path).suffix}": views.folder / file.path}
        for partner in file.partners:
            copies[f"{SECOND_DRAFTS}/{name}{Path(partner).suffix}"] = Path(
                views.second_folder or "", partner
            )
        try:
            for copy, path in copies.items():
                shutil.copyfile(path, update.path(copy, "draft"))
        except FileNotFoundError:  # it was moved after it was scored
            continue
        shapes = [
            {
                "label": region.label,
                "points": np.reshape(region.outline, (-1, 2)).tolist(),
                "group_id": None,
                "description": f"model-labelled, score {region.score:.2f}",
                "shape_type": "polygon",
                "flags": {},
            }
            for region in finding.regions
        ]
        content = {
            "version": "5.0.0",
            "flags": {MODEL_LABELLED: True, CONFIRMED: False},
            "shapes": shapes,
            "imagePath": PurePosixPath(next(iter(copies))).name,
            "imageData": None,
            "imageHeight": frame.height,
            "imageWidth": frame.width,
        }
        write_json(update.path(f"{DRAFTS}/{name}.json", "draft"), content)
        drafted.append(frame.fingerprint)
        done.add(frame.fingerprint)
    write_json(update.amend(DRAFTED), drafted, indent=False)
    return len(drafted) - before


def _free_name(update: Update, out: OutFolder, file_name: str, margin: int) -> str:
    """Without its ending. Another flight's DJI_0001 may have the same margin."""
    path = PurePosixPath(file_name)
    names = (
        path.with_name(f"margin{margin:04}_{path.stem}" + f" ({number})" * (number > 1)).as_posix()
        for number in itertools.count(1)
    )

    def taken(name: str) -> bool:
        files = [f"{DRAFTS}/{name}{ending}" for ending in (".json", path.suffix)]
        return any(
            each in update.recorded or each in update.roles or (out.folder / each).exists()
            for each in files
        )

    return next(itertools.filterfalse(taken, names))

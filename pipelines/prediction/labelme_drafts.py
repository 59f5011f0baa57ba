"""LabelMe drafts of new frames, for people to correct and confirm."""

import shutil
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

import numpy as np

from cropscout.curation.common.files import is_label, list_folder, replacing, write_json
from cropscout.curation.images.views import Views
from cropscout.curation.labels.classes import CONFIRMED, MODEL_LABELLED
from cropscout.curation.labels.pairing import stem
from cropscout.curation.splits.path_hints import DRAFT_PREFIX
from cropscout.model.threshold import logits_of
from cropscout.pipelines.prediction.journal import DRAFTS, SECOND_DRAFTS, Finding, OutFolder
from cropscout.pipelines.prediction.score_frame import SourceFile
from cropscout.pipelines.store.runs import Run


def write_drafts(
    out: OutFolder, views: Views, run: Run, findings: Iterable[Finding], files: Iterable[SourceFile]
) -> int:
    """Copy each frame that has no label file, with a draft beside it. Returns how many are new.

    A name starts with the score's distance from the threshold, so LabelMe lists the most uncertain
    first. A draft that exists is never touched: someone may have corrected it.
    """
    folder, source = out.folder / DRAFTS, views.folder
    folder.mkdir(exist_ok=True)
    drafted = (PurePosixPath(name) for name in list_folder(folder).files if is_label(name))
    done = {stem(str(path.with_name(DRAFT_PREFIX.sub("", path.name)))) for path in drafted}
    done |= {stem(name) for name in list_folder(source, [folder]).files if is_label(name)}
    present, written = {each.file_name: each for each in files}, 0
    for finding in findings:
        name, frame = finding.file_name, finding.frame
        if not frame or stem(name) in done or name not in present:
            continue
        paths = [source / present[name].path]
        paths += [Path(views.second_folder or "", each) for each in present[name].partners]
        score, threshold = logits_of([finding.score or 0, run.settings.threshold])
        prefix = f"margin{round(100 * abs(score - threshold)):04}_"
        image = (folder / name).with_name(prefix + Path(name).name)
        for path, into in zip(paths, (folder, out.folder / SECOND_DRAFTS), strict=False):
            copy = (into / name).with_name(image.stem + path.suffix)
            with replacing(copy, durable=False) as temporary:
                shutil.copyfile(path, temporary)
        shapes = [
            {
                "label": run.settings.label,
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
            "imagePath": image.name,
            "imageData": None,
            "imageHeight": frame.height,
            "imageWidth": frame.width,
        }
        write_json(image.with_suffix(".json"), content)
        written += 1
    return written

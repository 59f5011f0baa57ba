"""A split as plain images with COCO or YOLO files, for other trainers."""

import itertools
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

import cv2
import msgspec
import numpy as np
import yaml
from msgspec import Raw
from msgspec.structs import astuple, replace
from pycocotools import mask as coco_mask

from cropscout.curation.coco import Annotation, Coco, Frame, Picture, Polygons
from cropscout.curation.common.errors import BadFileError, UserError
from cropscout.curation.common.files import (
    is_image,
    read_json,
    write_json,
)
from cropscout.curation.common.outputs import Outputs, Written
from cropscout.curation.common.parallel import Track, attempt_each
from cropscout.curation.images.load import identify, load_image, read_header
from cropscout.curation.images.orientations import UPRIGHT, Orientation
from cropscout.curation.images.views import Views
from cropscout.curation.labels.geometry import to_polygons, to_rle
from cropscout.curation.labels.yolo import yolo_lines
from cropscout.curation.splits.table import PARTS

SECOND_VIEW = "second-view"
_MARKER, _INDEXES = "EXPORTED.txt", [f"{part}.json" for part in PARTS]
_YOLO_INDEX = "data.yaml"
_NOTICE = "Written by cropscout. The next export replaces the files of this one.\n"


def export_folder(folder: Path, sources: Sequence[Path]) -> Outputs:
    for source in sources:
        if folder.resolve().is_relative_to(source.resolve()):
            raise UserError(f"{folder} is inside {source}, which is never written to.")
        if source.resolve().is_relative_to(folder.resolve()):
            raise UserError(f"{folder} holds your frames, in {source}. Export to a new folder.")
    outputs = Outputs(folder, lambda: _written_by_release_0_3(folder))
    outputs.finish()
    if _MARKER not in outputs.recorded() and any(folder.glob("[!.]*")):
        raise UserError(f"{folder} holds other files. Export to a new folder.")
    outputs.require_ours([*_INDEXES, _YOLO_INDEX])
    return outputs


def _written_by_release_0_3(folder: Path) -> dict[str, Written]:
    """Its COCO files name its images."""
    if not (folder / _MARKER).exists():
        return {}
    names = [_MARKER, *_INDEXES]
    for part in PARTS:
        index = folder / f"{part}.json"
        for frame in read_json(index, Coco).images if index.exists() else []:
            names.append(f"{part}/{frame.file_name}")
            if frame.second_view:
                names.append(f"{SECOND_VIEW}/{part}/{frame.second_view.file_name}")
    return Outputs(folder).as_they_are(names)


def export_parts(
    outputs: Outputs,
    parts: Mapping[str, Coco],
    copies: Mapping[str, Sequence[Orientation]],
    views: Views,
    track: Track,
    *,
    yolo: bool = False,
) -> int:
    """Write each part's frames, once for each orientation in `copies`. Returns their number."""
    image_ids, annotation_ids = itertools.count(1), itertools.count(1)
    with outputs.update() as update:
        draft, update.removed, update.indexes = (
            update.folder,
            set(update.recorded),
            [*_INDEXES, _YOLO_INDEX],
        )
        written_parts = {}
        update.path(_MARKER).write_text(_NOTICE, encoding="utf-8")
        for part, coco in parts.items():
            exported, shapes = Coco(categories=coco.categories), coco.annotations_by_frame()
            jobs = [
                (frame, copies.get(frame.file_name, [UPRIGHT]), "images/" * yolo + part)
                for frame in coco.images
            ]
            written = attempt_each(lambda job: _write_copies(draft, views, *job), jobs)
            for (frame, orientations, _), done in track(written, f"Exporting {part}", len(jobs)):
                if isinstance(done, BadFileError):
                    raise UserError(f"{frame.file_name} cannot be exported: {done}.")
                for copy, orientation in zip(done, orientations, strict=True):
                    copy.id = next(image_ids)
                    exported.images.append(copy)
                    exported.annotations += [
                        replace(
                            _oriented(each, orientation, frame, copy),
                            id=next(annotation_ids),
                            image_id=copy.id,
                            iscrowd=0,  # release 0.3.0 kept a mask's 1
                        )
                        for each in shapes[frame.id]
                    ]
            written_parts[part] = exported
        (_write_yolo if yolo else _write_coco)(draft, written_parts)
    return next(image_ids) - 1


def _write_coco(folder: Path, parts: Mapping[str, Coco]) -> None:
    for part, coco in parts.items():
        write_json(folder / f"{part}.json", coco, indent=False)


def _write_yolo(folder: Path, parts: Mapping[str, Coco]) -> None:
    """Ultralytics takes boxes or polygons, but no mix. It finds the folders beside data.yaml."""
    categories = next(iter(parts.values())).categories
    numbers = {each.id: number for number, each in enumerate(categories)}
    boxes = all(
        each.shape_type == "rectangle" for coco in parts.values() for each in coco.annotations
    )
    for part, coco in parts.items():
        shapes = coco.annotations_by_frame()
        (labels := folder / "labels" / part).mkdir(parents=True)
        for frame in coco.images:
            lines = yolo_lines(shapes[frame.id], numbers, frame.size_wh, boxes=boxes)
            (labels / frame.file_name).with_suffix(".txt").write_text("".join(lines), "ascii")
    index: dict[str, object] = {
        part: f"images/{part}" for part, coco in parts.items() if coco.images
    }
    index["names"] = {number: each.name for number, each in enumerate(categories)}
    (folder / _YOLO_INDEX).write_text(
        yaml.safe_dump(index, sort_keys=False, allow_unicode=True), "utf-8"
    )


def _write_copies(
    draft: Path, views: Views, frame: Frame, orientations: Sequence[Orientation], part: str
) -> list[Frame]:
    """The id in a name keeps apart the frames that two flights both call DJI_0018."""
    stems = [
        f"{frame.id}_{PurePosixPath(frame.file_name).stem}" + (f"_copy{number}" if number else "")
        for number in range(len(orientations))
    ]
    folders = draft / part, draft / SECOND_VIEW / part
    ranges = views.value_ranges, views.second_value_ranges
    pictures: list[list[Picture]] = []
    for (path, picture), into, values in zip(views.files(frame), folders, ranges, strict=False):
        into.mkdir(parents=True, exist_ok=True)
        header, pixels = read_header(path), None
        ending = ".jpg" if header.format == "JPEG" else ".png"
        plain = header.format in ("JPEG", "PNG") and is_image(path.name) and not header.high_depth
        pictures.append([])
        for stem, orientation in zip(stems, orientations, strict=True):
            file, size = into / (stem + ending), (picture.width, picture.height)
            if plain and orientation == header.orientation == UPRIGHT:
                shutil.copyfile(path, file)
            else:
                if pixels is None:
                    pixels = load_image(path, None, values, strict=False)[..., ::-1]
                # Each view covers the frame's ground, so both must turn at the same proportions.
                size = (size[0], round(size[0] * frame.height / frame.width))
                turned = orientation.of_pixels(cv2.resize(pixels, size), grow=True)
                file.write_bytes(cv2.imencode(ending, turned)[1].tobytes())
            pictures[-1].append(identify(file).picture(file.name))
    return [
        Frame(
            *astuple(first),
            id=0,
            anomalous=frame.anomalous,
            description=f"from {frame.file_name}",
            ignored=_moved(frame.ignored, orientation, frame),
            second_view=second[0] if second else None,
        )
        for orientation, first, *second in zip(orientations, *pictures, strict=True)
    ]


def _oriented(
    annotation: Annotation, orientation: Orientation, frame: Frame, copy: Frame
) -> Annotation:
    if orientation == UPRIGHT:
        return annotation
    polygons = _moved(annotation.polygons(), orientation, frame)
    code = to_rle(polygons, copy.size_wh)
    return replace(
        annotation,
        segmentation=Raw(msgspec.json.encode(polygons)),
        area=int(coco_mask.area(code)),
        bbox=coco_mask.toBbox(code).tolist(),
    )


def _moved(polygons: Polygons, orientation: Orientation, frame: Frame) -> Polygons:
    rings = (np.reshape(polygon, (-1, 2)) for polygon in polygons)
    return to_polygons([orientation.of_points(ring, frame.size_wh, grow=True) for ring in rings])

import numpy as np
import pytest
import yaml
from PIL import Image
from pycocotools.coco import COCO

import cropscout
from cropscout import UserError
from tests.helpers import (
    classes_of,
    contents,
    frames_of,
    painted,
    problems_of,
    save_flights,
    save_image,
    save_pair,
    shape,
)

WEED = {"anomaly_labels": ["weed"]}
NUMBERS = np.zeros((64, 96), np.uint8)
NUMBERS[5:40, 10:50], NUMBERS[15:25, 20:30], NUMBERS[50:60, 70:75], NUMBERS[0, 95] = 2, 1, 2, 1
COLOURS = np.array([(0, 0, 0), (0, 255, 0), (255, 0, 0)], np.uint8)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8", newline="")


def masks_of(imported, name):
    coco, found = imported.workspace.coco, {}
    labels = {each.id: each.name for each in coco.categories}
    for each in coco.annotations_by_frame()[frames_of(imported)[name].id]:
        found[labels[each.category_id]] = found.get(labels[each.category_id], False) | painted(
            each.polygons()
        )
    return found


@pytest.mark.parametrize(
    ("image", "label", "classes", "names"),
    [
        ("images/train/a.jpg", "labels/train/a.txt", "data.yaml", "names:\n  1: weed\n  0: no"),
        ("valid/images/a.jpg", "valid/labels/a.txt", "data.yaml", "nc: 2\nnames: ['no', weed]"),
        ("a.jpg", "a.txt", "classes.txt", "\ufeffno\r\nweed\r\n\r\n"),
        ("JPEGImages/a.jpg", "labels/a.txt", "obj.names", "no\nweed"),
    ],
)
def test_yolo_is_read_in_each_tools_layout(source, workspace, image, label, classes, names):
    save_image(source / image)
    write(source / label, "1 0.5 0.25 0.25 0.25\r\n\r\n0 0 0.5 0.5 0.5 0.5 1 0 1 0.93\r\n")
    write(source / classes, names)
    found = masks_of(imported := cropscout.import_yolo(source, workspace, **WEED), image)
    assert np.argwhere(found["weed"])[[0, -1]].tolist() == [[8, 36], [23, 59]]
    assert found["no"].sum() == found["no"][32:, :48].sum() == 32 * 48
    assert imported.anomalous == imported.label_files.used == imported.label_files.found == 1


def test_a_bad_yolo_file_is_logged_and_its_image_is_never_taken_as_normal(source, workspace):
    lines = {
        "good": "0 .5 .5 .2 .2",
        "empty": "",
        "pixels": "0 48 32 10 10",
        "class": "7 .5 .5 .2 .2",
    }
    for name, line in (lines | {"commas": "0 0,5 0,5 0,2 0,2", "nan": "0 nan .5 .2 .2"}).items():
        save_image(source / f"images/{name}.jpg")
        write(source / f"labels/{name}.txt", line)
    save_image(source / "images/bare.jpg")
    write(source / "labels/orphan.txt", "")
    with pytest.raises(UserError, match="--class 0=weed"):
        cropscout.import_yolo(source, workspace)
    imported = cropscout.import_yolo(source, workspace, class_values="0=weed", unlabelled="normal")
    assert classes_of(imported) == {
        f"images/{n}.jpg": n == "good" for n in ("bare", "empty", "good")
    }
    assert ("labels/orphan.txt", "missing_image") in problems_of(imported)
    assert sum("line 1" in each.detail for each in imported.log) == 4
    assert (imported.label_files.found, imported.label_files.skipped) == (7, 5)


def test_a_changed_or_doubtful_list_of_classes_is_noticed(source, workspace):
    save_image(source / "a.jpg"), write(source / "a.txt", "0 .5 .5 .2 .2\n1 .1 .1 .1 .1")
    write(source / "classes.txt", "weed\ncrop")
    first = cropscout.import_yolo(source, workspace, **WEED)
    write(source / "classes.txt", "crop\nweed\n")
    assert first.workspace.source_has_changed()
    assert (
        masks_of(first, "a.jpg")["weed"]
        == masks_of(cropscout.import_yolo(source, workspace), "a.jpg")["crop"]
    ).all()
    before = contents(workspace)
    for name, text, message in [
        ("data.yaml", "names: [weed, crop]", "list other classes"),
        ("data.yaml", "names: [", "data.yaml cannot be read"),
    ]:
        write(source / name, text)
        with pytest.raises(UserError, match=message):
            cropscout.import_yolo(source, workspace)
    assert contents(workspace) == before


def with_palette():
    image = Image.fromarray(NUMBERS)
    image.putpalette(COLOURS.ravel().tolist())
    return image


@pytest.mark.parametrize(
    ("mask", "names"),
    [
        (Image.fromarray(NUMBERS), ["1=crop", "2=weed"]),
        (Image.fromarray(NUMBERS.astype(np.uint16) * 300), ["300=crop", "600=weed"]),
        (Image.fromarray(NUMBERS).convert("RGB"), "background\ncrop\nweed"),
        (with_palette(), ["0,255,0=crop", "2=weed"]),
        (Image.fromarray(COLOURS[NUMBERS]), ["#00FF00=crop", "(255, 0, 0)=weed"]),
        (
            Image.fromarray(COLOURS[NUMBERS]),
            "# label:color\nweed:255,0,0::\nbackground:0,0,0::\ncrop:0,255,0::",
        ),
        (
            Image.fromarray(np.dstack([COLOURS[NUMBERS] | 1, NUMBERS * 127])),
            ["1,255,1=crop", "255,1,1=weed"],
        ),
    ],
)
def test_every_kind_of_mask_keeps_its_very_pixels(source, workspace, mask, names):
    save_image(source / "images/x/a.jpg")
    (source / "masks/x").mkdir(parents=True)
    mask.save(source / "masks/x/a.png")
    options = {"class_values": names} if isinstance(names, list) else {}
    if not options:
        write(source / "labelmap.txt", names)
    imported = cropscout.import_masks(
        source / "images", workspace, masks=source / "masks", **options, **WEED
    )
    found = masks_of(imported, "x/a.jpg")
    assert (found["crop"] + 2 * found["weed"] == NUMBERS).all() and len(found) == 2


def test_black_and_white_masks_among_their_images_need_no_option(source, curate):
    for name, mask in {"a": NUMBERS == 2, "b": NUMBERS > 9}.items():
        save_image(source / f"{name}.png"), save_image(source / f"{name}_mask.png", mask)
    save_image(source / "c.png"), save_image(source / "c_mask.jpg")
    words = curate("import-masks", source)
    assert "1 anomalous, 1 normal" in words and "3 found = 2 used + 1 skipped" in words
    assert "saved as JPEG" in words
    assert "no class has the value 255" in curate("import-masks", source, "--class", "1=weed")


def test_a_split_comes_back_from_yolo_and_from_coco(source, workspace, tmp_path, no_plot):
    save_flights(source)
    ring = [
        shape("weed", [(5, 5), (60, 9), (40, 50)], "polygon"),
        shape("_background_", [(30, 15), (40, 25)]),
    ]
    save_pair(source, "flight-0/frame_0", ring)
    save_pair(source, "flight-1/flagged", flags={"weed": True})
    first = cropscout.import_labelme(source, workspace, **WEED)
    with pytest.raises(UserError, match="no split yet"):
        cropscout.export_dataset(tmp_path / "out", workspace)
    parts = {row.file_name: row.split for row in cropscout.build_split(workspace).rows}
    before, out = contents(workspace), tmp_path / "out"

    assert cropscout.export_dataset(out, workspace).flagged_left_out == 0
    assert sum(len(COCO(out / f"{part}.json").imgs) for part in set(parts.values())) == len(parts)
    assert cropscout.export_dataset(out, workspace, format="yolo").flagged_left_out == 1
    assert contents(workspace) == before and not list(out.glob("[!.]*.json"))
    assert yaml.safe_load((out / "data.yaml").read_text())["val"] == "images/val"

    back = cropscout.import_yolo(out / "data.yaml", tmp_path / "back", **WEED)
    names = {each.fingerprint: name for name, each in frames_of(first).items()}
    assert len(frames_of(back)) == len(parts) - 1
    for name, frame in frames_of(back).items():
        original = names[frame.fingerprint]
        assert name.split("/")[1] == parts[original]
        np.testing.assert_equal(masks_of(back, name), masks_of(first, original))


def test_boxes_go_out_as_boxes(source, workspace, tmp_path, no_plot):
    cropscout.import_labelme(save_flights(source), workspace, **WEED)
    cropscout.build_split(workspace)
    cropscout.export_dataset(tmp_path / "out", workspace, format="yolo")
    line = next(tmp_path.glob("out/labels/train/*.txt")).read_text().splitlines()[0]
    assert list(map(float, line.split()[1:])) == pytest.approx(
        [20 / 96, 15 / 64, 20 / 96, 10 / 64], 1e-5
    )

"""No frame turns normal unless someone asked for just that."""

import json

import pytest

from cropscout import import_coco, import_labelme
from tests.helpers import classes_of, problems_of, save_flights, save_image, save_pair, shape


@pytest.fixture
def lone(source, workspace):
    for number in range(9):
        save_pair(source, f"a/{number}", [shape("weed")] * (number % 3 == 0))
    return import_labelme(source, workspace)


@pytest.mark.parametrize(("label", "given"), [("anomaly", []), ("thistle", ["thistle"])])
def test_a_guessed_label_stays_an_anomaly(lone, source, workspace, label, given):
    save_pair(source, "b/0", [shape(label)])
    again = import_labelme(source, workspace, anomaly_labels=given)
    assert classes_of(again) == classes_of(lone) | {"b/0.jpg": True}
    assert again.anomalous == 4 and "weed" in again.in_force


def test_a_label_is_taken_back_only_by_name(lone, source, workspace):
    again = import_labelme(source, workspace, normal_labels=["Weed"])
    assert (again.anomalous, again.changes.turned_normal) == (0, 3)
    assert import_labelme(source, workspace).anomalous == 0
    assert import_labelme(source, workspace, anomaly_labels=["weed"]).anomalous == 3


def test_a_new_anomaly_label_puts_a_normal_override_in_doubt(source, workspace):
    save_pair(save_flights(source), "flight-0/thistly", [shape("thistle")])
    import_labelme(source, workspace, anomaly_labels=["weed"])
    (workspace / "decisions.csv").write_text(
        "file_name,decision,label\nflight-0/thistly.jpg,,normal"
    )
    again = import_labelme(source, workspace, anomaly_labels=["thistle"])
    assert (again.anomalous, again.rechecks) == (9, 1)


def test_unlabelled_normal_covers_only_the_images_that_were_there(lone, source, workspace):
    save_image(source / "a/bare.jpg")
    assert classes_of(import_labelme(source, workspace, unlabelled="normal"))["a/bare.jpg"] is False
    (source / "a/bare.jpg").rename(source / "a/renamed.jpg")
    save_image(source / "next-week/0.jpg")
    (source / "a/0.json").unlink()
    classes = classes_of(import_labelme(source, workspace))
    assert classes["a/renamed.jpg"] is False and not {"next-week/0.jpg", "a/0.jpg"} & {*classes}


@pytest.mark.parametrize("label", ["wed", "weed patch", "Weeds", "weed_2"])
def test_one_flights_own_spelling_needs_a_decision(source, workspace, label):
    save_flights(source)
    for number in range(6):
        save_pair(source, f"late/{number}", [shape("crop"), shape(label)])
    assert import_labelme(source, workspace, anomaly_labels=["weed"]).undecided == 6
    assert import_labelme(source, workspace, normal_labels=[label]).normal == 22
    assert import_labelme(source, workspace, anomaly_labels=[label]).anomalous == 14


def save_coco(source, names, annotations):
    for name in names:
        save_image(source / name.replace("\\", "/").rpartition("/")[2], size=(400, 400))
    document = {
        "images": [{"id": id, "file_name": name} for id, name in enumerate(names)],
        "categories": [{"id": 0, "name": "weed"}],
        "annotations": [{"category_id": 0, "bbox": [50, 190, 300, 20]} | e for e in annotations],
    }
    (source / "set.json").write_text(json.dumps(document))
    return source / "set.json"


def test_tasks_that_nobody_reached_are_not_normal(source, workspace):
    file = save_coco(
        source, [f"{n}.jpg" for n in range(60)], [{"image_id": n} for n in (0, 3, 6, 9)]
    )
    imported = import_coco(file, workspace)
    assert (imported.anomalous, imported.normal) == (4, 6)
    assert ("set.json#image 11", "unfinished") in problems_of(imported)
    assert import_coco(file, workspace, unlabelled="normal").normal == 56


def test_a_few_clean_frames_at_the_end_are_normal(source, workspace):
    file = save_coco(
        source, [f"{n}.jpg" for n in range(16)], [{"image_id": n} for n in (0, 3, 6, 9)]
    )
    assert import_coco(file, workspace).normal == 12


def test_a_rotated_box_and_a_path_from_another_folder(source, workspace):
    turned = {"image_id": 1, "attributes": {"rotation": 90.0}}
    imported = import_coco(save_coco(source, ["11.jpg", "..\\label\\12.jpg"], [turned]), workspace)
    assert classes_of(imported) == {"11.jpg": False, "12.jpg": True}
    assert imported.workspace.coco.annotations[0].bbox == [190, 50, 20, 300]


@pytest.mark.parametrize("folder", ["a/@eaDir/0.jpg", "#recycle", "$RECYCLE.BIN", "__MACOSX/a"])
def test_thumbnails_and_deleted_files_are_no_frames(lone, source, workspace, folder):
    save_image(source / folder / "SYNOPHOTO_THUMB_M.jpg")
    assert import_labelme(source, workspace, unlabelled="normal").images.found == 9

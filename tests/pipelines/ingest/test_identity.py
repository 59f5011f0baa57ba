"""A frame is its picture, whatever happens to its name and its tags."""

import pytest
from PIL import Image

from cropscout import build_split, import_labelme, review_outliers
from tests.helpers import (
    field_picture,
    frames_of,
    move_pair,
    parts_of,
    retag,
    save_flights,
    save_image,
    save_label,
    shape,
)

pytestmark = pytest.mark.usefixtures("no_plot")
HEADER = "file_name,decision,label\n"


@pytest.fixture(autouse=True)
def first(source, workspace):
    return import_labelme(save_flights(source), workspace, anomaly_labels=["weed"])


def decided(imported):
    decisions = imported.workspace.decisions()
    return {name: words for name in frames_of(imported) if (words := decisions[name].words)}


def issues(workspace):
    return {each[:2] for each in review_outliers(workspace, app=False).open_issues}


def test_new_tags_change_no_id_part_or_decision(first, source, workspace):
    (workspace / "decisions.csv").write_text(HEADER + "flight-0/frame_1.jpg,keep,anomalous")
    before = parts_of(build_split(workspace))
    for path in source.rglob("*.jpg"):
        retag(path)
    save_flights(source / "later", flights=2)
    again = import_labelme(source, workspace)
    assert frames_of(again).items() >= frames_of(first).items()
    assert not again.changes.changed and not again.rechecks
    assert parts_of(build_split(workspace)).items() >= before.items()


def test_frames_that_are_saved_again_keep_their_parts(source, workspace):
    before = parts_of(build_split(workspace))
    for path in source.rglob("*.jpg"):
        Image.open(path).save(path, quality=97)
    save_flights(source / "later", flights=2)
    assert len(import_labelme(source, workspace).changes.new_picture) == 24
    assert parts_of(build_split(workspace)).items() >= before.items()


def test_a_decision_waits_for_its_picture_while_another_has_its_name(source, workspace, tmp_path):
    rows = "flight-0/frame_1.jpg,drop,\nflight-0/frame_2.jpg,,anomalous"
    (workspace / "decisions.csv").write_text(HEADER + rows)
    move_pair(source, "flight-0/frame_1", "away", tmp_path)
    move_pair(source, "flight-0/frame_2", "flight-0/frame_1")
    assert decided(import_labelme(source, workspace)) == {"flight-0/frame_1.jpg": "anomalous"}
    move_pair(tmp_path, "away", "flight-0/back", source)
    assert decided(import_labelme(source, workspace)) == {
        "flight-0/back.jpg": "drop",
        "flight-0/frame_1.jpg": "anomalous",
    }


@pytest.mark.parametrize("decided_before", ["", "flight-0/frame_4.jpg,keep\n"])
def test_a_spreadsheet_that_was_open_during_a_renumbering_means_the_old_names(
    source, workspace, decided_before
):
    path = workspace / "decisions.csv"
    path.write_text(open_copy := path.read_text() + decided_before)
    for number in range(5, -1, -1):
        move_pair(source, f"flight-0/frame_{number}", f"flight-0/frame_{number + 1}")
    import_labelme(source, workspace)
    path.write_text(open_copy + "flight-0/frame_1.jpg,drop\n")
    expected = {"flight-0/frame_2.jpg": "drop"}
    expected |= {"flight-0/frame_5.jpg": "keep"} if decided_before else {}
    assert decided(import_labelme(source, workspace)) == expected

    path.write_text(path.read_text() + "flight-0/frame_1.jpg,keep\n")
    assert decided(import_labelme(source, workspace)) == expected | {"flight-0/frame_1.jpg": "keep"}


def test_images_that_swap_names_without_their_labels_are_held_back(source, workspace):
    names = ["flight-1/frame_0.jpg", "flight-1/frame_1.jpg"]
    data = [(source / name).read_bytes() for name in names]
    for name, content in zip(names, data[::-1], strict=True):
        (source / name).write_bytes(content)
    import_labelme(source, workspace)
    assert issues(workspace) == {(name, "stale_label") for name in names}
    assert {parts_of(build_split(workspace))[name] for name in names} == {"excluded"}

    for name, content in zip(names, data, strict=True):
        (source / name).write_bytes(content)
    import_labelme(source, workspace)
    assert not issues(workspace)


def test_an_image_that_is_turned_under_its_shapes_is_held_back_until_drawn_again(source, workspace):
    path = save_image(source / "flight-1/frame_0.jpg", field_picture(0, (96, 64)))
    save_label(path.with_suffix(".json"), [shape("weed", [(5, 5), (20, 20)])])
    before = frames_of(import_labelme(source, workspace))["flight-1/frame_0.jpg"].id
    review_outliers(workspace, app=False)
    Image.open(path).rotate(180).save(path)
    assert frames_of(import_labelme(source, workspace))["flight-1/frame_0.jpg"].id == before
    assert ("flight-1/frame_0.jpg", "stale_label") in issues(workspace)
    save_label(path.with_suffix(".json"), [shape("weed", [(76, 44), (91, 59)])])
    import_labelme(source, workspace)
    assert ("flight-1/frame_0.jpg", "stale_label") not in issues(workspace)

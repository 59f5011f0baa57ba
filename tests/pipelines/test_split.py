import itertools
from collections import Counter

import cv2
import numpy as np
import pytest
from pycocotools.coco import COCO

from cropscout import UserError, build_split, import_labelme, status, train
from tests.helpers import (
    contents,
    noise,
    rows,
    save_flights,
    save_image,
    save_label,
    save_pair,
    shape,
)

HEADER = "file_name,decision,label,note\n"


@pytest.fixture(autouse=True)
def imported(source, workspace):
    save_flights(source)
    cut = source / "flight-0/frame_1.jpg"
    cut.write_bytes(cut.read_bytes()[:2000])
    save_pair(source, "flight-1/strip", size=(400, 64))
    save_label(source / "flight-2/frame_1.json", size=(960, 640))
    return import_labelme(source, workspace, anomaly_labels=["weed"])


def excluded(workspace):
    table = rows(workspace / "split/split.csv")
    return {
        row["file_name"]: row["reason"].split(":")[0] for row in table if row["split"] == "excluded"
    }


def test_only_unusable_frames_stay_out_until_someone_decides(workspace):
    assert build_split(workspace).open_issues == 3
    assert excluded(workspace) == {
        "flight-0/frame_1.jpg": "corrupt",
        "flight-2/frame_1.jpg": "size_mismatch",
    }

    decided = "flight-0/frame_1.jpg,keep\nflight-2/frame_1.jpg,keep\n"
    decided += "flight-1/strip.jpg,drop\ntypo.jpg,drop"
    (workspace / "decisions.csv").write_text(HEADER + decided)
    split = build_split(workspace)
    assert excluded(workspace) == {"flight-1/strip.jpg": "dropped"}
    assert (split.open_issues, split.unmatched) == (0, ["typo.jpg"])


def test_the_parts_are_coco_with_the_masters_ids_and_peoples_classes(workspace):
    (workspace / "decisions.csv").write_text(HEADER + "flight-3/frame_0.jpg,,normal")
    build_split(workspace, test=["flight-3"])
    master, test = COCO(workspace / "coco.json"), COCO(workspace / "split/test.json")
    assert test.cats == master.cats
    assert all(master.anns[id] == each for id, each in test.anns.items())
    assert [each["file_name"] for each in test.imgs.values() if each["anomalous"]] == [
        "flight-3/frame_3.jpg"
    ]
    assert sum(each.get("anomaly", False) for each in test.anns.values()) == 1


def test_nothing_trains_on_a_split_that_predates_a_decision(workspace):
    build_split(workspace, test=["flight-3"], seed=4)
    (workspace / "decisions.csv").write_text(HEADER + "flight-1/strip.jpg,,,only a note")
    assert status(workspace).next_command.startswith("curate train")
    (workspace / "decisions.csv").write_text(HEADER + "flight-1/strip.jpg,drop")
    assert status(workspace).split_outdated_by == ["decisions.csv"]
    with pytest.raises(UserError, match=r"decisions.csv. Run: .*--seed 4 --test flight-3"):
        train(workspace)


def test_nothing_trains_on_a_picture_that_changed_after_the_import(source, workspace):
    build_split(workspace)
    save_image(source / "flight-3/frame_2.jpg", size=(90, 60))
    assert status(workspace).next_command.startswith("curate import-labelme")
    with pytest.raises(UserError, match=r"frame_2\.jpg has changed"):
        train(workspace)


def split_bytes(workspace):
    return {path.name: path.read_bytes() for path in (workspace / "split").iterdir()}


def held_out(split):
    return [place for place in split.rows if place.split in ("val", "test")]


def test_the_same_seed_gives_the_same_bytes(source, workspace, tmp_path):
    build_split(workspace, seed=3)
    first = split_bytes(workspace)
    build_split(workspace, seed=3)
    import_labelme(source, tmp_path / "other", anomaly_labels=["weed"])
    build_split(tmp_path / "other", seed=3)
    assert first == split_bytes(workspace) == split_bytes(tmp_path / "other")


def test_rebalancing_and_augmentation_leave_val_and_test_alone(workspace):
    plain = held_out(build_split(workspace, balance="none", augment="none"))
    assert held_out(build_split(workspace, ratio=0.8, augment="all,free-rotate")) == plain
    assert {place.copies for place in plain} == {1}


def test_last_weeks_test_frames_stay_in_test(source, workspace):
    build_split(workspace, seed=5)
    [tested] = {
        place.group for place in build_split(workspace, seed=5).rows if place.split == "test"
    }
    (source / tested).rename(source / "renamed")
    save_flights(source / "new", flights=1)
    save_flights(source / "newer", flights=2)
    import_labelme(source, workspace)
    split = build_split(workspace)
    assert {p.split for p in split.rows if p.group == "renamed"} == {"test"}
    assert split.kept >= 22 and split.test_to_train == 0

    moved = build_split(workspace, test=["new"])
    assert moved.test_to_train >= 5


def test_a_changed_table_of_groups_outdates_the_split(workspace, tmp_path):
    table = tmp_path / "groups.csv"
    table.write_text("file_name,group\n" + "".join(f"flight-{n},{n}\n" for n in range(4)))
    assert build_split(workspace, group_by=table).method == "table"
    table.write_text("file_name,group\n" + "".join(f"flight-{n},{n % 3}\n" for n in range(4)))
    assert status(workspace).split_outdated_by == [str(table)]


def test_an_export_turns_pixels_shapes_and_both_views_alike(tmp_path):
    corners = [(60, 5), (94, 2), (80, 30)]
    for flight, number in itertools.product(range(3), range(5)):
        name, pixels = (
            f"f{flight}/{number}",
            cv2.resize(noise(5 * flight + number, (24, 16)) // 2, (96, 64)),
        )
        if number == 0:
            cv2.fillPoly(pixels, [np.array(corners)], (255, 255, 255))
        save_image(tmp_path / f"first/{name}.png", pixels)
        save_image(tmp_path / f"second/{name}.png", cv2.resize(pixels, (80, 80)))
        save_label(tmp_path / f"first/{name}.json", [shape("weed", corners, "polygon")][number:])
    opened, out = tmp_path / "two-views", tmp_path / "export"
    import_labelme(tmp_path / "first", opened, second_view=tmp_path / "second")
    build_split(opened, augment="all,free-rotate", export=out, seed=1)
    assert build_split(opened, augment="all,free-rotate", export=out).exported == (out, 18)

    coco = COCO(out / "train.json")
    assert Counter(each["anomalous"] for each in coco.imgs.values()) == {True: 4, False: 4}
    assert len({tuple(each["bbox"]) for each in coco.anns.values()}) == 4
    assert len(list((out / "train").iterdir())) == 8
    for annotation in coco.anns.values():
        drawn, image = coco.annToMask(annotation) > 0, coco.imgs[annotation["image_id"]]
        assert drawn.sum() == annotation["area"] == pytest.approx(455, rel=0.03)
        for view in ("train", "second-view/train"):
            pixels = cv2.imread(str(out / view / image["file_name"]), 0)
            white = cv2.resize(pixels, drawn.shape[::-1]) > 165
            assert (white & drawn).sum() / (white | drawn).sum() > 0.8
    for image in COCO(out / "test.json").imgs.values():
        original = tmp_path / "first" / image["description"].removeprefix("from ")
        assert (out / "test" / image["file_name"]).read_bytes() == original.read_bytes()


def test_an_export_never_replaces_other_files(source, workspace):
    for folder, message in ((source / "out", "never written to"), (workspace, "other files")):
        with pytest.raises(UserError, match=message):
            build_split(workspace, export=folder)


def test_an_export_spares_the_files_that_people_put_in_it(source, workspace, tmp_path, no_plot):
    build_split(workspace, export=(out := tmp_path / "out"))
    (edited := next((out / "test").iterdir())).write_text("drawn on")
    (out / "train/mine.jpg").write_text("mine")
    build_split(workspace, export=out, test=["flight-1"], balance="none")
    assert (edited.read_text(), (out / "train/mine.jpg").read_text()) == ("drawn on", "mine")

    before = contents(moved := source.rename(out / "train/survey"))
    import_labelme(moved, workspace)
    with pytest.raises(UserError, match="holds your frames"):
        build_split(workspace, export=out)
    assert contents(moved) == before


def test_an_edit_to_the_table_is_neither_used_nor_lost(workspace, no_plot):
    build_split(workspace)
    table = workspace / "split/split.csv"
    table.write_text(edited := table.read_text().replace(",train,", ",test,", 1))
    for command in (train, build_split):
        with pytest.raises(UserError, match="edited by hand"):
            command(workspace)
    assert table.read_text() == edited
    table.unlink()
    assert build_split(workspace).kept > 20


def test_a_later_split_changes_only_the_options_that_it_names(workspace, no_plot):
    def tested(split):
        return {row.group for row in split.rows if row.split == "test"}

    build_split(workspace, test=["flight-1"], balance="none")
    build_split(workspace, augment="none")
    split = build_split(workspace)
    assert " ".join(split.in_force) == "--test flight-1 --balance none --augment none"
    for options in ({}, {"seed": 3}, {"group_by": "folder"}, {"forget_rules": True}):
        assert tested(split := build_split(workspace, **options)) == {"flight-1"}
    assert split.in_force == []


def test_a_decision_during_the_split_outdates_it(workspace, monkeypatch):
    def decide(*_):
        (workspace / "decisions.csv").write_text(HEADER + "flight-1/frame_0.jpg,drop")

    monkeypatch.setattr("cropscout.pipelines.split.draw_split", decide)
    build_split(workspace)
    assert status(workspace).split_outdated_by == ["decisions.csv"]

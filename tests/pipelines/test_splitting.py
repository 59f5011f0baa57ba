import pytest
from pycocotools.coco import COCO

from pipelines import UserError, build_split, import_labelme, status, train
from tests.helpers import rows, save_flights, save_image, save_label, save_pair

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
    assert build_split(workspace).open_flags == 3
    assert excluded(workspace) == {
        "flight-0/frame_1.jpg": "corrupt",
        "flight-2/frame_1.jpg": "size_mismatch",
    }

    decided = "flight-0/frame_1.jpg,keep\nflight-2/frame_1.jpg,keep\n"
    decided += "flight-1/strip.jpg,drop\ntypo.jpg,drop"
    (workspace / "decisions.csv").write_text(HEADER + decided)
    split = build_split(workspace)
    assert excluded(workspace) == {"flight-1/strip.jpg": "dropped"}
    assert (split.open_flags, split.unmatched) == (0, ["typo.jpg"])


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
    with pytest.raises(UserError, match=r"decisions.csv. Run: .*--test flight-3 --seed 4"):
        train(workspace)


def test_nothing_trains_on_a_picture_that_changed_after_the_import(source, workspace):
    build_split(workspace)
    save_image(source / "flight-3/frame_2.jpg", size=(90, 60))
    assert status(workspace).next_command.startswith("curate import-labelme")
    with pytest.raises(UserError, match=r"frame_2\.jpg has changed"):
        train(workspace)

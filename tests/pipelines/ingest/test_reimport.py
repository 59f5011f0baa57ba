import shutil

import pytest

from cropscout import UserError, build_split, import_labelme, review_outliers
from cropscout.curation.ingest import candidates
from tests.helpers import (
    classes_of,
    frames_of,
    rows,
    save_flights,
    save_image,
    save_label,
    save_pair,
    shape,
)


@pytest.fixture
def first(source, workspace):
    return import_labelme(save_flights(source), workspace, anomaly_labels=["weed"])


def decide(workspace, *lines):
    (workspace / "decisions.csv").write_text("\n".join(["file_name,decision,label,note", *lines]))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_importing_again_reads_only_what_changed_and_remembers_the_rules(
    first, source, workspace, monkeypatch
):
    read = []
    for name in ("identify", "read_label_file"):
        real = getattr(candidates, name)
        monkeypatch.setattr(
            candidates, name, lambda path, real=real, **k: read.append(path.name) or real(path, **k)
        )
    before = contents(workspace)
    import_labelme(source, workspace)
    assert read == [] and contents(workspace) == before

    save_pair(source, "flight-0/new", [shape("weed")])
    save_label(source / "flight-1/frame_1.json", [shape("weed")])
    (source / "flight-2/frame_2.jpg").unlink()
    again = import_labelme(source, workspace)
    assert sorted(read) == ["frame_1.json", "new.jpg", "new.json"]
    assert again.changes.added == ["flight-0/new.jpg"]
    assert again.changes.changed == {"flight-1/frame_1.jpg"}
    assert again.changes.removed == ["flight-2/frame_2.jpg"]
    assert classes_of(again)["flight-0/new.jpg"] is True
    assert frames_of(again)["flight-0/new.jpg"].id == 25


def test_ids_and_decisions_follow_renames_and_a_move_without_the_cache(
    first, source, workspace, tmp_path
):
    decide(workspace, "flight-0/frame_1.jpg,drop,,blurred")
    shutil.rmtree(workspace / "cache")
    moved = source.rename(tmp_path / "moved")
    (moved / "flight-0").rename(moved / "north")
    again = import_labelme(moved, workspace)
    assert len(again.changes.renamed) == 6 and not again.changes.added and not again.changes.changed
    assert frames_of(again)["north/frame_1.jpg"].id == frames_of(first)["flight-0/frame_1.jpg"].id
    before, after = ({a.id: a for a in each.workspace.coco.annotations} for each in (first, again))
    assert before == after
    [row] = rows(workspace / "decisions.csv")
    assert (row["file_name"], row["decision"], row["note"]) == (
        "north/frame_1.jpg",
        "drop",
        "blurred",
    )


def test_a_flight_that_leaves_and_returns_has_its_old_ids(first, source, workspace, tmp_path):
    away = (source / "flight-3").rename(tmp_path / "away")
    save_pair(source, "flight-0/new")
    import_labelme(source, workspace)
    away.rename(source / "flight-3")
    frames = frames_of(import_labelme(source, workspace))
    assert frames.pop("flight-0/new.jpg").id == 25
    assert frames == frames_of(first)


def test_an_empty_or_unrelated_folder_changes_nothing(first, source, workspace, tmp_path):
    before = contents(workspace)
    shutil.rmtree(source)
    with pytest.raises(UserError, match="does not exist"):
        import_labelme(source, workspace)
    source.mkdir()
    with pytest.raises(UserError, match="holds no image"):
        import_labelme(source, workspace)
    save_pair(tmp_path / "other", "flight-0/frame_0", [shape("weed", [(1, 2), (9, 9)])])
    with pytest.raises(UserError, match="None of the 24 frames"):
        import_labelme(tmp_path / "other", workspace)
    with pytest.raises(UserError, match="matches no label"):
        import_labelme(save_flights(source), workspace, anomaly_labels=["pest"])
    assert contents(workspace) == before


def test_an_explanation_of_a_missing_pair_survives(first, source, workspace):
    save_image(source / "flight-0/take-off.jpg")
    decide(workspace, "flight-0/take-off.jpg,,,still on the ground")
    for _ in range(2):
        import_labelme(source, workspace)
        assert rows(workspace / "import-log.csv")[0]["action"].endswith("still on the ground")


def test_an_override_whose_label_file_changes_goes_back_to_review(first, source, workspace):
    name = "flight-0/frame_1.jpg"
    decide(workspace, f"{name},,normal,")
    save_label(source / "flight-0/frame_1.json", [shape("crop")], version="saved again")
    assert import_labelme(source, workspace).rechecks == 0

    save_label(source / "flight-0/frame_1.json", [shape("weed")])
    assert import_labelme(source, workspace).rechecks == 1
    assert [issue[:2] for issue in review_outliers(workspace, app=False).open_issues] == [
        (name, "recheck")
    ]
    assert rows(workspace / "decisions.csv")[0]["label"] == "normal"
    assert [p.file_name for p in build_split(workspace).rows if p.split == "excluded"] == [name]

    decide(workspace, f"{name},,normal,")
    assert next(p for p in build_split(workspace).rows if p.file_name == name).anomalous is False


def test_frames_whose_names_differ_only_in_case_have_their_own_decisions(source, workspace):
    for name in ("a", "A", "b"):
        save_pair(source, name, [shape("weed")])
    if len(list(source.iterdir())) < 6:
        pytest.skip("this disk ignores case")
    opened = import_labelme(source, workspace, anomaly_labels=["weed"]).workspace
    opened.decisions_file.write_text("file_name,decision\na.jpg,drop\nA.jpg,keep\nB.JPG,drop\n")
    for ending in ("jpg", "json"):
        (source / f"A.{ending}").rename(source / f"c.{ending}")
    decisions = import_labelme(source, workspace).workspace.decisions()
    assert [decisions[f"{name}.jpg"].decision for name in "abc"] == ["drop", "drop", "keep"]

"""What release 0.3.0 stored. The archive was written by that release: never make it again."""

import json
import zipfile
from pathlib import Path

import pytest

import cropscout
from cropscout import UserError
from tests.helpers import contents, retag, rows

STORED = Path(__file__).parents[2] / "stored" / "0.3.0.zip"


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    zipfile.ZipFile(STORED).extractall(tmp_path)
    monkeypatch.chdir(tmp_path)


def ids():
    coco = json.loads(Path("workspace/coco.json").read_bytes())
    frames = coco["images"] + coco["removed"]
    return (
        {each.get("embedded_in", each["file_name"]): each["id"] for each in frames},
        {each["id"]: (each["image_id"], each["category_id"]) for each in coco["annotations"]},
    )


def test_a_run_gives_the_scores_and_figures_that_it_gave():
    status = cropscout.status()
    assert status.decisions == 3 and [run.current for run in status.runs] == [True]
    predicted = cropscout.predict("source", "out", precision="float32").predictions
    stored = {row["file_name"]: float(row["score"]) for row in rows(Path("scores.csv"))}
    assert {each.file_name: each.score for each in predicted} == pytest.approx(stored, abs=2e-5)

    table = rows(Path("workspace/runs/run-1/frames.csv"))
    tested = {row["file_name"]: float(row["score"]) for row in table if row["split"] == "test"}
    assert cropscout.evaluate().scores == pytest.approx(tested, abs=0.01)


def test_a_workspace_keeps_its_ids_parts_decisions_and_runs(workspace):
    def state():
        decided = [
            (row["file_name"], row["decision"], row["label"], row["note"], row["Seen by"])
            for row in rows(workspace / "decisions.csv")
        ]
        return ids(), decided, rows(workspace / "split/split.csv")

    before, runs = state(), contents(workspace / "runs")
    assert len(cropscout.train(preset="paper", steps=1).scores) > 4
    cropscout.import_labelme("source")
    cropscout.build_split(test=["flight-2"], balance="none", augment="hflip")
    assert state() == before
    assert contents(workspace / "runs").items() > runs.items()


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("settings.json", json.dumps({"format_version": 99}), "Upgrade cropscout"),
        ("settings.json", json.dumps({"format_version": 2}), "Train again"),
        ("settings.json", json.dumps({"format_version": 3}), "is damaged"),
        ("model.safetensors", "cos\nsystem\n.", "cannot be loaded as safetensors"),
    ],
)
def test_a_newer_unreleased_or_damaged_run_is_refused(file, content, message):
    Path("workspace/runs/run-1", file).write_text(content)
    with pytest.raises(UserError, match=message):
        cropscout.predict("source", "out")


def test_a_run_of_an_unreleased_format_does_not_hide_the_others():
    Path("workspace/runs/old").mkdir()
    Path("workspace/runs/old/settings.json").write_text(json.dumps({"format_version": 1}))
    status = cropscout.status()
    assert ([run.name for run in status.runs], status.obsolete_runs) == (["run-1"], ["old"])


def test_an_export_is_replaced_but_for_peoples_own_files():
    Path("export/train/mine.jpg").write_text("mine")
    cropscout.import_labelme("source")
    exported = cropscout.build_split(test=["flight-1"], export="export").exported[1]
    assert len(list(Path("export").glob("*/*"))) == exported + 1
    assert Path("export/train/mine.jpg").read_text() == "mine"


def test_predictions_keep_their_archived_findings_spots_and_drafts():
    def state():
        spots = json.loads(Path("predictions/anomalies.geojson").read_bytes())["features"]
        return (
            {
                row["file_name"]: row["anomalous"]
                for row in rows(Path("predictions/predictions.csv"))
            },
            sorted(name for each in spots for name in each["properties"]["frames"]),
            sorted(Path("predictions/heat-maps").iterdir()),
            contents(Path("predictions/drafts")),
        )

    before = state()
    assert before[0]["DJI_0001.jpg"] == "true" and not Path("new-flight/DJI_0001.jpg").exists()
    for _ in range(2):
        assert cropscout.predict("new-flight", "predictions", labelme=True).drafts == 0
        assert state() == before


def test_frames_that_were_retagged_and_renamed_before_the_upgrade_keep_ids_and_parts():
    def by_id():
        parts = {row["file_name"]: row["split"] for row in rows(Path("workspace/split/split.csv"))}
        return {id: parts.get(name) for name, id in ids()[0].items()}

    before = by_id()
    for path in Path("source/flight-2").glob("*.jpg"):
        retag(path)
    Path("source/flight-1").rename("source/north")
    cropscout.import_labelme("source")
    cropscout.build_split()
    assert by_id() == before

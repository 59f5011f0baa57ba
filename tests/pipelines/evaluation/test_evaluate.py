import shutil

import pytest
from PIL import Image

import cropscout
from cropscout import UserError
from cropscout.model.backbone.embedding import Backbone
from cropscout.pipelines.demo import survey
from tests.helpers import (
    contents,
    rows,
    save_flights,
    save_image,
    save_label,
    save_pair,
    shape,
)


def test_evaluating_the_workspace_repeats_the_test_figures(shown, field):
    evaluated = cropscout.evaluate(field)
    assert evaluated.metrics == shown.trained.test
    assert evaluated.scores.items() <= shown.trained.scores.items()
    page = (evaluated.folder / "report.html").read_text("utf-8")
    assert all(words in page for words in ("Always “anomalous”", "ROC", "weed", "Worst misses"))


def test_frames_that_the_run_saw_are_noticed_under_any_name_and_size(shown, field, source):
    original = shown.trained.workspace.folder.with_name("survey")
    seen = [
        each["file_name"] for each in rows(field / "split/split.csv") if each["split"] == "train"
    ]
    for name, folder in zip(seen, ("copied", "shrunk"), strict=False):
        save_label(source / folder / "x.json", size=None)
        shutil.copy(original / name, source / folder / "x.jpg")
    Image.open(original / seen[1]).resize((400, 400)).save(source / "shrunk/x.jpg")
    for number, name in enumerate(["copied/beside", "new <i>/a", "new <i>/b"]):
        save_image(source / f"{name}.jpg", survey.paint_frame(9, 3 * number, (448, 448))[0])
        save_label(source / f"{name}.json", [shape("crop")], size=None)

    evaluated = cropscout.evaluate(field, source=source)
    assert list(evaluated.scores) == ["new <i>/a.jpg", "new <i>/b.jpg"]
    assert evaluated.left_out == {
        "copied/x.jpg": "the run trained on it",
        "shrunk/x.jpg": "the run trained on the same picture",
        "copied/beside.jpg": "the run trained on other frames of its flight",
    }
    assert "<i>" not in (evaluated.folder / "report.html").read_text("utf-8")


def test_folds_score_each_frame_once_from_one_pass_of_the_backbone(field, monkeypatch):
    five = cropscout.evaluate(field, folds=5, steps=5)
    table = [row for row in rows(five.folder / "frames.csv") if row["fold"]]
    assert len(table) == 57 and len({(row["group"], row["fold"]) for row in table}) == 5
    assert five.metrics.auroc > 0.9 and "weaker" not in str(five.facts)

    monkeypatch.setattr(Backbone, "embed", None)
    assert "weaker" in str(cropscout.evaluate(field, folds=6, steps=1).facts)
    with pytest.raises(UserError, match="10 are possible"):
        cropscout.evaluate(field, folds=20)


@pytest.fixture
def home(tiny_run, source, workspace):
    """The tiny run's frames with one more flight, in a workspace of their own."""
    shutil.copytree(tiny_run.parents[2] / "source", source)
    save_flights(source / "new", flights=1)
    return cropscout.import_labelme(source, workspace, anomaly_labels=["weed"]).workspace.folder


def classes(evaluated):
    table = rows(evaluated.folder / "frames.csv")
    return {row["file_name"][-11:]: row["anomalous"] for row in table if row["score"]}


@pytest.mark.parametrize("copied", [False, True])
def test_a_flight_is_evaluated_with_its_decisions(tiny_run, home, source, tmp_path, copied):
    decided = "new/flight-0/frame_0.jpg,drop,\nnew/flight-0/frame_1.jpg,,anomalous"
    (home / "decisions.csv").write_text("file_name,decision,label\n" + decided)
    folder = shutil.copytree(source / "new", tmp_path / "copy") if copied else source / "new"
    before = contents(home)
    found = classes(cropscout.evaluate(home, source=folder, run=tiny_run))
    assert "frame_0.jpg" not in found and found["frame_1.jpg"] == "true" and len(found) == 5
    assert contents(home).items() >= before.items()


def test_corrected_labels_are_used_without_an_import(tiny_run, home, source):
    save_label(source / "new/flight-0/frame_2.json", [shape("weed")])
    evaluated = cropscout.evaluate(home, run=tiny_run)
    table = {row["file_name"]: row["anomalous"] for row in rows(evaluated.folder / "frames.csv")}
    assert table["new/flight-0/frame_2.jpg"] == "true" and "as they are now" in str(evaluated.facts)


@pytest.mark.parametrize("label", ["weeds", "Unkraut"])
def test_another_word_for_the_anomaly_is_not_taken_as_normal(tiny_run, source, workspace, label):
    for number in range(4):
        save_pair(source, f"frame_{number}", [shape("crop"), *[shape(label)] * (number % 2)])
    with pytest.raises(UserError, match=f'new to it: "{label}". Say'):
        cropscout.evaluate(workspace, source=source, run=tiny_run)
    evaluated = cropscout.evaluate(workspace, source=source, run=tiny_run, anomaly_labels=[label])
    assert list(classes(evaluated).values()) == ["false", "true"] * 2

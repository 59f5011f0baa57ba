import shutil

import pytest
from PIL import Image

import cropscout
from cropscout import UserError
from cropscout.model.backbone.embedding import Backbone
from cropscout.pipelines.demo import survey
from tests.helpers import (
    rows,
    save_image,
    save_label,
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

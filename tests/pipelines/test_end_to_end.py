import json
import shutil

import cv2
import pytest
from sklearn.metrics import roc_auc_score

import cropscout
from cropscout import UserError
from cropscout.curation.screening.suspects import heat_map_file
from cropscout.model.backbone.embedding import Backbone
from cropscout.model.threshold import choose_threshold
from cropscout.pipelines.review import suspect_labels
from cropscout.pipelines.store.workspace import Workspace
from tests.helpers import SMALL_BACKBONE, painted, rows, save_flights, save_image


def test_the_demo_finds_its_planted_faults_and_its_weeds(shown):
    workspace = shown.trained.workspace
    assert {(row["file_name"], row["flag"]) for row in rows(workspace.outliers_file)} == {
        ("flight-1/frame_03.jpg", "corrupt"),
        ("flight-2/frame_05.jpg", "low_resolution"),
        ("flight-3/frame_06.jpg", "odd_dimensions"),
    }
    assert [row["problem"] for row in rows(workspace.log_file)] == [
        "missing_label",
        "missing_image",
    ]
    table = rows(shown.predicted.file)
    truth = [shown.truth[row["file_name"]] for row in table]
    assert roc_auc_score(truth, [float(row["score"]) for row in table]) > 0.9
    assert all(
        (row["anomalous"] == "true") == (float(row["score"]) >= shown.trained.threshold)
        for row in table
    )


def test_the_threshold_comes_from_held_out_frames_and_the_figures_from_test(shown):
    def scored(use):
        table = [row for row in rows(shown.trained.folder / "frames.csv") if row["use"] == use]
        return [row["anomalous"] == "true" for row in table], [float(row["score"]) for row in table]

    metrics = json.loads((shown.trained.folder / "metrics.json").read_text())
    assert metrics["threshold"] == choose_threshold(*scored("held out"), 0.95, known_flights=True)
    assert metrics["test"]["auroc"] == pytest.approx(roc_auc_score(*scored("tested")))
    assert sum(metrics["test"]["confusion_matrix"].values()) == len(scored("tested")[0])
    assert set(metrics["test"]) > {"sensitivity", "specificity", "accuracy", "precision", "f1"}


def test_a_run_copied_alone_repeats_its_scores_and_accounts_for_bad_files(shown, tmp_path):
    name, score = list(shown.trained.scores.items())[-1]
    frames, run = tmp_path / "frames", shutil.copytree(shown.trained.folder, tmp_path / "run")
    save_image(frames / "=tiny.png", size=(9, 5))
    data = (shown.trained.workspace.folder.parent / "survey" / name).read_bytes()
    for file, content in (("same.jpg", data), ("cut.jpg", data[:9000]), ("empty.jpg", b"")):
        (frames / file).write_bytes(content)
    predicted = cropscout.predict(frames, tmp_path / "out", tmp_path / "no-workspace", run=run)
    table = {row["file_name"]: row for row in rows(predicted.file)}
    assert float(table["same.jpg"]["score"]) == pytest.approx(score, abs=1e-4)
    assert table["'=tiny.png"]["score"]
    assert all(
        table[bad]["problem"] and not table[bad]["anomalous"] for bad in ("cut.jpg", "empty.jpg")
    )


def test_training_again_needs_no_backbone_pass_repeats_itself_and_keeps_old_runs(
    field, monkeypatch
):
    monkeypatch.setattr(Backbone, "embed", None)
    folder = field
    first, second = (cropscout.train(folder, trunk=SMALL_BACKBONE, steps=2) for _ in range(2))
    assert first.scores == second.scores
    assert [run.name for run in cropscout.status(folder).runs] == ["run-1", "run-2", "run-3"]
    with pytest.raises(UserError, match="exists"):
        cropscout.train(folder, name="run-1")


def test_a_second_view_reaches_the_score_and_is_then_required(source, workspace, tmp_path):
    save_flights(source, flights=3, frames=2)
    second = save_flights(tmp_path / "second", flights=3, frames=2)
    cropscout.run(
        source,
        workspace,
        anomaly_labels=["*weed"],
        second_view=second,
        trunk=SMALL_BACKBONE,
        steps=2,
    )
    with pytest.raises(UserError, match="--second-view"):
        cropscout.predict(source / "flight-0", tmp_path / "out", workspace)
    one, other = (
        cropscout.predict(
            source / "flight-0", tmp_path / "out", workspace, second_view=second / name
        )
        for name in ("flight-0", "flight-1")
    )
    assert one.predictions[0].score != other.predictions[0].score

    for path in source.rglob("*.json"):
        path.unlink()
    cropscout.predict(source, out := tmp_path / "all", workspace, second_view=second, labelme=True)
    drafts = cropscout.import_labelme(
        out / "drafts", tmp_path / "next", second_view=out / "drafts-second-view"
    )
    assert [bool(each.second_view) for each in drafts.workspace.coco.images] == [True] * 6


def test_flipped_labels_head_the_suspects_with_a_heat_map_on_the_weed(field, monkeypatch):
    monkeypatch.setattr(suspect_labels, "steps_for", lambda *_: 200)
    copy = Workspace(field)
    weedy, clean = "flight-2/frame_04.jpg", "flight-4/frame_02.jpg"
    copy.decisions_file.write_text(f"file_name,decision,label\n{weedy},,normal\n{clean},,anomalous")
    issues = cropscout.review_outliers(copy.folder, app=False).issues
    assert set([issue.file_name for issue in issues if issue.kind == "suspect_label"][:2]) == {
        weedy,
        clean,
    }

    [frame] = copy.coco.subset([weedy]).images
    heat = cv2.resize(cv2.imread(str(heat_map_file(copy.cache_folder, frame)), 0), frame.size_wh)
    weeds = [
        each.polygons()[0] for each in copy.coco.annotations_by_frame()[frame.id] if each.anomaly
    ]
    inside = painted(weeds, frame.size_wh)
    assert heat[inside].mean() > 5 * heat[~inside].mean()

    monkeypatch.setattr(suspect_labels, "cross_check", None)  # once for each run is enough
    assert cropscout.review_outliers(copy.folder, app=False).issues == issues

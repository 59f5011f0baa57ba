import json
import subprocess
import sys

import pytest

import cropscout
from cropscout import UserError
from cropscout.curation.app.database import free_port
from cropscout.curation.common.parallel import untracked
from cropscout.curation.images.load import load_image
from cropscout.pipelines.dataset.split_dataset import open_split
from cropscout.pipelines.demo import survey
from cropscout.pipelines.options.model import ModelOptions
from cropscout.pipelines.training import score, train_views, trials
from tests.helpers import QUICK, SMALL_BACKBONE, rows, save_flights, save_image, save_label


def test_a_twin_scores_the_held_out_frames_and_the_kept_model_scores_test(shown):
    table = rows(shown.trained.folder / "frames.csv")
    used = {use: [row for row in table if row["use"] == use] for use in {r["use"] for r in table}}
    assert {row["split"] for row in used["tested"]} == {"test"}
    assert {row["split"] for row in used["trained"]} == {"train", "val"}
    assert {row["group"] for row in used["trained"]} >= {row["group"] for row in used["held out"]}
    assert not any(row["score"] for row in used["trained"])

    detector, survey_folder = cropscout.load(shown.trained.folder), shown.predicted.file.parents[1]

    def difference(row):
        found = detector(load_image(survey_folder / "survey" / row["file_name"]))
        return abs(found.score - float(row["score"]))

    assert max(map(difference, used["tested"][:4])) < 1e-4
    assert max(map(difference, used["held out"][:4])) > 1e-3


@pytest.mark.parametrize("many", [False, True])
def test_the_model_learns_from_held_out_frames_unless_there_are_many(shown, monkeypatch, many):
    dataset = open_split(shown.trained.workspace, untracked)
    train, val, test = (dataset.parts == each for each in ("train", "val", "test"))
    monkeypatch.setattr(trials, "MANY_FRAMES", (train | val).sum() + (not many))
    trial = trials.plan_trial(dataset, ModelOptions(), dataset.copies * train, val, test, val, 0)
    assert (trial.twin is None) == many
    assert (trial.copies[trial.held] > 0).tolist() == [not many] * trial.held.sum()
    assert not (trial.twin or trial).copies[trial.held | test].any()
    assert not trial.copies[test].any()


def test_outlines_have_the_true_area_and_the_right_class(shown):
    outlines = shown.trained.assessment.outlines
    assert outlines.metrics.iou > 0.7 and outlines.metrics.area_ratio == pytest.approx(1, abs=0.15)
    assert list(outlines.by_class) == list(survey.WEEDS) and outlines.right_class > 0.9


def test_the_quick_preset_has_no_pixel_view_and_still_tells_the_classes(field):
    quick = cropscout.train(field, preset="quick", steps=40)
    settings = json.loads((quick.folder / "settings.json").read_bytes())
    assert settings["pixel_view"] is None and settings["trunk"] == SMALL_BACKBONE
    assert quick.assessment.outlines.right_class > 0.9


def test_a_run_from_boxes_or_flags_says_what_its_areas_mean(source, workspace):
    options = {"anomaly_labels": ["weed"], **QUICK}
    trained = cropscout.run(save_flights(source), workspace, **options)
    assert "those of boxes" in trained.cautions[0]
    assert "threshold rests on" in (trained.folder / "report.html").read_text("utf-8")
    for path in source.rglob("*.json"):
        save_label(path, flags={"weed": "weed" in path.read_text(), "checked": True})
    name, score = cropscout.run(source, workspace, **options).scores.popitem()
    predicted = cropscout.predict(source, source.with_name("out"), workspace)
    assert "areas mean little" in str(predicted.notices)
    assert dict(each[:2] for each in predicted.predictions)[name] == pytest.approx(score, abs=1e-4)


def test_where_every_frame_is_anomalous_the_figures_are_by_token(source, workspace):
    for flight in range(3):
        for number in (1, 4, 7):
            pixels, shapes = survey.paint_frame(flight, number, (256, 256))
            save_image(source / f"flight-{flight}/{number}.jpg", pixels)
            save_label(source / f"flight-{flight}/{number}.json", shapes, (256, 256))
    trained = cropscout.run(
        source, workspace, anomaly_labels=survey.WEEDS, trunk=SMALL_BACKBONE, scale=1, steps=30
    )
    assert trained.test.confusion_matrix.true_negatives > 300 and trained.test.auroc > 0.9
    assert "These are by token" in (trained.folder / "report.html").read_text("utf-8")


def test_training_resumes_with_the_same_result(field, monkeypatch):
    whole, plans = cropscout.train(field, **QUICK), []
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(score, "choose_pixel_weight", None)
        cropscout.train(field, **QUICK)
    monkeypatch.setattr(train_views, "fit", None)
    monkeypatch.setattr(train_views, "fit_pixel_view", None)
    assert cropscout.train(field, **QUICK, report=plans.append).scores == whole.scores
    assert plans[0].views_done == 4 and not list((field / "cache/training").iterdir())


def test_two_processes_train_and_predict_as_one_does(shown, field, tmp_path):
    def together(*words):
        launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
        command = [
            *launcher,
            "--master-addr",
            "127.0.0.1",
            "--master-port",
            str(free_port()),
            "-m",
            "cropscout",
            "--",
        ]
        return subprocess.check_output([*command, *words, "-w", field], text=True)

    for path in list((field / "cache/tokens").iterdir())[::20]:
        path.unlink()
    output = together("train", "--trunk", SMALL_BACKBONE, "--steps", "40")
    assert output.count("Trained") == 1 and "in 2 processes" in output
    assert sorted(path.name for path in (field / "runs").iterdir()) == ["run-1", "run-2"]
    metrics = json.loads((field / "runs/run-2/metrics.json").read_text())
    assert metrics["test"]["auroc"] == pytest.approx(shown.trained.test.auroc, abs=0.02)
    assert metrics["threshold"] == pytest.approx(shown.trained.threshold, abs=0.02)

    frames = shown.predicted.file.parents[1] / "new-flight"
    together("predict", frames, "--out", tmp_path / "out", "--run", "run-1")
    scores = [float(row["score"]) for row in rows(tmp_path / "out/predictions.csv")]
    assert scores == pytest.approx([each.score for each in shown.predicted.predictions], abs=1e-5)


def test_a_cache_that_leaves_nothing_to_learn_is_refused(field):
    with pytest.raises(UserError, match="Raise --cache-gb"):
        cropscout.train(field, **QUICK, cache_gb=0.001)


def test_a_lower_target_sensitivity_raises_the_threshold_and_is_remembered(shown, field):
    lenient = cropscout.train(field, steps=40, target_sensitivity=0.5)
    assert lenient.threshold > shown.trained.threshold
    assert lenient.scores == shown.trained.scores
    assert "--target-sensitivity 0.5" in " ".join(cropscout.train(field, steps=1).in_force)


@pytest.mark.parametrize(
    ("named", "preset", "pixel_weights"),
    [
        ({}, "default", "old.safetensors"),
        ({"preset": "quick"}, "quick", None),
        ({"pixel_network": "resnet18"}, "default", None),
    ],
)
def test_remembered_weights_go_only_with_their_own_network(named, preset, pixel_weights):
    stored = ModelOptions(scale=0.5).of_the_model() | {"pixel_weights": "old.safetensors"}
    options = ModelOptions.of(**named).like(stored)
    assert (options.preset, options.pixel_weights, options.scale) == (preset, pixel_weights, 0.5)

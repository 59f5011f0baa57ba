import json
import subprocess
import sys

import pytest

import cropscout
from cropscout import UserError
from cropscout.curation.app.database import free_port
from cropscout.curation.common.parallel import untracked
from cropscout.model.training.trainer import Recipe
from cropscout.pipelines.dataset.split_dataset import open_split
from cropscout.pipelines.demo import survey
from cropscout.pipelines.store.workspace import Workspace
from cropscout.pipelines.training import score, train_members
from cropscout.pipelines.training.trials import Trial, plan_members
from tests.helpers import QUICK, SMALL_BACKBONE, rows, save_image, save_label


def test_no_member_trains_on_what_it_scores_or_on_test(field):
    dataset = open_split(Workspace(field), untracked)
    train, val, test = (dataset.parts == part for part in ("train", "val", "test"))
    members = plan_members(dataset, Trial(Recipe(), dataset.copies * train, val, test, 0))
    assert len(members) == 4 and (sum(each.held for each in members) == ~test).all()
    for member in members:
        trained, held = (
            {each.group for each in dataset.among(mask)}
            for mask in (member.copies > 0, member.held | test)
        )
        assert not trained & held


def test_where_every_frame_is_anomalous_the_figures_are_by_token(source, workspace):
    for flight in range(3):
        for number in (1, 4, 7):
            pixels, shapes = survey.paint_frame(flight, number, (256, 256))
            save_image(source / f"flight-{flight}/{number}.jpg", pixels)
            save_label(source / f"flight-{flight}/{number}.json", shapes, (256, 256))
    trained = cropscout.run(
        source, workspace, anomaly_labels=["weed"], trunk=SMALL_BACKBONE, scale=1, steps=30
    )
    assert trained.test.confusion_matrix.true_negatives > 300 and trained.test.auroc > 0.9
    assert "These are by token" in (trained.folder / "report.html").read_text("utf-8")


def test_training_resumes_with_the_same_result(field, monkeypatch):
    whole, plans = cropscout.train(field, **QUICK), []
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(score, "average", None)
        cropscout.train(field, **QUICK)
    monkeypatch.setattr(train_members, "fit", None)
    assert cropscout.train(field, **QUICK, report=plans.append).scores == whole.scores
    assert plans[0].members_done == 4 and not list((field / "cache/training").iterdir())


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


def test_a_cache_that_leaves_a_member_nothing_to_learn_is_refused(field):
    with pytest.raises(UserError, match="too few frames"):
        cropscout.train(field, **QUICK, cache_gb=0.001)


def test_a_lower_target_sensitivity_raises_the_threshold_and_is_remembered(shown, field):
    lenient = cropscout.train(field, steps=40, target_sensitivity=0.5)
    assert lenient.threshold > shown.trained.threshold
    assert lenient.scores == shown.trained.scores
    assert "--target-sensitivity 0.5" in " ".join(cropscout.train(field, steps=1).in_force)

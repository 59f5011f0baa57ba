import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import pipelines
from curation.database import free_port
from curation.parallel import untracked
from model.trainer import Recipe
from model.trunk import Trunk
from pipelines import UserError, fitting, survey
from pipelines.corpus import open_corpus
from pipelines.trials import Trial, plan_members
from pipelines.workspace import Workspace
from tests.helpers import SMALL_TRUNK, rows, save_flights, save_image, save_label, save_pair, shape

QUICK = {"trunk": SMALL_TRUNK, "steps": 2}


def test_no_member_trains_on_what_it_scores_or_on_test(field):
    corpus = open_corpus(Workspace(field), untracked)
    train, val, test = (corpus.parts == part for part in ("train", "val", "test"))
    members = plan_members(corpus, Trial(Recipe(), corpus.copies * train, val, test, 0))
    assert len(members) == 4 and (sum(each.held for each in members) == ~test).all()
    for member in members:
        trained, held = (
            {each.group for each in corpus.among(mask)}
            for mask in (member.copies > 0, member.held | test)
        )
        assert not trained & held


def test_evaluating_the_workspace_repeats_the_test_figures(shown, field):
    evaluated = pipelines.evaluate(field)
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

    evaluated = pipelines.evaluate(field, source=source)
    assert list(evaluated.scores) == ["new <i>/a.jpg", "new <i>/b.jpg"]
    assert evaluated.left_out == {
        "copied/x.jpg": "the run trained on it",
        "shrunk/x.jpg": "the run trained on the same picture",
        "copied/beside.jpg": "the run trained on other frames of its flight",
    }
    assert "<i>" not in (evaluated.folder / "report.html").read_text("utf-8")


def test_folds_score_each_frame_once_from_one_pass_of_the_trunk(field, monkeypatch):
    five = pipelines.evaluate(field, folds=5, steps=5)
    table = [row for row in rows(five.folder / "frames.csv") if row["fold"]]
    assert len(table) == 57 and len({(row["group"], row["fold"]) for row in table}) == 5
    assert five.metrics.auroc > 0.9 and "weaker" not in str(five.facts)

    monkeypatch.setattr(Trunk, "embed", None)
    assert "weaker" in str(pipelines.evaluate(field, folds=6, steps=1).facts)
    with pytest.raises(UserError, match="10 are possible"):
        pipelines.evaluate(field, folds=20)


def test_where_every_frame_is_anomalous_the_figures_are_by_region(source, workspace):
    for flight in range(3):
        for number in (1, 4, 7):
            pixels, shapes = survey.paint_frame(flight, number, (256, 256))
            save_image(source / f"flight-{flight}/{number}.jpg", pixels)
            save_label(source / f"flight-{flight}/{number}.json", shapes, (256, 256))
    trained = pipelines.run(
        source, workspace, anomaly_labels=["weed"], trunk=SMALL_TRUNK, scale=1, steps=30
    )
    assert trained.test.confusion_matrix.true_negatives > 300 and trained.test.auroc > 0.9
    assert "These are by region" in (trained.folder / "report.html").read_text("utf-8")


def test_training_resumes_with_the_same_result(field, monkeypatch):
    whole, plans = pipelines.train(field, **QUICK), []
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(fitting, "average", None)
        pipelines.train(field, **QUICK)
    monkeypatch.setattr(fitting, "fit", None)
    assert pipelines.train(field, **QUICK, report=plans.append).scores == whole.scores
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
            "pipelines",
            "--",
        ]
        return subprocess.check_output([*command, *words, "-w", field], text=True)

    for path in list((field / "cache/tokens").iterdir())[::20]:
        path.unlink()
    output = together("train", "--trunk", SMALL_TRUNK, "--steps", "40")
    assert output.count("Trained") == 1 and "in 2 processes" in output
    assert sorted(path.name for path in (field / "runs").iterdir()) == ["run-1", "run-2"]
    metrics = json.loads((field / "runs/run-2/metrics.json").read_text())
    assert metrics["test"]["auroc"] == pytest.approx(shown.trained.test.auroc, abs=0.02)
    assert metrics["threshold"] == pytest.approx(shown.trained.threshold, abs=0.02)

    frames = shown.predicted.file.parents[1] / "new-flight"
    together("predict", frames, "--out", tmp_path / "out", "--run", "run-1")
    scores = [float(row["score"]) for row in rows(tmp_path / "out/predictions.csv")]
    assert scores == pytest.approx([each.score for each in shown.predicted.predictions], abs=1e-5)


@pytest.mark.parametrize(
    ("name", "options", "variants"),
    [
        ("views", {}, 5),
        ("losses", {"seeds": 2}, 3),
        ("size", {}, 8),
        ("baselines", {"models": ["test_vit.r160_in1k"], "side": 32}, 2),
    ],
)
def test_a_study_gives_a_row_for_each_variant_and_a_plot(
    field, name, options, variants, monkeypatch
):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    tried, fit = set(), fitting.fit

    def noting(mvvt, *others):
        tried.add((mvvt.architecture, others[-1]))
        return fit(mvvt, *others)

    monkeypatch.setattr(fitting, "fit", noting)
    studied = pipelines.study(name, field, **QUICK, **options)
    table = rows(studied.folder / "table.csv")
    assert len(table) == variants and Image.open(studied.folder / "plot.png").width > 500
    assert len(tried) == variants - (name == "baselines") and all(
        row["test_auroc"] for row in table
    )
    assert (name == "baselines") == (table[0]["note"] == "no pre-trained weights")


def test_the_outlier_study_brings_dropped_frames_back(field):
    [group] = {
        each["group"] for each in rows(field / "split/split.csv") if "flight-2" in each["group"]
    }
    (field / "decisions.csv").write_text(f"file_name,decision\n{group}/frame_08.jpg,drop")
    pipelines.build_split(field)
    kept, _ = pipelines.study("outliers", field, fraction=1, **QUICK).rows
    assert kept.note == "with 2 flagged or dropped frames"


def test_the_papers_preset_starts_from_pretraining_and_predicts(source, workspace, tmp_path):
    for number in range(24):
        colour = np.array([(200, 40, 40), (40, 40, 200)][number % 2], np.uint8)
        save_image(tmp_path / f"classes/{number % 2}/{number}.png", np.tile(colour, (40, 40, 1)))
    (tmp_path / "classes/0/empty.jpg").touch()
    first, epochs = pipelines.pretrain(tmp_path / "classes", workspace, epochs=1), []
    resumed = pipelines.pretrain(tmp_path / "classes", workspace, epochs=3, report=epochs.append)
    assert [each.epochs for each in epochs] == [2] and list(resumed.skipped) == ["0/empty.jpg"]
    with pytest.raises(UserError, match="other images"):
        pipelines.pretrain(save_flights(source, 3, 3), workspace)

    save_pair(source, "flight-0/large", size=(900, 300), flags={"anomalous": True})
    random = pipelines.run(source, workspace, anomaly_labels=["weed"], preset="paper", steps=1)
    started = pipelines.train(workspace, preset="paper", init=first.file, steps=1)
    assert started.scores != random.scores
    name, score = list(started.scores.items())[-1]
    predicted = pipelines.predict(source, tmp_path / "out", workspace).predictions
    assert {each.file_name: each.score for each in predicted}[name] == pytest.approx(
        score, abs=1e-4
    )
    assert len(pipelines.study("pretraining", workspace, init=first.file, steps=1).rows) == 2
    with pytest.raises(UserError, match="not written by curate pretrain"):
        pipelines.train(workspace, preset="paper", init=started.folder / "model.safetensors")


def test_a_cache_that_leaves_a_member_nothing_to_learn_is_refused(field):
    with pytest.raises(UserError, match="too few frames"):
        pipelines.train(field, **QUICK, cache_gb=0.001)

import numpy as np
import pytest
from PIL import Image

import cropscout
from cropscout import UserError
from cropscout.pipelines.training import train_views
from tests.helpers import QUICK, rows, save_flights, save_image, save_pair


@pytest.mark.parametrize(
    ("name", "options", "variants"),
    [
        ("views", {}, 6),
        ("losses", {"seeds": 2}, 3),
        ("size", {}, 8),
        ("baselines", {"models": ["test_vit.r160_in1k"], "side": 32}, 2),
    ],
)
def test_a_study_gives_a_row_for_each_variant_and_a_plot(
    field, name, options, variants, monkeypatch
):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    tried, fit = set(), train_views.fit

    def noting(mvvt, *others):
        tried.add((mvvt.architecture, others[-1]))
        return fit(mvvt, *others)

    monkeypatch.setattr(train_views, "fit", noting)
    studied = cropscout.study(name, field, **QUICK, **options)
    table = rows(studied.folder / "table.csv")
    assert len(table) == variants and Image.open(studied.folder / "plot.png").width > 500
    assert len(tried) == variants - (name in ("baselines", "views")) and all(
        row["test_auroc"] for row in table
    )
    assert (name == "baselines") == (table[0]["note"] == "no pre-trained weights")


def test_the_outlier_study_brings_dropped_frames_back(field):
    [group] = {
        each["group"] for each in rows(field / "split/split.csv") if "flight-2" in each["group"]
    }
    (field / "decisions.csv").write_text(f"file_name,decision\n{group}/frame_08.jpg,drop")
    cropscout.build_split(field)
    kept, _ = cropscout.study("outliers", field, fraction=1, **QUICK).rows
    assert kept.note == "with 2 frames that have an issue or were dropped"


def test_the_papers_preset_starts_from_pretraining_and_predicts(source, workspace, tmp_path):
    for number in range(24):
        colour = np.array([(200, 40, 40), (40, 40, 200)][number % 2], np.uint8)
        save_image(tmp_path / f"classes/{number % 2}/{number}.png", np.tile(colour, (40, 40, 1)))
    (tmp_path / "classes/0/empty.jpg").touch()
    first, epochs = cropscout.pretrain(tmp_path / "classes", workspace, epochs=1), []
    resumed = cropscout.pretrain(tmp_path / "classes", workspace, epochs=3, report=epochs.append)
    assert [each.epochs for each in epochs] == [2] and list(resumed.skipped) == ["0/empty.jpg"]
    with pytest.raises(UserError, match="other images"):
        cropscout.pretrain(save_flights(source, 3, 3), workspace)

    save_pair(source, "flight-0/large", size=(900, 300), flags={"anomalous": True})
    random = cropscout.run(source, workspace, anomaly_labels=["weed"], preset="paper", steps=1)
    started = cropscout.train(workspace, preset="paper", init=first.file, steps=1)
    assert started.scores != random.scores
    name, score = list(started.scores.items())[-1]
    predicted = cropscout.predict(source, tmp_path / "out", workspace).predictions
    assert {each.file_name: each.score for each in predicted}[name] == pytest.approx(
        score, abs=1e-4
    )
    assert len(cropscout.study("pretraining", workspace, init=first.file, steps=1).rows) == 2
    with pytest.raises(UserError, match="not written by curate pretrain"):
        cropscout.train(workspace, preset="paper", init=started.folder / "model.safetensors")

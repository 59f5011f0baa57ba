"""What `--out` keeps, and what it leaves alone."""

import json
import shutil
import threading

import cv2
import numpy as np
import pytest

import cropscout
from cropscout import UserError
from cropscout.pipelines.demo import survey
from cropscout.pipelines.prediction import watch
from cropscout.pipelines.prediction.score_frame import Scorer
from tests.helpers import contents, parts_of, save_image

WEEDY, CLEAN = (survey.paint_frame(9, number, (448, 448))[0] for number in (1, 2))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def predict(shown, source, out):
    originals = shown.predicted.file.parents[1] / "new-flight"
    shutil.copytree(originals, source, ignore=shutil.ignore_patterns("*_0[3-9].jpg", "*_1?.jpg"))

    def run(folder=source, out=out, **options):
        return cropscout.predict(folder, out, run=shown.trained.folder, **options)

    return run


def verdicts(predicted):
    return {each.file_name: each.anomalous for each in predicted.predictions}


def spots(out):
    return [e["geometry"] for e in json.loads((out / "anomalies.geojson").read_bytes())["features"]]


@pytest.mark.parametrize("name", ["predictions.csv", "report.html", "heat-maps/frame_01.jpg"])
def test_a_users_file_is_never_replaced(predict, out, name):
    (out / name).parent.mkdir(parents=True)
    (out / name).write_text("mine")
    with pytest.raises(UserError, match="not written by cropscout"):
        predict()
    assert list(contents(out).values()) == [b"mine"]


def test_a_users_file_or_edit_among_the_results_stays(predict, source, out):
    predict()
    (out / "heat-maps/mine.jpg").write_text("mine")
    (out / "heat-maps/frame_01.jpg").write_text("drawn on")
    (source / "frame_01.jpg").rename(source / "renamed.jpg")
    predict()
    assert (out / "heat-maps/mine.jpg").read_text() == "mine"
    assert (out / "heat-maps/frame_01.jpg").read_text() == "drawn on"
    (out / "predictions.csv").write_text("with my notes")
    with pytest.raises(UserError, match="edited since"):
        predict()


def test_a_wrong_or_unreadable_folder_loses_no_result(predict, source, out, tmp_path):
    first, before = predict(), contents(out)
    (wrong := tmp_path / "wrong").mkdir()
    for message in ("holds no image", "No frame could be scored"):
        with pytest.raises(UserError, match=message):
            predict(wrong)
        assert contents(out) == before
        (wrong / "a.jpg").write_text("no picture")

    save_image(wrong / "a.jpg", CLEAN)
    (source / "frame_01.jpg").unlink()
    assert "Its findings are kept" in str(predict(wrong).notices)
    assert predict().predictions == first.predictions


def test_an_archived_finding_outlives_the_next_card_with_its_name(predict, source, out):
    predict()
    before = spots(out)
    save_image(source / "frame_01.jpg", CLEAN, quality=90)
    found = verdicts(predict())
    assert (found["frame_01.jpg"], found["frame_01.jpg (replaced)"]) == (False, True)
    assert spots(out) == before != []


def test_outputs_are_never_scored(predict, source):
    first = predict(out=source / "a", labelme=True)
    assert predict(out=source / "b").predictions == first.predictions


def test_each_picture_gets_one_draft_whatever_its_name(predict, source, out, tmp_path):
    assert predict(labelme=True).drafts == 2
    save_image(tmp_path / "second/frame_01.jpg", WEEDY)
    assert predict(tmp_path / "second").drafts == 1
    (out / "drafts").rename(source / "corrected")
    assert predict().drafts == 0 and not (out / "drafts").exists()


def test_drafts_of_the_test_flight_join_test(tiny_run, tmp_path, no_plot):
    source = shutil.copytree(tiny_run.parents[2] / "source", tmp_path / "source")
    for number in range(3):
        save_image(source / f"flight-3/bare_{number}.jpg")
    cropscout.import_labelme(source, workspace := tmp_path / "w", anomaly_labels=["weed"])
    cropscout.build_split(workspace, test=["flight-3"])
    cropscout.predict(source / "flight-3", tmp_path / "out", run=tiny_run, labelme=True)
    for path in (tmp_path / "out/drafts").rename(source / "drafts").glob("*.json"):
        path.write_text(path.read_text().replace('"confirmed": false', '"confirmed": true'))
    cropscout.import_labelme(source, workspace)
    parts = parts_of(cropscout.build_split(workspace))
    assert [part for name, part in parts.items() if name.startswith("drafts")] == ["test"] * 3


def test_a_picture_too_poor_to_show_a_weed_is_not_called_normal(predict, source):
    poor = {
        "black": 0 * WEEDY,
        "white": 0 * WEEDY + 255,
        "overexposed": (WEEDY * 3.0).clip(0, 255).astype(np.uint8),
        "fogged": WEEDY // 5 + 130,
        "blurred": cv2.GaussianBlur(WEEDY, (0, 0), 6),
        "tiny": cv2.resize(WEEDY, (16, 16)),
    }
    for name, pixels in poor.items():
        save_image(source / f"{name}.jpg", pixels)
    for each in predict().predictions:
        is_poor = each.file_name[:-4] in poor
        assert bool(each.problem) == is_poor and not (is_poor and each.anomalous is False)


def test_options_are_remembered_until_named(predict):
    assert "--no-rescale" in predict(rescale=False, labelme=True).in_force
    assert {"--no-rescale", "--labelme"} < set(predict().in_force)
    assert "--labelme" not in predict(labelme=False).in_force


def test_a_watch_outlasts_a_folder_that_is_away_and_a_frame_that_moves(
    predict, source, monkeypatch
):
    monkeypatch.setattr(watch, "STILL_SECONDS", 0)
    score, stop, away, seen = Scorer._score, threading.Event(), source.with_name("away"), []

    def moving(scorer, frame, *others):
        finding = score(scorer, frame, *others)
        if frame.file_name == "frame_01.jpg":
            (source / "frame_01.jpg").rename(source / "moved.jpg")
        return finding

    def report(now):
        seen.append(now.scored)
        if away.exists():
            away.rename(source)
            stop.set()
        elif now.scored == 2:
            source.rename(away)

    monkeypatch.setattr(Scorer, "_score", moving)
    watched = predict(watch=True, stop=stop, report=report)
    assert verdicts(watched) == {"frame_02.jpg": False, "moved.jpg": True} and seen[-2:] == [2, 2]

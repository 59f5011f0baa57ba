import json
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import numpy as np
import onnxruntime
import pyogrio
import pytest
from msgspec.structs import replace
from pycocotools.coco import COCO

import cropscout
from cropscout.curation.geo.earth import EARTH
from cropscout.curation.images.load import load_image
from cropscout.curation.images.views import Views
from cropscout.pipelines.demo import survey
from cropscout.pipelines.features.embedder import Sizing
from cropscout.pipelines.prediction import watch
from cropscout.pipelines.prediction.out_folder import OutFolder
from cropscout.pipelines.prediction.score_frame import Scorer
from tests.helpers import frame, noise, retag, rows, save_image, save_shot, shot

HOSTILE = "=1+1 <script>alert('\"雑草')&.jpg"


@pytest.fixture
def predict(shown, source, tmp_path):
    def run(out=tmp_path / "out", **options):
        return cropscout.predict(source, out, run=shown.trained.folder, **options)

    return run


@pytest.fixture
def flight(shown, source):
    return shutil.copytree(shown.predicted.file.parents[1] / "new-flight", source)


def weed_at(x, y):
    pixels, _ = survey.paint_frame(9, 2, (448, 448))
    survey._plant(pixels, (x, y), 28, (150, 160, 60), 13, np.random.default_rng(0))
    return pixels


def test_one_weed_seen_from_two_headings_is_one_spot_in_every_output(source, predict):
    save_shot(source / HOSTILE, weed_at(336, 224), shot(0, 0, heading=0))
    save_shot(source / "b.jpg", np.rot90(weed_at(336, 224)).copy(), shot(0, 0, heading=90))
    save_image(source / "no-gps.png", weed_at(100, 100))
    (source / "empty.jpg").touch()
    predicted = predict()
    out, origin = predicted.file.parent, shot(0, 0)

    [feature] = json.loads((out / "anomalies.geojson").read_text("utf-8"))["features"]
    place = feature["geometry"]["coordinates"]
    bearing, _, metres = EARTH.inv(origin.longitude, origin.latitude, *place)
    assert bearing == pytest.approx(90, abs=6) and metres == pytest.approx(7.5, abs=0.7)
    assert sorted(feature["properties"]["frames"]) == [HOSTILE, "b.jpg"]
    kml = ElementTree.parse(out / "anomalies.kml")
    assert kml.find(".//{*}Point/{*}coordinates").text == "{},{}".format(*place)
    assert "&lt;script&gt;" in kml.find(".//{*}Placemark/{*}description").text

    meta, _, _, columns = pyogrio.raw.read(out / "anomalies.kml", "Spots")
    assert dict(zip(meta["fields"], columns, strict=True))["area_m2"] == [
        feature["properties"]["area_m2"]
    ]
    assert "&#" not in kml.find(".//{*}Placemark/{*}description").text

    page = (out / "report.html").read_text("utf-8")
    assert "<script>alert" not in page and "the file is empty" in page and "no-gps.png" in page
    assert "lack of a GPS position: 1 anomalous frame" in predicted.notices[0]
    assert rows(predicted.file)[0]["file_name"] == f"'{HOSTILE}"
    assert len(list((out / "heat-maps").iterdir())) == 3

    frames = COCO(out / "frames.json")
    results = frames.loadRes(str(out / "regions.json"))
    [region] = results.imgToAnns[2]
    assert frames.imgs[2]["file_name"] == "b.jpg" and results.annToMask(region)[112, 224]


def test_only_new_pictures_are_scored_again(flight, predict, monkeypatch):
    first, scored, score = predict(flight), [], Scorer._score
    monkeypatch.setattr(
        Scorer, "_score", lambda *each: scored.append(each[1].file_name) or score(*each)
    )
    (flight / "frame_01.jpg").rename(flight / "frame_00.jpg")
    retag(flight / "frame_02.jpg")
    assert [each[1:] for each in predict(flight).predictions] == [
        each[1:] for each in first.predictions
    ]
    save_image(flight / "frame_03.jpg", weed_at(100, 100))
    assert predict(flight).predictions[2].anomalous and scored == ["frame_03.jpg"]
    assert sorted(path.name[6:8] for path in flight.glob("heat-maps/*")) == [
        "00",
        "03",
        "04",
        "07",
        "10",
    ]


def test_each_region_has_its_own_class_in_every_output(source, predict):
    pixels, weeds = weed_at(100, 100), {"grass weed": (100, 100), "purple weed": (330, 300)}
    for centre in ((330, 300), (200, 380)):
        survey._plant(pixels, centre, 28, *survey.WEEDS["purple weed"], np.random.default_rng(1))
    save_shot(source / "a.jpg", pixels, shot(0, 0))
    out = predict(labelme=True).file.parent

    frames = COCO(out / "frames.json")
    results = frames.loadRes(str(out / "regions.json"))
    masks = dict.fromkeys(weeds, 0)
    for region in results.anns.values():
        masks[frames.cats[region["category_id"]]["name"]] += results.annToMask(region)
    assert all(masks[name][y, x] == 1 for name, (x, y) in weeds.items())
    [row] = rows(out / "predictions.csv")
    assert row["label"] == "purple weed"
    assert float(row["cover"]) == pytest.approx(sum(masks.values()).mean(), rel=0.02)
    [draft] = out.glob("drafts/*.json")
    assert {each["label"] for each in json.loads(draft.read_bytes())["shapes"]} == weeds.keys()
    spots = json.loads((out / "anomalies.geojson").read_bytes())["features"]
    assert {each["properties"]["label"] for each in spots} == weeds.keys()


def test_another_threshold_rewrites_the_outputs_without_scoring(flight, predict, monkeypatch):
    def state(predicted):
        out = predicted.file.parent
        outlined = {each["image_id"] for each in json.loads((out / "regions.json").read_bytes())}
        called = sum(each.anomalous for each in predicted.predictions)
        return called, len(outlined), len(list(out.glob("heat-maps/*")))

    first = predict()
    monkeypatch.setattr(Scorer, "_score", None)
    scores = sorted(each.score for each in first.predictions)
    (flight / "frame_01.jpg").unlink()
    assert state(predict(threshold=scores[0])) == (12, 12, 12)
    assert state(predict(threshold=1)) == state(predict()) == (0, 0, 0)
    again = predict(forget_rules=True)
    assert again.predictions == first.predictions and state(again) == (4, 4, 4)


def test_a_threshold_is_not_carried_over_to_another_run(flight, predict, tiny_run, tmp_path):
    predict(threshold=1)
    assert "--threshold" not in cropscout.predict(flight, tmp_path / "out", run=tiny_run).in_force


def test_a_loaded_run_finds_in_an_array_what_predict_finds(shown, flight):
    detector, row = cropscout.load(shown.trained.folder), shown.predicted.predictions[0]
    found = detector(load_image(flight / row.file_name))
    assert (found.score, found.anomalous, found.label) == (
        pytest.approx(row.score),
        True,
        row.label,
    )
    assert found.cover == pytest.approx(row.cover, abs=1e-5)
    x, y = map(round, found.regions[0].centre)
    assert found.probabilities[found.regions[0].label][y, x] > 0.5
    assert {each.shape for each in found.probabilities.values()} == {(448, 448)}
    with pytest.raises(cropscout.UserError, match=r"float64 with the shape \(3, 9, 9\)"):
        detector(np.zeros((3, 9, 9)))


def test_a_flight_unlike_the_training_ones_is_named(flight, predict):
    save_image(flight / "elsewhere/a.png", noise(0, (448, 448)))
    assert "frames in elsewhere look unlike" in predict().notices[0]


@pytest.mark.parametrize(("height", "factor"), [(21, 1), (None, 1), (40, 2), (10, 0.5), (900, 4)])
def test_a_frame_from_another_height_is_rescaled_to_match(height, factor):
    usual = 2 * 20 * np.tan(np.radians(37)) / 96
    picture = frame(capture=replace(shot(0, 0), height_above_ground=height))
    assert Sizing(1, (usual, usual, usual)).rescaling(picture) == pytest.approx(factor)


def test_drafts_stay_out_of_training_until_confirmed_and_are_never_overwritten(
    shown, flight, predict, workspace
):
    predicted = predict(labelme=True)
    folder = predicted.file.with_name("drafts")
    drafts = sorted(folder.glob("*.json"))
    scores = {each.file_name[:-4]: each.score for each in predicted.predictions}
    odds = np.array(
        [scores[path.stem.partition("_")[2]] for path in drafts] + [shown.trained.threshold]
    )
    logits = np.log(odds / (1 - odds))
    assert len(drafts) == 12 and (np.diff(np.abs(logits[:-1] - logits[-1])) > -0.011).all()
    assert cropscout.import_labelme(folder, workspace, anomaly_labels=["*weed"]).undecided == 12

    for path in drafts[:8]:
        path.write_text(path.read_text().replace('"confirmed": false', '"confirmed": true'))
    assert predict(labelme=True).drafts == 0
    imported = cropscout.import_labelme(folder, workspace)
    assert (imported.anomalous + imported.normal, imported.undecided) == (8, 4)
    assert set() < set(imported.labels) <= set(survey.WEEDS)


def test_the_app_has_the_highest_scores_first_with_their_regions(shown, fiftyone, tmp_path):
    from cropscout.pipelines.prediction.app_dataset import build_dataset

    out = OutFolder(shown.predicted.file.parent)
    dataset = build_dataset(Views(out.folder.with_name("new-flight")), out, tmp_path)
    assert dataset.values("score") == sorted(
        (each.score for each in shown.predicted.predictions), reverse=True
    )
    assert dataset.first().regions.polylines and not dataset.last().regions.polylines


def test_onnx_runtime_gives_our_scores(shown, source, predict, tmp_path):
    save_image(source / "a.png", np.hstack([weed_at(300, 200), weed_at(40, 90), weed_at(9, 9)]))
    save_image(source / "b.png", survey.paint_frame(9, 2, (1344, 448))[0])
    exported = cropscout.export(run=shown.trained.folder, out=tmp_path / "a.onnx", size="1344x448")
    session = onnxruntime.InferenceSession(exported.file)
    stated = session.get_modelmeta().custom_metadata_map
    assert float(stated["threshold"]) == shown.trained.threshold
    for ours in predict(precision="float32").predictions:
        pixels = load_image(
            source / ours.file_name, (int(stated["input_width"]), int(stated["input_height"]))
        )
        score, anomalous, _, probabilities = session.run(None, {"pixels": pixels})
        covers = (probabilities > float(stated["outline_cut"])).mean(axis=(1, 2))
        assert covers.sum() == pytest.approx(ours.cover, rel=0.2, abs=1e-4)
        assert json.loads(stated["classes"])[covers.argmax()] == ours.label or not anomalous
        assert (score, anomalous) == (pytest.approx(ours.score, abs=1e-3), ours.anomalous)


def wait_until(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_sixteen_slow_drones_and_a_kill_give_each_frame_exactly_once(shown, source, tmp_path):
    originals = sorted((shown.predicted.file.parents[1] / "new-flight").iterdir())
    expected, out = {}, tmp_path / "out"
    command = [sys.executable, "-m", "cropscout", "predict", source, "--out", out, "--watch"]
    source.mkdir()

    def drone(number):
        (folder := source / f"drone-{number}").mkdir()
        for index in range(3):
            original = (number + index) % len(originals)
            expected[f"{folder.name}/{index}.jpg"] = shown.predicted.predictions[original].score
            data = originals[original].read_bytes()
            with (folder / f"{index}.jpg").open("wb", buffering=0) as file:
                for part in np.array_split(np.frombuffer(data, np.uint8), 3):
                    file.write(part)
                    # One of them stalls for long enough to be taken for finished.
                    time.sleep(3.5 if number == index == 0 else 0.2 + number / 20)

    def watcher():
        return subprocess.Popen(
            [*command, "--run", shown.trained.folder], stdout=subprocess.PIPE, text=True
        )

    with watcher() as first, ThreadPoolExecutor(16) as drones:
        try:
            assert "backlog" in first.stdout.readline()
            flying = [drones.submit(drone, number) for number in range(16)]
            wait_until(lambda: rows(out / "predictions.csv"))
        finally:
            first.kill()
        assert len(rows(out / "predictions.csv")) < 48
    assert all(each.exception() is None for each in flying)
    with watcher() as second:
        try:
            wait_until(lambda: len(rows(out / "predictions.csv")) == 48)
        finally:
            second.send_signal(signal.SIGINT)
        assert "Scored 48 frames" in second.stdout.read()

    scores = {row["file_name"]: float(row["score"]) for row in rows(out / "predictions.csv")}
    assert scores == pytest.approx(expected, abs=1e-4)
    [journal] = (out / ".state").glob("*.jsonl")
    lines = map(json.loads, journal.read_text().split("\n")[1:])
    assert sorted(line["file_name"] for line in lines if "score" in line) == sorted(expected)


def test_a_watch_keeps_archived_frames_follows_renames_and_names_damage(
    flight, predict, monkeypatch
):
    monkeypatch.setattr(watch, "STILL_SECONDS", 0)
    monkeypatch.setattr(watch, "STALLED_SECONDS", 0)
    predict()
    (flight / "frame_01.jpg").unlink()
    (flight / "frame_02.jpg").rename(flight / "renamed.jpg")
    (flight / "cut.jpg").write_bytes((flight / "renamed.jpg").read_bytes()[:9000])
    stop = threading.Event()
    watched = predict(watch=True, stop=stop, report=lambda now: now.backlog or stop.set())
    found = {each.file_name: each for each in watched.predictions}
    assert found["frame_01.jpg"].anomalous and found["cut.jpg"].problem
    assert "frame_02.jpg" not in found and len(found) == 13

"""Kills, full disks, two commands at once, moves, and what earlier releases stored."""

import errno
import itertools
import json
import os
import shutil
import subprocess
import sys
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import pipelines
from curation.files import sole_use
from pipelines import UserError
from pipelines.trunks import _downloaded
from pipelines.workspace import Workspace
from tests.helpers import SMALL_TRUNK, rows, save_flights, save_pair, shape

STORED = Path(__file__).parents[1] / "stored"


def contents(folder):
    files = (path for path in folder.rglob("[!.]*") if path.is_file() and "cache" not in path.parts)
    return {path.relative_to(folder): path.read_bytes() for path in files if path.suffix != ".png"}


def test_a_stop_at_any_write_leaves_old_or_new_files_and_the_next_run_carries_on(
    source, workspace, tmp_path, monkeypatch
):
    monkeypatch.setattr("pipelines.splitting.draw_split", lambda *_: None)  # which is slow
    pipelines.import_labelme(save_flights(source, 3, 3), workspace, anomaly_labels=["weed"])
    (workspace / "decisions.csv").write_text("file_name,decision\nflight-0/frame_1.jpg,drop\n")
    pipelines.build_split(workspace)
    for old, new in ("23", "12", "01"):  # renumbered, so a row that moved twice would be wrong
        for ending in ("jpg", "json"):
            (source / f"flight-0/frame_{old}.{ending}").rename(
                source / f"flight-0/frame_{new}.{ending}"
            )
    save_pair(source, "flight-1/new", [shape("weed")])

    def update(folder):
        pipelines.import_labelme(source, folder)
        pipelines.build_split(folder)
        return contents(folder)

    old, new = contents(workspace), update(shutil.copytree(workspace, tmp_path / "whole"))
    assert b"flight-0/frame_2.jpg,drop" in new[Path("decisions.csv")]
    replace = Path.replace
    for allowed in itertools.count():
        folder, writes = shutil.copytree(workspace, tmp_path / str(allowed)), itertools.count()

        def failing(path, target, writes=writes, allowed=allowed):
            if next(writes) >= allowed:
                raise OSError(errno.ENOSPC, "No space left on device")
            return replace(path, target)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", failing)
            try:
                update(folder)
                break
            except OSError:
                assert all(
                    data in (old.get(name), new[name]) for name, data in contents(folder).items()
                )
        assert update(folder) == new
    assert allowed > 10


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it forks for each kill")
def test_after_a_sigkill_at_each_write_the_commands_end_as_they_would_have(source, tmp_path):
    save_flights(source, 3, 2)
    script = [sys.executable, Path(__file__).with_name("killed.py"), tmp_path]
    kills = subprocess.check_output(script, env=os.environ | {"OMP_NUM_THREADS": "1"}).split()
    assert len(kills) == 6 and min(map(int, kills)) >= 2

    def results(home):
        found = contents(tmp_path / home).items()
        timeless = ("settings.json", "report.html")
        return {
            name: data
            for name, data in found
            if name.name not in timeless and not any(part[0] == "." for part in name.parts)
        }

    assert results("killed") == results("whole")
    for large in ("export", "workspace/runs"):
        assert not list(tmp_path.glob(f"killed/{large}/.unfinished*"))


def test_a_run_that_cannot_be_finished_leaves_no_run(field, monkeypatch):
    before = contents(field / "runs")
    monkeypatch.setattr("pipelines.training.write_report", None)
    with pytest.raises(TypeError):
        pipelines.train(field, trunk=SMALL_TRUNK, steps=1)
    assert contents(field / "runs") == before


def test_commands_that_write_take_turns_and_a_second_training_is_refused(field):
    with ThreadPoolExecutor(1) as other:
        with Workspace(field).writing():
            split = other.submit(pipelines.build_split, field, seed=1)
            assert not threading.Event().wait(1) and Workspace(field).split_settings().seed == 0
        assert split.result().settings.seed == 1
    with sole_use(field / "cache"), pytest.raises(UserError, match="Another curate command"):
        pipelines.train(field, trunk=SMALL_TRUNK)
    with sole_use(field / "cache"):
        assert pipelines.review_outliers(field, app=False).flags


def test_a_moved_workspace_with_a_ruined_cache_trains_offline_and_leaves_its_source_alone(
    source, workspace, tmp_path, monkeypatch
):
    paths = [save_flights(source, 3, 2), *source.rglob("*")]
    # A folder's time shows even a file that came and went, which permissions cannot as root.
    before = [path.stat().st_mtime_ns for path in paths]
    options = {"trunk": SMALL_TRUNK, "steps": 1, "scale": 1}
    first = pipelines.run(source, workspace, anomaly_labels=["weed"], augment="none", **options)
    moved = workspace.rename(tmp_path / "moved")
    for path in (moved / "cache").rglob("*"):
        if path.is_file():
            path.write_bytes(b"\xff" * path.stat().st_size)
    weights = shutil.copy(_downloaded(SMALL_TRUNK), tmp_path / "trunk.safetensors")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "empty"))
    with pytest.raises(UserError, match="--trunk-weights"):
        pipelines.train(moved, **options)
    assert pipelines.train(moved, trunk_weights=weights, **options).scores == first.scores
    pipelines.predict(source, tmp_path / "out", moved, labelme=True)
    assert [path.stat().st_mtime_ns for path in paths] == before


@pytest.mark.parametrize("name", ["format-1", "format-2", "format-3"])
def test_what_a_release_stored_still_opens_and_gives_its_scores(name, tmp_path, monkeypatch):
    """Each archive was written by the release of its format. Never make one again."""
    zipfile.ZipFile(STORED / f"{name}.zip").extractall(tmp_path)
    monkeypatch.chdir(tmp_path)
    before = contents(tmp_path / "workspace/runs")
    status = pipelines.status()
    assert status.decisions == 1 and [run.current for run in status.runs] == [True]
    predicted = pipelines.predict("source", "out", precision="float32").predictions
    stored = {row["file_name"]: float(row["score"]) for row in rows(tmp_path / "predictions.csv")}
    assert {each.file_name: each.score for each in predicted} == pytest.approx(stored, abs=2e-5)

    tested = {
        row["file_name"]
        for row in rows(tmp_path / "workspace/split/split.csv")
        if row["split"] == "test"
    }
    assert set(pipelines.evaluate().scores) == tested
    assert len(pipelines.train(preset="paper", steps=1).scores) > len(tested)
    assert {
        each.file_name for each in pipelines.build_split().places if each.split == "test"
    } == tested
    assert contents(tmp_path / "workspace/runs").items() > before.items()


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("settings.json", json.dumps({"format_version": 99}), "Upgrade cropscout"),
        ("settings.json", json.dumps({"format_version": 1}), "is damaged"),
        ("model.safetensors", "cos\nsystem\n.", "cannot be loaded as safetensors"),
    ],
)
def test_a_newer_or_damaged_run_is_refused(file, content, message, tmp_path):
    zipfile.ZipFile(STORED / "format-1.zip").extractall(tmp_path)
    (tmp_path / "workspace/runs/run-1" / file).write_text(content)
    with pytest.raises(UserError, match=message):
        pipelines.predict(tmp_path / "source", tmp_path / "out", tmp_path / "workspace")

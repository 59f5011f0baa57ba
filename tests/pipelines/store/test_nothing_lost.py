"""Kills, full disks, two commands at once, and moves."""

import errno
import itertools
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import cropscout
from cropscout import UserError
from cropscout.curation.common.files import sole_use
from cropscout.pipelines.features.load_backbone import _downloaded
from cropscout.pipelines.options.model import ModelOptions
from cropscout.pipelines.store.workspace import Workspace
from tests.helpers import (
    SMALL_BACKBONE,
    contents,
    noise,
    save_flights,
    save_pair,
    save_shot,
    shape,
    shot,
)


def test_a_stop_at_any_write_leaves_old_or_new_files_and_the_next_run_carries_on(
    source, workspace, tmp_path, monkeypatch, no_plot
):
    cropscout.import_labelme(save_flights(source, 3, 3), workspace, anomaly_labels=["weed"])
    (workspace / "decisions.csv").write_text("file_name,decision\nflight-0/frame_1.jpg,drop\n")
    cropscout.build_split(workspace)
    for old, new in ("23", "12", "01"):  # renumbered, so a row that moved twice would be wrong
        for ending in ("jpg", "json"):
            (source / f"flight-0/frame_{old}.{ending}").rename(
                source / f"flight-0/frame_{new}.{ending}"
            )
    save_pair(source, "flight-1/new", [shape("weed")])

    def update(folder):
        cropscout.import_labelme(source, folder)
        cropscout.build_split(folder)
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
    save_shot(tmp_path / "flown/a.jpg", noise(0), shot(0, 0))
    script = [sys.executable, Path(__file__).with_name("killed.py"), tmp_path]
    kills = subprocess.check_output(script, env=os.environ | {"OMP_NUM_THREADS": "1"}).split()
    assert len(kills) == 8 and min(map(int, kills)) >= 2

    def results(home):
        found = contents(tmp_path / home).items()
        timeless = ("settings.json", "report.html")
        return {name: data for name, data in found if name.name not in timeless}

    assert results("killed") == results("whole")
    for large in ("export", "workspace/runs"):
        assert not list(tmp_path.glob(f"killed/{large}/.unfinished*"))


def test_a_run_that_cannot_be_finished_leaves_no_run(field, monkeypatch):
    before = contents(field / "runs")
    monkeypatch.setattr("cropscout.pipelines.training.save_run.write_report", None)
    with pytest.raises(TypeError):
        cropscout.train(field, trunk=SMALL_BACKBONE, steps=1)
    assert contents(field / "runs") == before


def test_commands_that_write_take_turns_and_a_second_training_is_refused(field):
    with ThreadPoolExecutor(1) as other:
        with Workspace(field).writing():
            split = other.submit(cropscout.build_split, field, seed=1)
            assert not threading.Event().wait(1) and Workspace(field).split_settings().seed == 0
        assert split.result().settings.seed == 1
    with sole_use(field / "cache"), pytest.raises(UserError, match="Another curate command"):
        cropscout.train(field, trunk=SMALL_BACKBONE)
    with sole_use(field / "cache"):
        assert cropscout.review_outliers(field, app=False).issues


def test_a_moved_workspace_with_a_ruined_cache_trains_offline_and_leaves_its_source_alone(
    source, workspace, tmp_path, monkeypatch
):
    paths = [save_flights(source, 3, 2), *source.rglob("*")]
    # A folder's time shows even a file that came and went, which permissions cannot as root.
    before = [path.stat().st_mtime_ns for path in paths]
    options = {"trunk": SMALL_BACKBONE, "steps": 1, "scale": 1}
    first = cropscout.run(source, workspace, anomaly_labels=["weed"], augment="none", **options)
    moved = workspace.rename(tmp_path / "moved")
    for path in (moved / "cache").rglob("*"):
        if path.is_file():
            path.write_bytes(b"\xff" * path.stat().st_size)
    weights = shutil.copy(_downloaded(SMALL_BACKBONE), tmp_path / "backbone.safetensors")
    pixels = shutil.copy(_downloaded(ModelOptions.pixel_network), tmp_path / "pixels.safetensors")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "empty"))
    with pytest.raises(UserError, match="--trunk-weights"):
        cropscout.train(moved, **options)
    options["trunk_weights"] = weights
    with pytest.raises(UserError, match="--pixel-weights"):
        cropscout.train(moved, **options)
    assert cropscout.train(moved, pixel_weights=pixels, **options).scores == first.scores
    cropscout.predict(source, tmp_path / "out", moved, labelme=True)
    assert [path.stat().st_mtime_ns for path in paths] == before

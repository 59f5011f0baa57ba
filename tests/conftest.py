import os
import shutil
import signal
import subprocess
import sys
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings

import cropscout
from cropscout.curation.app.database import private_fiftyone
from tests.helpers import SMALL_BACKBONE, save_flights

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job's children ignore it
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.pop("CURATE_WORKSPACE", None)


@pytest.fixture
def source(tmp_path):
    return tmp_path / "source"


@pytest.fixture
def workspace(tmp_path):
    return tmp_path / "workspace"


@pytest.fixture
def curate(tmp_path):
    """Runs the real command in the test's folder."""

    def run(*words, status=0):
        command = [sys.executable, "-m", "cropscout", *map(str, words)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stderr
        return done.stderr if status else done.stdout

    return run


@pytest.fixture(scope="session")
def shown(tmp_path_factory):
    """The demo, on a small backbone. Tests that change its workspace take `field`."""
    return cropscout.demo(tmp_path_factory.mktemp("demo"), trunk=SMALL_BACKBONE, steps=40)


@pytest.fixture
def field(shown, tmp_path):
    """A copy of the demo's workspace. Files are only ever replaced, so links will do."""
    original = shown.trained.workspace.folder
    locks = shutil.ignore_patterns(".*.lock", "decisions.csv")
    return shutil.copytree(original, tmp_path / "field", copy_function=os.link, ignore=locks)


@pytest.fixture(scope="session")
def tiny_run(tmp_path_factory):
    """A run that has learnt nothing, flags most frames, and predicts in milliseconds."""
    folder = tmp_path_factory.mktemp("tiny")
    source, options = save_flights(folder / "source"), {"preset": "paper", "steps": 1}
    return cropscout.run(source, folder / "workspace", anomaly_labels=["weed"], **options).folder


@pytest.fixture
def no_plot(monkeypatch):
    """split.png takes longer than all the rest of a small split."""
    monkeypatch.setattr("cropscout.pipelines.split.draw_split", lambda *_: None)


@pytest.fixture(scope="session")
def fiftyone_database(tmp_path_factory):
    with (
        mock.patch.dict(os.environ),
        private_fiftyone(tmp_path_factory.mktemp("fiftyone")) as module,
    ):
        yield module


@pytest.fixture
def fiftyone(fiftyone_database):
    yield fiftyone_database
    fiftyone_database.delete_datasets("*")

"""cropscout takes one import name, so a user's files can have any other."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from tests.helpers import save_flights

ROOT = Path(__file__).parents[1]
SCRIPT = """
import curation, model, pipelines
import cropscout

trained = cropscout.run("source", anomaly_labels=["weed"], preset="paper", steps=1)
assert curation.MINE and model.MINE and pipelines.MINE and trained.scores
print(cropscout.pipelines.__file__)
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    [built] = WheelBuilder(str(ROOT)).build(
        directory=str(tmp_path_factory.mktemp("wheel")), versions=["standard"]
    )
    return zipfile.ZipFile(built)


def test_the_wheel_has_one_package_with_its_pages_and_buttons(wheel):
    names = wheel.namelist()
    assert {name.split("/")[0] for name in names if ".dist-info" not in name} == {"cropscout"}
    assert len(names) == len(set(names))
    assert "cropscout/curation/app/plugins/buttons/assets/keep.svg" in names


@pytest.mark.parametrize("install", ["editable", "wheel"])
def test_a_script_beside_the_users_own_modules_trains(install, wheel, source, tmp_path):
    save_flights(source, 3, 2)
    for name in ("curation", "model", "pipelines"):
        (tmp_path / f"{name}.py").write_text("MINE = True")
    (tmp_path / "script.py").write_text(SCRIPT)
    (tmp_path / "cropscout").mkdir()  # as a clone beside the script would be
    site = tmp_path / "site"
    if install == "wheel":
        wheel.extractall(site)
    environment = os.environ | {"PYTHONPATH": str(site)}
    used = subprocess.check_output(
        [sys.executable, "script.py"], cwd=tmp_path, env=environment, text=True
    )
    assert Path(used.strip()).is_relative_to(site if install == "wheel" else ROOT)

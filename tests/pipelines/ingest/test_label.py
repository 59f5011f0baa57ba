import sys

import pytest

from cropscout import label
from cropscout.pipelines.ingest.label import file_filter
from tests.helpers import classes_of, save_image, save_pair

# In place of a person at LabelMe's window: ticks the last flag of each frame that its list shows.
TICKER = f"""#!{sys.executable}
import json, pathlib, re, sys
config = json.load(open(sys.argv[3]))
for path in pathlib.Path(sys.argv[1]).rglob("*.jpg"):
    if re.search(config["file_search"], str(path)):
        content = dict(shapes=[], imagePath=path.name, flags={{config["flags"][-1]: True}})
        path.with_suffix(".json").write_text(json.dumps(content))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="the stand-in is a script")
def test_labelme_gets_the_frames_without_a_verdict_and_its_work_is_imported(
    source, workspace, tmp_path, monkeypatch
):
    (program := tmp_path / "labelme").write_text(TICKER)
    program.chmod(0o755)
    monkeypatch.setattr("cropscout.pipelines.ingest.label._find_labelme", lambda: str(program))
    save_image(source / "Field [2]/a.jpg")
    save_pair(source, "old/Field [2]/a", flags={"normal": True, "anomalous": False})
    save_pair(source, "unticked", flags={"normal": False, "anomalous": False})
    broken = save_pair(source, "broken")
    broken.write_text("{")
    assert classes_of(label(source, workspace)) == {
        "Field [2]/a.jpg": True,
        "old/Field [2]/a.jpg": False,
        "unticked.jpg": True,
    }
    assert broken.read_text() == "{"


def test_the_filter_never_outgrows_labelmes_search_box(source):
    pattern, count = file_filter(source, [f"flight/DJI_{n:05}.JPG" for n in range(5000)])
    assert len(pattern) < 32767 and 1000 < count < 5000

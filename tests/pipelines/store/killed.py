"""Kills each command at its first write, then at its second, and so on until it gets through.

Run as a script, on a folder with `source` and `flown`: forking a warm process makes attempts quick.
"""

import itertools
import json
import os
import signal
import sys
import traceback
from pathlib import Path

import cv2

import cropscout

DECIDED = "file_name,decision\nflight-0/frame_1.jpg,drop\n"


def commands(home):
    (workspace := home / "workspace").mkdir(parents=True)
    (workspace / "decisions.csv").write_text(DECIDED)
    yield lambda: cropscout.import_labelme("source", workspace, anomaly_labels=["weed"])
    yield lambda: cropscout.review_outliers(workspace, app=False)
    yield lambda: cropscout.build_split(workspace, augment="none", export=home / "export")
    yield lambda: cropscout.train(workspace, preset="paper", steps=2)
    yield lambda: cropscout.evaluate(workspace)
    yield lambda: cropscout.predict("source/flight-1", home / "out", workspace, labelme=True)
    yield lambda: cropscout.predict("flown", home / "map", workspace)
    yield lambda: cropscout.prescribe(home / "map", 100)


def survives(command, allowed):
    if child := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, -signal.SIGKILL)
        return not status
    writes = itertools.count()

    def kill(event, _):
        if event == "os.rename" and next(writes) >= allowed:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(kill)
    try:
        command()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    cv2.setNumThreads(0)  # a pool of threads does not survive a fork
    for command in commands(Path("whole")):
        command()
    for command in commands(home := Path("killed")):
        for allowed in itertools.count():
            if survives(command, allowed):
                break
            assert (home / "workspace/decisions.csv").read_text() == DECIDED
            for path in home.rglob("[!.]*.json"):
                if not any(part.startswith(".") for part in path.parts):
                    json.loads(path.read_bytes())
        print(allowed)

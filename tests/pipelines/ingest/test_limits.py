"""Input past a stated limit is refused by name, in a process with little memory."""

import io
import os
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from PIL import Image

from tests.helpers import as_base64, rows, save_label, save_pair, shape

resource = pytest.importorskip("resource")
CAP = 700 * 2**20
PER_CORE = ("OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM", "MALLOC_ARENA_MAX")


def capped(*words):
    command = [sys.executable, "-m", "cropscout", *map(str, words)]
    done = subprocess.run(
        command,
        capture_output=True,
        text=True,
        env=os.environ | dict.fromkeys(PER_CORE, "1"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP)),
    )
    assert "Traceback" not in done.stderr and done.returncode in (0, 1), done.stderr
    return done


def sparse(path, megabytes):
    with path.open("wb") as file:
        file.truncate(megabytes * 10**6)
    return path


def claiming(width, height):
    """A small PNG whose header gives this size."""
    Image.new("L", (1, 1)).save(buffer := io.BytesIO(), "PNG")
    data = buffer.getvalue()
    header = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


def test_each_file_past_a_limit_is_logged_and_the_rest_go_on(source, workspace):
    scribble = np.random.default_rng(0).uniform(-5, 60, (100_001, 2)).round(1).tolist()
    comb = [[x, 4000 * (x % 2)] for x in range(2000)] + [[1999, 4090], [0, 4090]]
    specks = np.zeros((400, 400), np.uint8)
    specks[::2, ::2] = 1
    shapes = {
        "points": shape(points=scribble, shape_type="polygon"),
        "tangle": shape(points=scribble[:-1], shape_type="polygon"),
        "far": shape(points=[[0, 0], [1e8, 9]]),
        "specks": shape(points=[[0, 0], [399, 399]], shape_type="mask", mask=as_base64(specks)),
    }
    for name, each in shapes.items():
        save_pair(source, name, [each])
    Image.new("L", (2048, 4096)).save(source / "comb.jpg")
    save_label(source / "comb.json", [shape(points=comb, shape_type="polygon")], size=None)
    save_pair(source, "shapes", [{}] * 100_001)
    save_pair(source, "good", [shape()])
    (source / "pixels.png").write_bytes(claiming(60_000, 60_000))
    (source / "nested.json").write_text("[" * 10**6)
    sparse(source / "bytes.json", 900)
    sparse(source / "text.json", 51)

    done = capped("import-labelme", source, "-w", workspace, "--anomaly-label", "weed")
    assert "Imported 6 frames" in done.stdout
    details = {row["path"]: row["detail"] for row in rows(workspace / "import-log.csv")}
    for name, reason in {
        "points.json": "at most 100,000",
        "tangle.json": "crosses itself",
        "far.json": "coordinate of 1e+08",
        "specks.json": "10,000 parts",
        "comb.json": "5,000,000 px",
        "shapes.json": "100,000 shapes",
        "pixels.png": "250 megapixels",
        "nested.json": "recursion",
        "bytes.json": "500 MB",
        "text.json": "50 MB",
    }.items():
        assert reason in details[name]

    sparse(workspace / "decisions.csv", 900)
    assert "200 MB" in capped("status", "-w", workspace).stderr
    coco = sparse(source / "coco.json", 1001)
    assert "1000 MB" in capped("import-coco", coco, "-w", workspace / "other").stderr

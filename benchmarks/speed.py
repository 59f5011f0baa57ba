"""Times cropscout and its peers on the same work: whole commands, start-up included.

    python benchmarks/speed.py datasets /tmp/bench --peers /tmp/peers/bin [ROW...]

`datasets` holds soy-weeds and DJI_0018.JPG. Generated data is kept in the second folder. The peers'
environment has labelme2coco and cleanvision; it is apart because they depend on opencv-python.
"""

import argparse
import json
import multiprocessing
import shutil
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import generated
import limits
from timing import curate, timed

PEERS = Path(__file__).with_name("peers")
WEEDS = ("--anomaly-label", "*weed*")
HELD_VIDEO = "GX010220"
PREDICTED_FRAMES, FRAME_SECONDS = 32, 30


def apart(work, *arguments):
    """In a process of its own, since a child's peak memory starts at its parent's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


class Bench:
    def __init__(self, data, kept, peers, scratch):
        self.soy, self.photo = data / "soy-weeds", next(data.rglob("DJI_0018.JPG"))
        self.kept, self.peers, self.scratch = kept, peers, scratch

    def made(self, name, make, *arguments):
        if not (folder := self.kept / name).exists():
            apart(make, folder, *arguments)
        return folder

    def new(self):
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def mosaics(self):
        return self.made("mosaics", generated.mosaics, self.photo, PREDICTED_FRAMES)

    def row_import(self):
        for folder in (
            self.made("embedded", generated.season, 6803, True),
            self.made("plain", generated.season, 6803, False),
            self.made("soy-ten-times", generated.repeated, self.soy, 10),
        ):
            peer = timed("labelme2coco", self.peers / "labelme2coco", folder, self.new())
            ours = curate("import", "import-labelme", folder, *WEEDS, "-w", self.new())
            print(f"{folder.name}: {peer / ours:.1f}x")

    def row_screening(self):
        for folder in (self.mosaics(), self.soy):
            workspace, script = self.new(), PEERS / "cleanvision_screen.py"
            curate("import", "import-labelme", folder, *WEEDS, "-w", workspace)
            peer = timed("cleanvision", self.peers / "python", script, folder, self.new() / "found")
            ours = curate("screening", "review-outliers", "--no-app", "-w", workspace)
            limit = apart(limits.decoding_seconds, folder)
            print(f"{folder.name}: {peer / ours:.1f}x; decoding alone takes {limit:.1f} s")

    def row_training(self):
        first = self.new()
        curate(
            "from folder to model", "run", self.soy, *WEEDS, "--test", f"*{HELD_VIDEO}", "-w", first
        )

        name = next(self.soy.rglob("*.jpg")).relative_to(self.soy).as_posix()
        (first / "decisions.csv").write_text(f"file_name,decision\n{name},drop\n")
        curate("split", "build-split", "-w", first)
        before = set((first / "cache/tokens").iterdir())
        curate("train after one decision", "train", "-w", first)
        print(f"sections embedded anew: {len(set((first / 'cache/tokens').iterdir()) - before)}")

    def row_usual(self):
        """A few hundred frames of the usual size, from folder to model; the run is kept."""
        folder = self.made("flights", generated.mosaics, self.photo, 200)
        shutil.rmtree(workspace := self.kept / "usual", ignore_errors=True)
        curate("run, 200 of 8192x4096", "run", folder, *WEEDS, "-w", workspace)

    def row_predict(self):
        if not (run := self.kept / "usual/runs/run-1").exists():
            self.row_usual()
        folder = self.mosaics()
        scale = json.loads((run / "settings.json").read_bytes())["scale"]
        peer = timed("the segmenter", sys.executable, PEERS / "segmenter.py", folder, scale)
        words = "predict", folder, "--run", run, "--out", self.new()
        ours, start_up = curate("predict", *words), curate("again, with nothing to score", *words)
        limit = apart(limits.multiplying_seconds, run, PREDICTED_FRAMES)
        print(f"predict: {peer / ours:.1f}x; the backbone's int8 products alone take {limit:.0f} s")
        print(f"drones kept up with: {FRAME_SECONDS * PREDICTED_FRAMES / (ours - start_up):.1f}")

    def row_start(self):
        workspace = self.new()
        season = self.made("plain", generated.season, 6803, False)
        curate("import", "import-labelme", season, *WEEDS, "-w", workspace)
        for _ in range(2):  # the first warms the disk's cache
            timed("import pandas", sys.executable, "-c", "import pandas")
            curate("--help", "--help")
            curate("status, 6,803 frames", "status", "-w", workspace)

    def row_scale(self):
        times = []
        for count in (6_800, 68_000):
            folder, workspace = self.made(f"small-{count}", generated.small, count), self.new()
            print(f"{count:,} frames")
            times.append(
                {
                    "import": curate("import", "import-labelme", folder, *WEEDS, "-w", workspace),
                    "screening": curate(
                        "screening", "review-outliers", "--no-app", "-w", workspace
                    ),
                    "split": curate("split", "build-split", "-w", workspace),
                    "App": curate("App", "review-outliers", "-w", workspace, until="The App is at"),
                }
            )
        print(", ".join(f"{name} {times[1][name] / times[0][name]:.1f}x" for name in times[0]))


def main():
    rows = [name.removeprefix("row_") for name in vars(Bench) if name.startswith("row_")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("kept", type=Path)
    parser.add_argument("rows", nargs="*", default=rows, help=f"any of {', '.join(rows)}")
    parser.add_argument("--peers", type=Path, required=True)
    options = parser.parse_intermixed_args()
    options.kept.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=options.kept) as scratch:
        bench = Bench(options.data, options.kept, options.peers, scratch)
        for row in options.rows:
            print(f"== {row}", flush=True)
            getattr(bench, f"row_{row}")()


if __name__ == "__main__":
    main()

"""What was found in each frame, and the journal that keeps it across restarts."""

import shutil
from pathlib import Path

import msgspec
from msgspec import Struct

from cropscout.curation.coco import Frame
from cropscout.curation.common.errors import UserError
from cropscout.curation.common.files import digest, suffix
from cropscout.pipelines.store.runs import REPORT, SETTINGS

HEAT_MAPS, DRAFTS, SECOND_DRAFTS, STATE = "heat-maps", "drafts", "drafts-second-view", ".state"
TABLE, FRAMES, REGIONS = "predictions.csv", "frames.json", "regions.json"
GEOJSON, KML = "anomalies.geojson", "anomalies.kml"


class Region(Struct, array_like=True):
    """In the frame's pixels. `outline` is a COCO polygon."""

    score: float
    centre: tuple[float, float]
    outline: list[float]


class Finding(Struct, omit_defaults=True):
    """`stamp` is that of its files when they were read. With a `problem`, it was not scored.

    `novelty` is over 1 for a frame unlike any in training.
    """

    file_name: str
    stamp: str
    problem: str = ""
    frame: Frame | None = None
    score: float | None = None
    anomalous: bool | None = None
    regions: list[Region] = []
    rescaling: float = 1.0
    novelty: float = msgspec.field(default=0.0, name="strangeness")


class OutFolder:
    """The files of `--out`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.state = folder / STATE
        self.own = [folder / name for name in (HEAT_MAPS, DRAFTS, SECOND_DRAFTS)]

    def claim(self) -> None:
        """Files of our names are replaced only in a folder that predictions were written to."""
        ours = self.state.exists() or (self.folder / TABLE).exists()
        for name in () if ours else (SETTINGS, REPORT, HEAT_MAPS, FRAMES, REGIONS, GEOJSON, KML):
            if (self.folder / name).exists():
                raise UserError(
                    f"{self.folder} holds a {name} that predict did not write. "
                    "Give --out a folder of its own."
                )
        self.state.mkdir(parents=True, exist_ok=True)

    def heat_map(self, file_name: str) -> Path:
        return self.folder / HEAT_MAPS / (file_name + ".jpg" * (suffix(file_name) != ".jpg"))

    def crop(self, file_name: str, region: int) -> Path:
        return self.state / "pictures" / f"{digest(file_name)}-{region}.jpg"

    def features(self, fingerprint: str) -> Path:
        return self.state / "features" / f"{fingerprint}.npy"


class Journal:
    """A line is added for each frame as it is scored, in a file for each process.

    `identity` changes with the run and the options, and then the work starts afresh.
    """

    def __init__(self, out: OutFolder, identity: str, process: int) -> None:
        self._out, self._identity = out, identity
        self._file = out.state / f"{identity}-{process}.jsonl"

    def clear_others(self) -> None:
        if any(
            not path.name.startswith(self._identity) for path in self._out.state.glob("*.jsonl")
        ):
            shutil.rmtree(self._out.folder / HEAT_MAPS, ignore_errors=True)
            shutil.rmtree(self._out.state)
        self._out.state.mkdir(exist_ok=True)

    def add(self, finding: Finding) -> None:
        with self._file.open("ab") as file:
            # The line break comes first, to end a line that a kill has cut.
            file.write(b"\n" + msgspec.json.encode(finding))

    def read(self) -> dict[tuple[str, str], Finding]:
        """By file name and stamp."""
        found: dict[tuple[str, str], Finding] = {}
        for path in sorted(self._out.state.glob(f"{self._identity}-*.jsonl")):
            with path.open("rb") as file:
                for line in file:
                    try:
                        finding = msgspec.json.decode(line, type=Finding)
                    except ValueError:
                        continue
                    key = finding.file_name, finding.stamp
                    if key not in found or found[key].problem:
                        found[key] = finding
        return found

"""What was found in each picture, and the journal that keeps it for good."""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from cropscout.curation.coco import Frame
from cropscout.curation.screening.quality import Quality
from cropscout.pipelines.features.regions import Region
from cropscout.pipelines.prediction.out_folder import OutFolder

HEAT = "heat"


class Finding(Struct, omit_defaults=True):
    """One look at one file, whose `stamp` it has. Without a `frame`, it could not be scored.

    `scorer` stands for the run and the options, and `key` for all that the score depends on.
    `novelty` is over 1 for a frame unlike any in training. It has `regions` whatever its verdict,
    since the threshold may change. They were outlined at `cut`, among the run's `classes`.
    Where part of the frame is empty, `data` is the rest, as WKB in shares of its sides.
    """

    file_name: str
    stamp: str
    problem: str = ""
    frame: Frame | None = None
    score: float | None = None
    anomalous: bool | None = None
    regions: list[Region] = []
    classes: list[str] = []
    cut: float = 0.5
    data: bytes = b""
    rescaling: float = 1.0
    novelty: float = msgspec.field(default=0.0, name="strangeness")
    quality: Quality | None = None
    heat_digest: str = ""
    folder: str = ""
    scorer: str = ""
    key: str = ""
    time_ns: int = 0

    def judged(self, threshold: float) -> "Finding":
        return self if self.score is None else replace(self, anomalous=self.score >= threshold)


class Journal:
    """A line is added for each file as it is scored, in a file for each process."""

    def __init__(self, out: OutFolder, process: int) -> None:
        self._state, self._file = out.state, out.state / f"findings-{process}.jsonl"

    def add(self, finding: Finding) -> Finding:
        finding = replace(finding, time_ns=time.time_ns())
        self._state.mkdir(parents=True, exist_ok=True)
        with self._file.open("ab") as file:
            # The line break comes first, to end a line that a kill has cut.
            file.write(b"\n" + msgspec.json.encode(finding))
        return finding

    def read(self) -> list[Finding]:
        """The oldest first."""
        found = read_findings(self._state.glob("findings-*.jsonl"))
        return sorted(found, key=lambda each: each.time_ns)


def read_findings(paths: Iterable[Path]) -> Iterator[Finding]:
    """Those that were scored: a problem may have passed."""
    for path in sorted(paths):
        with path.open("rb") as file:
            for line in file:
                with suppress(ValueError):
                    if (finding := msgspec.json.decode(line, type=Finding)).frame:
                        yield finding

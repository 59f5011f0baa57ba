"""The files of `predict --out`."""

from pathlib import Path
from typing import TypeVar

from cropscout.curation.common.files import read_json, suffix
from cropscout.curation.common.outputs import Outputs
from cropscout.pipelines.store.runs import REPORT

T = TypeVar("T")
HEAT_MAPS, DRAFTS, SECOND_DRAFTS, STATE = "heat-maps", "drafts", "drafts-second-view", ".state"
TABLE, FRAMES, REGIONS = "predictions.csv", "frames.json", "regions.json"
GEOJSON, KML = "anomalies.geojson", "anomalies.kml"
OPTIONS, DRAFTED = f"{STATE}/options.json", f"{STATE}/drafted.json"
RESULTS = (TABLE, FRAMES, REGIONS, GEOJSON, KML, REPORT)


class OutFolder:
    """`state` has the findings with their pictures. All else is written from those."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.state = folder / STATE
        self.outputs = Outputs(folder)

    def picture(self, key: str, which: int | str) -> Path:
        """A finding's heat map, over its frame or bare, or the crop of one of its regions."""
        return self.state / "pictures" / f"{key}-{which}.jpg"

    def features(self, pixels_key: str) -> Path:
        return self.state / "features" / f"{pixels_key}.npy"

    def stored(self, name: str, kind: type[T]) -> T:
        return read_json(path, kind) if (path := self.folder / name).exists() else kind()


def heat_map_name(file_name: str) -> str:
    return f"{HEAT_MAPS}/{file_name}" + ".jpg" * (suffix(file_name) != ".jpg")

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
PATCHES, SEEN, AREAS = "patches.geojson", "seen.geojson", "areas.csv"
HEAT_TIF, MOSAIC, PRESCRIPTION = "heat.tif", "mosaic.tif", "prescription"
VIDEO_FRAMES = "frames"
FIRST_RESULTS = (TABLE, FRAMES, REGIONS, GEOJSON, KML, REPORT)  # which release 0.3.0 wrote too
RESULTS = (*FIRST_RESULTS, PATCHES, SEEN, AREAS, HEAT_TIF, MOSAIC)


class OutFolder:
    """`state` has the findings with their pictures. All else is written from those."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.state = folder / STATE
        self.outputs = Outputs(folder)

    def picture(self, key: str, which: int | str) -> Path:
        """A finding's heat map over its frame, or the crop of one of its regions."""
        return self.state / "pictures" / f"{key}-{which}.jpg"

    def probabilities(self, key: str) -> Path:
        """A finding's, with each class below the last."""
        return self.state / "pictures" / f"{key}-classes.png"

    def features(self, pixels_key: str) -> Path:
        return self.state / "ground" / f"{pixels_key}.npy"

    def thumbnail(self, pixels_key: str) -> Path:
        return self.state / "ground" / f"{pixels_key}.jpg"

    def stored(self, name: str, kind: type[T]) -> T:
        return read_json(path, kind) if (path := self.folder / name).exists() else kind()


def heat_map_name(file_name: str) -> str:
    return f"{HEAT_MAPS}/{file_name}" + ".jpg" * (suffix(file_name) != ".jpg")

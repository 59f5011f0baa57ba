"""`curate prescribe`."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import shapely

from cropscout.curation.common.errors import UserError
from cropscout.curation.common.files import fold, read_json
from cropscout.curation.common.outputs import Outputs
from cropscout.curation.common.tables import read_table
from cropscout.curation.common.text import area_in_words, count, some
from cropscout.curation.geo.spraying import LocalGrid, fields_flown, zones_of
from cropscout.curation.geo.uncertainty import GPS_METRES
from cropscout.curation.geo.vectors import polygons_in, read_shapes
from cropscout.pipelines.options.base import takes
from cropscout.pipelines.options.prescription import SQUARE_METRES, PrescribeOptions
from cropscout.pipelines.prediction.out_folder import (
    AREAS,
    MOSAIC,
    PATCHES,
    PRESCRIPTION,
    SEEN,
    OutFolder,
)
from cropscout.pipelines.prescription.machine_files import write_machine_files
from cropscout.pipelines.prescription.picture import draw_zones

MIN_BUFFER = 0.5  # metres: the sprayer has errors of its own
SLIVER = 0.005  # metres; rounding leaves such between two shapes that share an edge


@dataclass(frozen=True)
class Prescribed:
    """`product` is in the rate's unit of amount, and `saved` is against spraying all the field.

    `buffer` is the usual one, in metres.
    """

    folder: Path
    labels: list[str]
    rate: float
    unit: str
    buffer: float
    cell: float
    field_ha: float
    treated_ha: float
    unseen_ha: float
    product: float
    saved: float
    notices: list[str]

    def in_words(self) -> str:
        amount = f"{float(f'{self.product:.3g}'):,g} {self.unit.partition('/')[0]}"
        return (
            f"Spray {_hectares(self.treated_ha)} of {_hectares(self.field_ha)} at {self.rate:g} "
            f"{self.unit}. That takes {amount}, and saves {self.saved:.0%}."
        )


class _Described(msgspec.Struct):
    description: str = ""


@takes(PrescribeOptions)
def prescribe(options: PrescribeOptions) -> Prescribed:
    """Write a spray map from the patches in a folder of predictions."""
    source = OutFolder(Path(options.predictions).expanduser())
    folder = Path(options.out).expanduser() if options.out else source.folder / PRESCRIPTION
    seen, checked = _seen_ground(source)
    grid = LocalGrid.around(seen)
    seen, notices = grid.metres(seen), list[str]()
    field = _field(options, grid, seen, notices)

    shapes, columns = read_shapes(source.folder / PATCHES, ["label", "uncertainty_m"])
    found = ["" if each is None else str(each) for each in columns["label"]]
    labels = _chosen(options.labels, source, found)
    chosen = np.array([each in labels for each in found], bool)
    errors = np.nan_to_num(np.array(columns["uncertainty_m"], float)[chosen], nan=GPS_METRES)
    buffers = (
        errors.clip(min=MIN_BUFFER)
        if options.buffer is None
        else np.full(len(errors), options.buffer)
    )
    targets = shapely.buffer(shapely.make_valid(grid.metres(shapes[chosen])), buffers, quad_segs=4)
    unseen = polygons_in(field - grid.metres(checked))
    unseen = unseen[~shapely.is_empty(shapely.buffer(unseen, -SLIVER))]
    if unseen_m2 := float(shapely.area(unseen).sum()):
        notices.append(
            f"{area_in_words(unseen_m2)} of the field was not seen clearly, and "
            + (
                "is sprayed. --no-spray-unseen leaves it out."
                if options.spray_unseen
                else "is NOT sprayed."
            )
        )
    zones = zones_of(
        polygons_in([*targets, *(unseen if options.spray_unseen else [])]), field, options.cell
    )
    if cautions := read_json(source.folder / PATCHES, _Described).description:
        notices.append(cautions)

    done = Prescribed(
        folder,
        labels,
        options.rate,
        options.unit,
        float(np.median(buffers)) if len(buffers) else options.buffer or 0.0,
        options.cell,
        field.area / 1e4,
        zones.sprayed.area / 1e4,
        unseen_m2 / 1e4,
        options.rate * zones.sprayed.area / SQUARE_METRES[options.unit.partition("/")[2]],
        max(0.0, 1 - zones.sprayed.area / field.area),
        notices,
    )
    with Outputs(folder).update() as update:
        write_machine_files(
            update, grid, field, zones, done.rate, done.unit, [done.in_words(), *notices]
        )
        shown = [
            grid.degrees(each) for each in (field, zones.sprayed, shapely.multipolygons(unseen))
        ]
        draw_zones(update.path("prescription.png"), source.folder / MOSAIC, done.in_words(), *shown)
    return done


def _seen_ground(source: OutFolder) -> tuple[Any, Any]:
    """All of it, and what good pictures show."""
    if source.folder.is_dir():
        source.outputs.finish()
    if not (source.folder / SEEN).exists():
        raise UserError(
            f"{source.folder} has no map. Name the --out of curate predict; if an earlier release "
            "wrote it, run that command again."
        )
    shapes, columns = read_shapes(source.folder / SEEN, ["checked"])
    if not len(parts := polygons_in(shapes)):
        raise UserError(
            f"No frame in {source.folder} is on the map, so there is nothing to spray by. That "
            "takes a GPS position, and either a height and a heading or overlapping neighbours."
        )
    checked = polygons_in(shapes[np.array(columns["checked"], bool)])
    return shapely.union_all(parts), shapely.union_all(checked)


def _field(options: PrescribeOptions, grid: LocalGrid, seen: Any, notices: list[str]) -> Any:
    if not options.boundary:
        notices.append(
            "With no --boundary, the field is all that the flight saw, and that may include roads, "
            "water and other people's land."
        )
        return shapely.union_all(
            shapely.polygons(shapely.get_exterior_ring(shapely.get_parts(seen)))
        )
    path = Path(options.boundary).expanduser()
    if not len(fields := polygons_in(grid.metres(read_shapes(path)[0]))):
        raise UserError(f"{path} holds no polygon. Draw the field's boundary as one.")
    if not (flown := fields_flown(fields, seen)).any():
        raise UserError(
            f"The boundary in {path} is {shapely.distance(fields, seen).min():,.0f} m from the "
            "flight. It is another field's, or its latitude and longitude are swapped."
        )
    if not flown.all():
        notices.append(
            f"Left out and NOT sprayed, since the flight saw little or none of them: "
            f"{count(int((~flown).sum()), 'polygon')} of {path.name}, with "
            f"{area_in_words(shapely.area(fields[~flown]).sum())}."
        )
    return shapely.union_all(fields[flown])


def _chosen(patterns: Sequence[str], source: OutFolder, found: Sequence[str]) -> list[str]:
    """A class of the run that was not found is a right answer, and not a slip."""
    rows = (
        read_table(source.folder / AREAS, ["label"]).rows.values()
        if (source.folder / AREAS).exists()
        else []
    )
    known, chosen = list(dict.fromkeys([*(row["label"] for row in rows), *found])), []
    for pattern in patterns:
        own = [each for each in known if fold(each) == fold(pattern)]
        if not (own := own or [each for each in known if fnmatchcase(fold(each), fold(pattern))]):
            raise UserError(f'--label "{pattern}" is none of the classes: {some(known)}.')
        chosen += own
    return list(dict.fromkeys(chosen)) or known


def _hectares(value: float) -> str:
    return f"{value:,.2f} ha" if value >= 1 else f"{value:.3g} ha"

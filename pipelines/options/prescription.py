"""The options of `curate prescribe`."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from typer import Argument

from cropscout.curation.common.errors import UserError
from cropscout.pipelines.options.base import Options, StrPath, option

UNITS = ("L/ha", "mL/ha", "kg/ha", "g/ha", "gal/ac", "oz/ac", "lb/ac")
SQUARE_METRES = {"ha": 10_000, "ac": 4046.8564224}
MIN_CELL, MOST_METRES = 0.05, 100


@dataclass(frozen=True)
class PrescribeOptions(Options):
    predictions: Annotated[
        StrPath, Argument(metavar="PREDICTIONS", help="The --out of curate predict.")
    ]
    rate: Annotated[float, option("How much to apply where it sprays.", "R")]
    _: KW_ONLY
    unit: Annotated[str, option(f"Of the rate: {', '.join(UNITS)}.", "UNIT")] = UNITS[0]
    labels: Annotated[
        Sequence[str],
        option(
            "A class to spray; * and ? are wildcards. Repeat for more.",
            "L",
            "all",
            names=["--label"],
        ),
    ] = ()
    buffer: Annotated[
        float | None,
        option("Metres to spray around each patch.", "M", "the uncertainty of its position"),
    ] = None
    cell: Annotated[
        float, option("The smallest square that the sprayer can switch, in metres.", "M")
    ] = 1.0
    boundary: Annotated[
        StrPath | None,
        option(
            "The field: a shapefile or its zip, GeoJSON, GeoPackage or KML.",
            "FILE",
            "all that was seen",
        ),
    ] = None
    spray_unseen: Annotated[bool, option("Spray the ground in the field that no frame shows.")] = (
        True
    )
    out: Annotated[StrPath | None, option("Gets the files.", "DIR", "PREDICTIONS/prescription")] = (
        None
    )

    def __post_init__(self) -> None:
        if not 0 < self.rate < math.inf:
            raise UserError("--rate is a number above 0, such as 150.")
        spelt = {each.lower(): each for each in UNITS}
        if self.unit.strip().lower() not in spelt:
            raise UserError(f'--unit "{self.unit}" is not known. Use one of {", ".join(UNITS)}.')
        object.__setattr__(self, "unit", spelt[self.unit.strip().lower()])
        if not MIN_CELL <= self.cell <= MOST_METRES:
            raise UserError(f"--cell is in metres, from {MIN_CELL} to {MOST_METRES}.")
        if not 0 <= (self.buffer or 0) <= MOST_METRES:
            raise UserError(f"--buffer is in metres, from 0 to {MOST_METRES}.")

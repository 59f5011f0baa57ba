"""Aligns a flight's frames, fuses them into heat.tif and mosaic.tif, and finds the patches."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
import shapely
from msgspec import Struct

from cropscout.curation.coco import Frame
from cropscout.curation.common.errors import BadFileError, UserError
from cropscout.curation.common.file_cache import FileCache
from cropscout.curation.common.files import digest, file_digest
from cropscout.curation.common.groups import Mask
from cropscout.curation.common.outputs import Update
from cropscout.curation.common.parallel import Track
from cropscout.curation.geo.alignment import Alignment
from cropscout.curation.geo.camera import Poses, poses_from
from cropscout.curation.geo.earth import WGS84, Plane, geocentric
from cropscout.curation.geo.fusion import LEVELS, Bands, write_heat, write_mosaic
from cropscout.curation.geo.patches import patches_in
from cropscout.curation.geo.rasters import Grid, as_webp
from cropscout.curation.geo.warping import Warper
from cropscout.curation.overlap.align_frames import align_frames
from cropscout.pipelines.prediction.journal import Finding
from cropscout.pipelines.prediction.out_folder import HEAT_TIF, MOSAIC, OutFolder
from cropscout.pipelines.prediction.stored_pictures import (
    load_features,
    load_probabilities,
    load_thumbnail,
)

MAP_REACH = 5000  # metres from the middle frame
FEWEST_CELLS = 256  # along a frame
DOUBTFUL_TRUST = 0.001  # so an unaligned frame, and then a poor one, counts where no better looked
PAGE_PIXELS, SITE_GAP = 9e6, 50
FRAMES_IN_MEMORY = 48
_NOTHING = shapely.Polygon().wkb


class StoredPatch(Struct, array_like=True):
    label: str
    score: float
    wkb: bytes


class Overlay(Struct):
    """A part of the mosaic, for the page."""

    bounds: tuple[float, float, float, float]
    webp: bytes


class FieldMap(Struct):
    """It does not depend on the threshold. `rows` and `fused` are of the frames with a position.

    Shapes are in the metres of `epsg`. `files` are the digests of the rasters.
    """

    rows: list[list[float | None]] = []
    fused: list[int] = []
    epsg: int = WGS84
    cell: float = 0.0
    seen_wkb: bytes = _NOTHING
    checked_wkb: bytes = _NOTHING
    patches: list[StoredPatch] = []
    overlays: list[Overlay] = []
    files: dict[str, str] = {}

    @property
    def alignment(self) -> Alignment:
        table = np.array(self.rows or np.zeros((0, 3)), float)
        return Alignment(poses_from(table[:, 3:]), table[:, 0], table[:, 1], table[:, 2] > 0)

    @property
    def seen(self) -> Any:
        return shapely.from_wkb(self.seen_wkb)

    @property
    def checked(self) -> Any:
        """Without the ground that only poor pictures show, which may hide an anomaly."""
        return shapely.from_wkb(self.checked_wkb)


def map_field(update: Update, out: OutFolder, placed: Sequence[Finding], track: Track) -> FieldMap:
    """`placed` have a position. The last map stands while they are the same."""
    known = FileCache(out.state / "map.json")
    key = digest(
        [(each.key, bool(each.problem), each.frame and each.frame.capture) for each in placed]
    )
    found = known.recall(key, FieldMap)
    if found is None or not all(update.has(*each) for each in found.files.items()):
        try:
            found = known.keep(key, _mapped(update, out, placed, track) if placed else FieldMap())
        except BadFileError as error:
            raise UserError(f"{error}.") from error
        known.save()
    update.removed |= {HEAT_TIF, MOSAIC} - found.files.keys()
    return found


def _mapped(update: Update, out: OutFolder, placed: Sequence[Finding], track: Track) -> FieldMap:
    frames, ties = [each.frame for each in placed if each.frame], FileCache(out.state / "ties.json")
    aligned = align_frames(frames, partial(load_features, out), ties, track)
    ties.save()
    found = FieldMap(np.column_stack([*aligned[1:], *aligned.poses]).tolist())
    usable = aligned.poses.projectable & [out.probabilities(each.key).exists() for each in placed]
    if not usable.any():
        return found
    plane, shown = _plane_for(aligned.poses, usable)
    poses, places = plane.cameras(aligned.poses.among(shown))
    poor = np.array([bool(placed[at].problem) for at in shown])
    trust = DOUBTFUL_TRUST ** (2 * poor + (aligned.together[shown] == 1))
    data = {
        row: shapely.from_wkb(placed[at].data) for row, at in enumerate(shown) if placed[at].data
    }
    warper = Warper(poses, places, trust, data)
    if not (in_view := ~shapely.is_empty(warper.footprints)).any():
        return found
    found.epsg, found.fused = plane.epsg, shown[in_view].tolist()
    found.seen_wkb = shapely.union_all(warper.footprints).wkb
    found.checked_wkb = shapely.union_all(warper.footprints[~poor]).wkb
    _add_mosaic(found, update, out, [frames[at] for at in shown], warper, track)
    _add_heat(found, update, out, [placed[at] for at in shown], warper, track)
    return found


def _plane_for(poses: Poses, usable: Mask) -> tuple[Plane, Any]:
    """And the indices of the frames that are near enough to share it."""
    indices = np.flatnonzero(usable)
    places = geocentric(poses.longitude[indices], poses.latitude[indices])
    middle = np.linalg.norm(places - np.median(places, axis=0), axis=1).argmin()
    plane = Plane.around(poses.longitude[indices[middle]], poses.latitude[indices[middle]])
    return plane, indices[np.linalg.norm(places - places[middle], axis=1) < MAP_REACH]


def _add_mosaic(
    found: FieldMap,
    update: Update,
    out: OutFolder,
    frames: Sequence[Frame],
    warper: Warper,
    track: Track,
) -> None:
    picture = lru_cache(FRAMES_IN_MEMORY)(lambda at: load_thumbnail(out, frames[at]))
    side = max(FEWEST_CELLS, *picture(len(frames) // 2).shape)
    ground = found.seen
    grid = Grid.over(ground, found.epsg, warper.usual_side / side)
    write_mosaic(path := update.path(MOSAIC), grid, warper, picture, track)
    near = shapely.get_parts(
        shapely.union_all(shapely.envelope(shapely.buffer(shapely.get_parts(ground), SITE_GAP)))
    )
    sites = shapely.envelope(shapely.intersection(near, ground))
    for site, share in zip(sites, shapely.area(sites) / shapely.area(sites).sum(), strict=True):
        found.overlays.append(Overlay(site.bounds, as_webp(path, site.bounds, PAGE_PIXELS * share)))
    found.files[MOSAIC] = file_digest(path)


def _add_heat(
    found: FieldMap,
    update: Update,
    out: OutFolder,
    findings: Sequence[Finding],
    warper: Warper,
    track: Track,
) -> None:
    classes = list(dict.fromkeys(name for each in findings for name in each.classes))

    @lru_cache(FRAMES_IN_MEMORY)
    def bands(at: int) -> Bands:
        own, heat = findings[at], load_probabilities(out, findings[at])
        outlined = heat.sum(axis=0, dtype=np.uint16) >= max(1, own.cut * LEVELS)
        likeliest = np.where(outlined, heat.argmax(axis=0) if len(heat) > 1 else 0, -1)
        return {
            classes.index(name): np.dstack([band, (likeliest == number) * np.uint8(LEVELS)])
            for number, (name, band) in enumerate(zip(own.classes, heat, strict=True))
            if band.any()
        }

    side = max(FEWEST_CELLS, *load_probabilities(out, findings[len(findings) // 2]).shape[1:])
    grid = Grid.over(found.seen, found.epsg, warper.usual_side / side)
    cut = float(np.median([each.cut for each in findings]))
    cuts = write_heat(path := update.path(HEAT_TIF), grid, warper, classes, bands, cut, track)
    found.cell, found.files[HEAT_TIF] = grid.cell, file_digest(path)
    found.patches = [
        StoredPatch(classes[each.class_number], each.score, each.polygon.wkb)
        for each in patches_in(path, grid, grid.tiles(warper.footprints), cuts)
    ]

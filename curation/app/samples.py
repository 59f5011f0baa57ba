"""What every data set in the App shares: a frame as a sample, and its outlines.

Importing this module loads FiftyOne, which must already have been pointed at a private database.
"""

from pathlib import Path

import fiftyone as fo
import numpy as np

from cropscout.curation.coco import Frame, Polygons

GREY = "#546e7a"


def sample_of(frame: Frame, media: tuple[Path, Path], **fields: object) -> fo.Sample:
    """`media` are the picture for the viewer, and the thumbnail for the grid."""
    return fo.Sample(
        filepath=str(media[0]),
        metadata=fo.ImageMetadata(width=frame.width, height=frame.height),
        thumbnail=str(media[1]),
        file_name=frame.file_name,
        **fields,
    )


def polyline_of(polygons: Polygons, frame: Frame, **fields: object) -> fo.Polyline:
    rings = (np.reshape(polygon, (-1, 2)) / frame.size_wh for polygon in polygons)
    return fo.Polyline(points=[ring.tolist() for ring in rings], closed=True, **fields)


def show_fields(dataset: fo.Dataset, shown: list[str], **colours: object) -> None:
    """Save the App's settings. `colours` are those of FiftyOne's `ColorScheme`."""
    config = dataset.app_config
    config.media_fields, config.grid_media_field = ["filepath", "thumbnail"], "thumbnail"
    config.active_fields = fo.core.odm.dataset.ActiveFields(paths=shown, exclude=False)
    config.color_scheme = fo.ColorScheme(color_pool=[GREY], **colours)
    dataset.save()

"""split.png: the class counts, and where each part's frames lie."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from curation.files import replacing
from curation.splits.overlap import Overlap
from curation.splits.placing import NOWHERE, TEST, TRAIN, VAL, Placing
from curation.splits.table import PARTS, QUESTIONS, Place
from curation.splits.whereabouts import Whereabouts

_COLOURS = {TRAIN: "#0072b2", VAL: "#009e73", TEST: "#d55e00", NOWHERE: "#999999"}
_MAX_FOOTPRINTS = 2000  # more would be a blot


def draw_split(
    path: Path, where: Whereabouts, placing: Placing, places: Sequence[Place], overlap: Overlap
) -> None:
    figure = Figure((11, 4.8), layout="constrained")
    counts, plane = figure.subplots(1, 2, width_ratios=(2, 3))
    figure.suptitle(f"Test is {QUESTIONS[overlap.question]}", fontsize=11)
    _draw_counts(counts, places)
    _draw_frames(plane, where, placing)
    figure.legend(*plane.get_legend_handles_labels(), loc="outside right center", frameon=False)
    with replacing(path, durable=False) as temporary:
        figure.savefig(temporary, dpi=100)


def _draw_counts(axes: Axes, places: Sequence[Place]) -> None:
    tally = Counter((place.split, place.anomalous) for place in places)
    for place in places:
        tally["train,\nas drawn", place.anomalous] += place.copies * (place.split == "train")
    columns = ["train", "train,\nas drawn", *PARTS[1:], "excluded"]
    for offset, name, colour in ((-0.2, "anomalous", "#7a0177"), (0.2, "normal", "#c7c7c7")):
        heights = [tally[column, name == "anomalous"] for column in columns]
        bars = axes.bar(np.arange(len(columns)) + offset, heights, 0.4, color=colour, label=name)
        axes.bar_label(bars, fmt="{:,.0f}", fontsize=8)
    axes.set_xticks(range(len(columns)), columns)
    axes.set(ylabel="frames", ymargin=0.12)
    axes.legend(frameon=False)
    axes.spines[["top", "right"]].set_visible(False)


def _draw_frames(axes: Axes, where: Whereabouts, placing: Placing) -> None:
    """Anomalous frames are filled, and normal ones hollow."""
    mapped = bool(where.ground.known.any())
    layout = where.ground if mapped else where.by_name
    centres = layout.outlines.mean(axis=1)
    if mapped:
        title = "Footprints"
        axes.set(xlabel="metres east", ylabel="metres north")
        axes.set_aspect("equal", adjustable="datalim")
    elif all(places is not None for places in where.grids):
        title = "Tiles, by the numbers in their names"
        axes.set(xticks=[], yticks=[], aspect="equal")
    else:
        centres[:, 0] = centres[:, 0].argsort().argsort()
        centres[:, 1], title = placing.parts, "Frames in order; they have no positions"
        centres[:, 1] += np.where(where.anomalous, 0.12, -0.12)
        axes.set_yticks([NOWHERE, TRAIN, VAL, TEST], ["excluded", *PARTS])
    size = 24 if len(centres) <= _MAX_FOOTPRINTS else 3
    for part, colour in _COLOURS.items():
        own = (placing.parts == part) & layout.known
        if mapped and part != NOWHERE and len(centres) <= _MAX_FOOTPRINTS:
            axes.add_collection(PolyCollection(list(layout.outlines[own]), fc=colour, alpha=0.06))
        style = {"linestyle": "", "marker": "o", "color": colour, "markersize": size**0.5}
        axes.plot(*centres[own & ~where.anomalous].T, mfc="none", **style)
        axes.plot(*centres[own & where.anomalous].T, label=(*PARTS, "excluded")[part], **style)
    axes.set_title(f"{title} (filled: anomalous)", fontsize=10)

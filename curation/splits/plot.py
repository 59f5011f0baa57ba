"""split.png: the class counts, and where each part's frames lie."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from cropscout.curation.common.files import replacing
from cropscout.curation.splits.assign import TEST, TRAIN, UNASSIGNED, VAL, Assignment
from cropscout.curation.splits.frame_index import FrameIndex
from cropscout.curation.splits.overlap import Overlap
from cropscout.curation.splits.table import PARTS, QUESTIONS, SplitRow

_COLOURS = {TRAIN: "#0072b2", VAL: "#009e73", TEST: "#d55e00", UNASSIGNED: "#999999"}
_MAX_FOOTPRINTS = 2000  # more would be a blot


def draw_split(
    path: Path,
    frame_index: FrameIndex,
    assignment: Assignment,
    rows: Sequence[SplitRow],
    overlap: Overlap,
) -> None:
    figure = Figure((11, 4.8), layout="constrained")
    counts, plane = figure.subplots(1, 2, width_ratios=(2, 3))
    figure.suptitle(f"Test is {QUESTIONS[overlap.question]}", fontsize=11)
    _draw_counts(counts, rows)
    _draw_frames(plane, frame_index, assignment)
    figure.legend(*plane.get_legend_handles_labels(), loc="outside right center", frameon=False)
    with replacing(path, durable=False) as temporary:
        figure.savefig(temporary, dpi=100)


def _draw_counts(axes: Axes, rows: Sequence[SplitRow]) -> None:
    tally = Counter((row.split, row.anomalous) for row in rows)
    for row in rows:
        tally["train,\nas drawn", row.anomalous] += row.copies * (row.split == "train")
    columns = ["train", "train,\nas drawn", *PARTS[1:], "excluded"]
    for offset, name, colour in ((-0.2, "anomalous", "#7a0177"), (0.2, "normal", "#c7c7c7")):
        heights = [tally[column, name == "anomalous"] for column in columns]
        bars = axes.bar(np.arange(len(columns)) + offset, heights, 0.4, color=colour, label=name)
        axes.bar_label(bars, fmt="{:,.0f}", fontsize=8)
    axes.set_xticks(range(len(columns)), columns)
    axes.set(ylabel="frames", ymargin=0.12)
    axes.legend(frameon=False)
    axes.spines[["top", "right"]].set_visible(False)


def _draw_frames(axes: Axes, frame_index: FrameIndex, assignment: Assignment) -> None:
    """Anomalous frames are filled, and normal ones hollow."""
    by_pictures = assignment.method == "ground" and not frame_index.positioned
    mapped = by_pictures or bool(frame_index.footprints.known.any())
    layout = frame_index.footprints if mapped else frame_index.by_name
    layout = frame_index.pictures if by_pictures else layout
    centres = layout.outlines.mean(axis=1)
    if by_pictures:
        title = "Frames, laid out by their overlap"
        axes.set(xticks=[], yticks=[])
        axes.set_aspect("equal", adjustable="datalim")
    elif mapped:
        title = "Footprints"
        axes.set(xlabel="metres east", ylabel="metres north")
        axes.set_aspect("equal", adjustable="datalim")
    elif frame_index.tiled:
        title = "Tiles, by the numbers in their names"
        axes.set(xticks=[], yticks=[], aspect="equal")
    else:
        centres[:, 0] = centres[:, 0].argsort().argsort()
        centres[:, 1], title = assignment.parts, "Frames in order; they have no positions"
        centres[:, 1] += np.where(frame_index.anomalous, 0.12, -0.12)
        axes.set_yticks([UNASSIGNED, TRAIN, VAL, TEST], ["excluded", *PARTS])
    size = 24 if len(centres) <= _MAX_FOOTPRINTS else 3
    for part, colour in _COLOURS.items():
        own = (assignment.parts == part) & layout.known
        if mapped and part != UNASSIGNED and len(centres) <= _MAX_FOOTPRINTS:
            axes.add_collection(PolyCollection(list(layout.outlines[own]), fc=colour, alpha=0.06))
        style = {"linestyle": "", "marker": "o", "color": colour, "markersize": size**0.5}
        axes.plot(*centres[own & ~frame_index.anomalous].T, mfc="none", **style)
        axes.plot(
            *centres[own & frame_index.anomalous].T, label=(*PARTS, "excluded")[part], **style
        )
    axes.set_title(f"{title} (filled: anomalous)", fontsize=10)

"""A labelled frame with what a detector made of it, small enough to keep for every frame."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from cropscout.model.detector import Heat, Probabilities
from cropscout.model.pixel_metrics import PixelCounts, counts_of
from cropscout.pipelines.dataset.examples import Example

MIN_CELLS = 3  # along a token's side, at which outlines are compared with shapes


class Cuts(NamedTuple):
    """`threshold` gives a frame its verdict. An anomalous frame is outlined at `outline`."""

    threshold: float
    outline: float


class ScoredExample(NamedTuple):
    """`heat` makes the whole heat again. A flag without a shape gives no `counts`.

    `classes` are the detector's, and then any other labels.
    """

    example: Example
    score: float
    tokens: Probabilities
    counts: PixelCounts | None
    cuts: Cuts
    classes: Sequence[str]
    heat: Callable[[], Heat]


def score_example(
    example: Example, make_heat: Callable[[], Heat], cuts: Cuts, classes: Sequence[str]
) -> ScoredExample:
    heat, counts = make_heat(), None
    if not example.weakly_labelled:
        times = math.ceil(MIN_CELLS * len(heat.tokens) / len(heat.cells))
        cells, *shares = (
            np.asarray(cv2.resize(each, None, fx=times, fy=times), np.float32)
            for each in (heat.cells, *heat.classes)
        )
        size_wh = cells.shape[1], cells.shape[0]
        outlined = (cells >= cuts.outline) & (heat.score >= cuts.threshold)
        counts = counts_of(
            cells,
            ((np.argmax(shares, axis=0) + 1) * outlined).astype(np.uint8),
            example.to_paint(classes, size_wh).painted(size_wh),
            len(classes),
            math.prod(example.frame.size_wh),
        )
    return ScoredExample(example, heat.score, heat.tokens, counts, cuts, classes, make_heat)

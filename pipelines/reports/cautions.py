"""Says in plain words where a run should not be trusted."""

from collections import Counter
from collections.abc import Iterator, Sequence

from cropscout.curation.common.text import count, some
from cropscout.pipelines.dataset.examples import Example
from cropscout.pipelines.dataset.split_dataset import WITHOUT_AREA
from cropscout.pipelines.reports.assessment import Assessment

FEW_FRAMES, FEW_SHAPES = 10, 10
POOR_AUROC, POOR_IOU, POOR_SPECIFICITY, POOR_SENSITIVITY = 0.8, 0.3, 0.5, 0.8
AREA_ERROR = 0.25
LOOSE_SHARE = 0.25  # of the shapes


def about_labels(trained: Sequence[Example], *, draws_outlines: bool) -> Iterator[str]:
    """What the training labels cannot teach."""
    shapes = [shape for example in trained for shape in example.shapes()]
    kinds = Counter(shape.shape_type for shape in shapes)
    if not draws_outlines:
        yield (
            "The model learnt from whole frames, and not from outlines. Its regions show where to "
            "look, and their areas mean little."
        )
        return
    if kinds["rectangle"] > LOOSE_SHARE * len(shapes):
        yield (
            "The model learnt from boxes, so its areas are those of boxes, with the ground between "
            "the leaves. Draw polygons for true areas."
        )
    if sum(kinds[each] for each in WITHOUT_AREA) > LOOSE_SHARE * len(shapes):
        yield "The model learnt from points or lines, so its areas mean little."
    labels = Counter(name for each in trained for name, own in each.anomalies.items() for _ in own)
    if rare := [name for name, number in labels.items() if number < FEW_SHAPES]:
        yield f"Often missed or confused, for having under {FEW_SHAPES} shapes: {some(rare)}."


def about_threshold(held: Sequence[Example], *, by_token: bool) -> Iterator[str]:
    anomalous = sum(len(each.shapes()) if by_token else each.anomalous for each in held)
    if anomalous < FEW_FRAMES:
        yield (
            f"The threshold rests on {count(anomalous, 'shape' if by_token else 'anomalous frame')}"
            ", so it is set low to be safe, and may flag many clean frames."
        )


def about_figures(assessment: Assessment, which: str) -> Iterator[str]:
    """`which` says what frames were assessed."""
    metrics, unit = assessment.metrics, "tokens" if assessment.by_token else "frames"
    if metrics.auroc is not None and metrics.auroc < POOR_AUROC:
        yield f"It ranks {which} {unit} poorly: AUROC {metrics.auroc:.2f}, where 0.5 is chance."
    if metrics.sensitivity is not None and metrics.sensitivity < POOR_SENSITIVITY:
        yield f"It misses {1 - metrics.sensitivity:.0%} of the anomalous ones among {which} {unit}."
    if metrics.specificity is not None and metrics.specificity < POOR_SPECIFICITY:
        yield f"It flags {1 - metrics.specificity:.0%} of the normal ones among {which} {unit}."
    if not (outlines := assessment.outlines and assessment.outlines.metrics):
        return
    if outlines.iou is not None and outlines.iou < POOR_IOU:
        yield f"Its outlines fit {which} frames poorly: IoU {outlines.iou:.2f}."
    if outlines.area_ratio is not None and abs(outlines.area_ratio - 1) > AREA_ERROR:
        yield f"In {which} frames it outlines {outlines.area_ratio:.2f} times the drawn area."

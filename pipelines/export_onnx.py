"""`curate export`: a run as one ONNX file, for a machine without torch."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn

from cropscout.curation.coco import Frame
from cropscout.curation.common.errors import UserError
from cropscout.curation.common.outputs import Outputs
from cropscout.curation.images.load import MAX_MEGAPIXELS, jpeg_reduction
from cropscout.model.backbone.onnx import to_onnx
from cropscout.model.detector import Detector
from cropscout.pipelines.features.load_run import load_run
from cropscout.pipelines.options.base import takes
from cropscout.pipelines.options.model import ExportOnnxOptions
from cropscout.pipelines.store.runs import Run, find_run
from cropscout.pipelines.store.workspace import Workspace


@dataclass(frozen=True)
class Exported:
    """`metadata` is also in the file."""

    run: Run
    file: Path
    metadata: dict[str, str]


@takes(ExportOnnxOptions)
def export(options: ExportOnnxOptions) -> Exported:
    """The graph is for frames of one `size`, such as 8192x4096: by default, the run's commonest."""
    found = find_run(Workspace(options.workspace), options.run)
    settings, size_wh = found.settings, _frame_size(found, options.size)
    file = Path(options.out or f"{found.folder.resolve().name}.onnx").expanduser()
    if file.suffix != ".onnx":
        raise UserError(f"--out {file} must end in .onnx.")
    outputs = Outputs(file.parent)
    outputs.require_ours([file.name])
    loaded = load_run(found, "cpu", "float32")
    backbone = loaded.detector.backbone
    rows, columns = loaded.embedder(Path(), None).grid(
        Frame("", *size_wh, "", id=0, anomalous=None)
    )
    height, width = rows * backbone.patch, columns * backbone.patch
    inputs = {"pixels": torch.zeros(height, width, 3, dtype=torch.uint8)}
    if settings.second_view:
        inputs["second_view"] = torch.zeros(height // 2, width // 2, 3, dtype=torch.uint8)
    module = _ScoreAndVerdict(loaded.detector, settings.threshold).eval()
    module(*inputs.values())  # so that the position embeddings are constants when it is traced
    graph = onnx.load_from_string(
        to_onnx(module, inputs, ["score", "anomalous", "heat", "probabilities"])
    )

    values = {
        "frame_width": size_wh[0],
        "frame_height": size_wh[1],
        "input_width": width,
        "input_height": height,
        "jpeg_reduction": jpeg_reduction(size_wh, (width, height)),
        "scale": settings.scale or "whole frame",
        "mean": backbone.mean.tolist(),
        "std": backbone.std.tolist(),
        "threshold": settings.threshold,
        "outline_cut": settings.outline_cut,
        "classes": json.dumps(settings.classes),
    }
    metadata = {name: str(value) for name, value in values.items()}
    onnx.helper.set_model_props(graph, metadata)
    with outputs.update() as update:
        onnx.save(graph, update.path(file.name))
    return Exported(found, file, metadata)


class _ScoreAndVerdict(nn.Module):
    def __init__(self, detector: Detector, threshold: float) -> None:
        super().__init__()
        self.detector, self.threshold = detector, threshold

    def forward(self, *views: Tensor) -> tuple[Tensor, ...]:
        heat, cells, classes = self.detector(*views)
        return heat.max(), heat.max() >= self.threshold, heat, cells * classes


def _frame_size(run: Run, size: str | None) -> tuple[int, int]:
    if size is None and run.settings.frame_size:
        return run.settings.frame_size
    match = re.fullmatch(
        r"\s*([1-9][0-9]{0,5})\s*[xX*,\N{MULTIPLICATION SIGN}]\s*([1-9][0-9]{0,5})\s*", size or ""
    )
    if not match or int(match[1]) * int(match[2]) > MAX_MEGAPIXELS * 1e6:
        raise UserError(
            f"Give the frames' size, of up to {MAX_MEGAPIXELS} megapixels, as in --size 8192x4096."
        )
    return int(match[1]), int(match[2])

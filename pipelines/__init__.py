"""The steps of cropscout. Each `curate` command is one of these functions."""

from importlib import import_module
from typing import TYPE_CHECKING

from curation.errors import UserError

if TYPE_CHECKING:
    from pipelines.end_to_end import demo, run
    from pipelines.evaluating import evaluate
    from pipelines.exporting import export
    from pipelines.extracting import extract_frames
    from pipelines.importing import import_coco, import_labelme
    from pipelines.labelling import label
    from pipelines.predicting import predict
    from pipelines.pretraining import pretrain
    from pipelines.reporting import status
    from pipelines.reviewing import review_outliers
    from pipelines.splitting import build_split
    from pipelines.studying import study
    from pipelines.training import train

__all__ = [
    "UserError",
    "build_split",
    "demo",
    "evaluate",
    "export",
    "extract_frames",
    "import_coco",
    "import_labelme",
    "label",
    "predict",
    "pretrain",
    "review_outliers",
    "run",
    "status",
    "study",
    "train",
]

# A step is loaded when it is first used, because torch alone takes seconds.
_MODULES = {
    "build_split": "splitting",
    "demo": "end_to_end",
    "evaluate": "evaluating",
    "export": "exporting",
    "extract_frames": "extracting",
    "import_coco": "importing",
    "import_labelme": "importing",
    "label": "labelling",
    "predict": "predicting",
    "pretrain": "pretraining",
    "review_outliers": "reviewing",
    "run": "end_to_end",
    "status": "reporting",
    "study": "studying",
    "train": "training",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

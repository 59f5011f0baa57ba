"""From drone frames labelled in LabelMe to a clean COCO data set and a cropland anomaly detector.

Each `curate` command is one of these functions.
"""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cropscout.curation.common.errors import UserError as UserError
    from cropscout.pipelines.demo.demo import demo as demo
    from cropscout.pipelines.end_to_end import run as run
    from cropscout.pipelines.evaluation.evaluate import evaluate as evaluate
    from cropscout.pipelines.export_dataset import export_dataset as export_dataset
    from cropscout.pipelines.export_onnx import export as export
    from cropscout.pipelines.ingest.extract_frames import extract_frames as extract_frames
    from cropscout.pipelines.ingest.import_labels import import_coco as import_coco
    from cropscout.pipelines.ingest.import_labels import import_labelme as import_labelme
    from cropscout.pipelines.ingest.import_labels import import_masks as import_masks
    from cropscout.pipelines.ingest.import_labels import import_yolo as import_yolo
    from cropscout.pipelines.ingest.label import label as label
    from cropscout.pipelines.load import load as load
    from cropscout.pipelines.paper.pretrain import pretrain as pretrain
    from cropscout.pipelines.paper.study import study as study
    from cropscout.pipelines.prediction.predict import predict as predict
    from cropscout.pipelines.prescription.prescribe import prescribe as prescribe
    from cropscout.pipelines.review.review_outliers import review_outliers as review_outliers
    from cropscout.pipelines.split import build_split as build_split
    from cropscout.pipelines.training.train import train as train
    from cropscout.pipelines.workspace_status import status as status

__version__ = "0.4.0.dev0"

# A wheel has curation, model and pipelines in this folder. A clone has them at its top.
if not Path(__file__).with_name("pipelines").is_dir():
    __path__.append(str(Path(__file__).parents[2]))

# A step is loaded when it is first used, because torch alone takes seconds.
_MODULES = {
    "UserError": "curation.common.errors",
    "build_split": "pipelines.split",
    "demo": "pipelines.demo.demo",
    "evaluate": "pipelines.evaluation.evaluate",
    "export": "pipelines.export_onnx",
    "export_dataset": "pipelines.export_dataset",
    "extract_frames": "pipelines.ingest.extract_frames",
    "import_coco": "pipelines.ingest.import_labels",
    "import_labelme": "pipelines.ingest.import_labels",
    "import_masks": "pipelines.ingest.import_labels",
    "import_yolo": "pipelines.ingest.import_labels",
    "label": "pipelines.ingest.label",
    "load": "pipelines.load",
    "predict": "pipelines.prediction.predict",
    "prescribe": "pipelines.prescription.prescribe",
    "pretrain": "pipelines.paper.pretrain",
    "review_outliers": "pipelines.review.review_outliers",
    "run": "pipelines.end_to_end",
    "status": "pipelines.workspace_status",
    "study": "pipelines.paper.study",
    "train": "pipelines.training.train",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

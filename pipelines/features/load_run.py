"""A run's model.safetensors. The backbone is in it too, so using a run downloads nothing."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import safetensors.torch
import torch
from torch import Tensor

from cropscout.curation.common.errors import UserError
from cropscout.curation.common.files import replacing
from cropscout.curation.images.views import Views
from cropscout.model.backbone.embedding import BackboneConfig
from cropscout.model.classifier import ClassifierArchitecture
from cropscout.model.detector import Detector, Heat
from cropscout.model.mvvt import MVVT, Architecture
from cropscout.model.novelty import NoveltyDetector
from cropscout.model.pixel_view import PixelArchitecture
from cropscout.model.regions import outlines_of
from cropscout.pipelines.features.embedder import Embedder, Sizing
from cropscout.pipelines.features.load_backbone import empty_backbone, open_device, pixel_view_of
from cropscout.pipelines.features.regions import Region, regions_of
from cropscout.pipelines.store.runs import WEIGHTS, Run

# The names in the file, which are part of the run format.
_KNOWN, _REACH, _BACKBONE = "familiar.known", "familiar.reach", "trunk."


@dataclass(frozen=True)
class Loaded:
    run: Run
    detector: Detector
    novelty_detector: NoveltyDetector | None

    def embedder(
        self,
        folder: Path,
        second_folder: Path | None,
        *,
        strict: bool = False,
        rescale: bool = True,
    ) -> Embedder:
        """Reads frames as training did."""
        settings = self.run.settings
        views = Views(folder, second_folder, settings.value_ranges, settings.second_value_ranges)
        sizing = Sizing(settings.scale, settings.resolutions if rescale else None)
        return Embedder(self.detector.backbone, sizing, views, strict)

    def regions(self, heat: Heat, size_wh: tuple[int, int]) -> list[Region]:
        """Whatever the frame's verdict."""
        settings = self.run.settings
        return regions_of(outlines_of(heat, settings.outline_cut, size_wh), settings.classes)


def load_run(run: Run, device: str = "auto", precision: str = "auto") -> Loaded:
    settings, place = run.settings, open_device(device, precision)
    config = BackboneConfig(settings.trunk, settings.taps)
    backbone = empty_backbone(config, place)
    weights = read_weights(run.folder / WEIGHTS)
    known, reach = weights.pop(_KNOWN, None), weights.pop(_REACH, None)
    try:
        mvvt = MVVT(backbone.width, msgspec.convert(settings.architecture, Architecture))
        pixel_view = None
        if settings.pixel_view:
            kind: Any = (
                ClassifierArchitecture if "side" in settings.pixel_view else PixelArchitecture
            )
            pixel_view = pixel_view_of(msgspec.convert(settings.pixel_view, kind), weights=False)
        detector = Detector(backbone, mvvt, pixel_view, settings.pixel_weight)
        detector.load_state_dict(_renamed(weights, _BACKBONE, "backbone."))
    except (RuntimeError, msgspec.ValidationError) as error:
        raise UserError(
            f"{run.folder / WEIGHTS} does not fit the run's settings: {error}"
        ) from error
    backbone.prepare()
    novelty_detector = (
        None if known is None or reach is None else NoveltyDetector(known.numpy(), reach.item())
    )
    return Loaded(run, detector, novelty_detector)


def save_detector(path: Path, detector: Detector, novelty_detector: NoveltyDetector | None) -> None:
    weights = _renamed(detector.state_dict(), "backbone.", _BACKBONE)
    if novelty_detector:
        weights |= {
            _KNOWN: torch.tensor(novelty_detector.known),
            _REACH: torch.tensor(novelty_detector.reach),
        }
    write_weights(path, weights)


def read_weights(path: Path) -> dict[str, Tensor]:
    try:
        return safetensors.torch.load_file(path)
    except (OSError, safetensors.SafetensorError) as error:
        raise UserError(f"{path} cannot be loaded as safetensors: {error}") from error


def write_weights(path: Path, weights: dict[str, Tensor]) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(
            safetensors.torch.save({name: each.contiguous() for name, each in weights.items()})
        )


def require_same_views(run: Run, has_second_view: bool) -> None:
    if run.settings.second_view != has_second_view:
        raise UserError(
            f"{run.folder} was trained with a second view: name its folder with --second-view."
            if run.settings.second_view
            else f"{run.folder} was trained on one camera: leave --second-view out."
        )


def _renamed(weights: Mapping[str, Tensor], old: str, new: str) -> dict[str, Tensor]:
    return {re.sub(f"^{re.escape(old)}", new, name): each for name, each in weights.items()}

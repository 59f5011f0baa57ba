"""A run's model.safetensors. The trunk is in it too, so using a run downloads nothing."""

from dataclasses import dataclass
from pathlib import Path

import msgspec
import safetensors.torch
import torch
from torch import Tensor

from curation.errors import UserError
from curation.files import replacing
from curation.views import Views
from model.detector import Detector
from model.familiarity import Familiar
from model.mvvt import MVVT, Architecture
from model.trunk import TrunkChoice
from pipelines.embedding import Embedder, Sizing
from pipelines.runs import WEIGHTS, Run
from pipelines.trunks import empty_trunk, open_device

_KNOWN, _REACH = "familiar.known", "familiar.reach"


@dataclass(frozen=True)
class Loaded:
    run: Run
    detector: Detector
    familiar: Familiar | None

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
        return Embedder(self.detector.trunk, sizing, views, strict)


def load_run(run: Run, device: str = "auto", precision: str = "auto") -> Loaded:
    settings, place = run.settings, open_device(device, precision)
    choice = TrunkChoice(settings.trunk, settings.taps, settings.stepped_tiles, settings.rounding)
    trunk = empty_trunk(choice, place)
    weights = read_weights(run.folder / WEIGHTS)
    known, reach = weights.pop(_KNOWN, None), weights.pop(_REACH, None)
    try:
        mvvt = MVVT(trunk.width, msgspec.convert(settings.architecture, Architecture))
        detector = Detector(trunk, mvvt, settings.pooling)
        detector.load_state_dict(weights)
    except (RuntimeError, msgspec.ValidationError) as error:
        raise UserError(
            f"{run.folder / WEIGHTS} does not fit the run's settings: {error}"
        ) from error
    trunk.prepare()
    familiar = None if known is None or reach is None else Familiar(known.numpy(), reach.item())
    return Loaded(run, detector, familiar)


def save_detector(path: Path, detector: Detector, familiar: Familiar | None) -> None:
    weights = detector.state_dict()
    if familiar:
        weights |= {_KNOWN: torch.tensor(familiar.known), _REACH: torch.tensor(familiar.reach)}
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

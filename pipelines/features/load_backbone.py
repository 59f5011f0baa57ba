"""Opens the device and the pre-trained networks that the user has named."""

from pathlib import Path

from cropscout.curation.common.errors import UserError
from cropscout.model.backbone.embedding import PATCHES, Backbone, BackboneConfig
from cropscout.model.backbone.timm_backbone import TimmBackbone
from cropscout.model.classifier import ClassifierArchitecture, FrameClassifier
from cropscout.model.device import Device, available_kinds, fastest_on
from cropscout.model.pixel_view import PixelArchitecture, PixelView
from cropscout.pipelines.options.base import StrPath

PRECISIONS = ("auto", "float32")

AnyArchitecture = PixelArchitecture | ClassifierArchitecture
AnyPixelView = PixelView | FrameClassifier


def open_device(kind: str, precision: str = "auto") -> Device:
    kinds = available_kinds()
    if kind not in ("auto", *kinds):
        raise UserError(f'--device "{kind}" is not available. Use auto, {", ".join(kinds)}.')
    if precision not in PRECISIONS:
        raise UserError(f'--precision "{precision}" is not known. Use {" or ".join(PRECISIONS)}.')
    kind = kinds[0] if kind == "auto" else kind
    return fastest_on(kind) if precision == "auto" else Device(kind)


def pretrained_backbone(name: str, device: Device, weights: StrPath | None = None) -> Backbone:
    """Weights that were downloaded once are used without asking the network again."""
    backbone = _built(BackboneConfig(name), device, _named_file(weights, "--trunk-weights") or True)
    backbone.prepare()
    return backbone


def pixel_view_of(architecture: AnyArchitecture, weights: str | bool) -> AnyPixelView:
    if isinstance(architecture, ClassifierArchitecture):
        return FrameClassifier(architecture, weights)
    return PixelView(architecture, weights)


def pretrained_pixel_view(architecture: AnyArchitecture, weights: StrPath | None) -> AnyPixelView:
    file = _named_file(weights, "--pixel-weights")
    try:
        return pixel_view_of(architecture, file or _downloaded(architecture.network))
    except Exception as error:  # timm and the model hub raise many kinds
        raise UserError(
            f'The pixel network "{architecture.network}" could not be loaded. It must be a '
            "convolutional timm network. Its first use downloads weights from huggingface.co; "
            "without a network, give its model.safetensors with --pixel-weights, or do without it "
            f"with --preset quick. The cause: {error}"
        ) from error


def _named_file(weights: StrPath | None, option: str) -> str:
    path = Path(weights or "").expanduser()
    if weights and not (path.is_file() and path.suffix == ".safetensors"):
        raise UserError(f"{option} {weights} is not a .safetensors file.")
    return str(path) if weights else ""


def empty_backbone(config: BackboneConfig, device: Device) -> Backbone:
    return _built(config, device, False)


def _built(config: BackboneConfig, device: Device, weights: str | bool) -> Backbone:
    if config.name == PATCHES:
        return Backbone(config, device)
    try:
        return TimmBackbone(
            config, device, _downloaded(config.name) if weights is True else weights
        )
    except Exception as error:  # timm and the model hub raise many kinds
        raise UserError(
            f'The backbone "{config.name}" could not be loaded. It must be a timm vision '
            "transformer. Its first use downloads weights from huggingface.co; without a network, "
            f"give its model.safetensors with --trunk-weights. The cause: {error}"
        ) from error


def _downloaded(name: str) -> str | bool:
    import huggingface_hub
    import timm

    repository = getattr(timm.get_pretrained_cfg(name), "hf_hub_id", None)
    found = repository and huggingface_hub.try_to_load_from_cache(repository, "model.safetensors")
    return found if isinstance(found, str) else True

"""The options of the steps that train models and use them."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from pathlib import Path
from threading import Event
from typing import Annotated, Any, Literal, Self

from typer import Argument

from cropscout.curation.common.errors import UserError
from cropscout.pipelines.options.base import (
    WORKSPACE,
    ForgetOption,
    Options,
    Port,
    SecondView,
    SeedOption,
    StrPath,
    WorkspaceFolder,
    option,
)
from cropscout.pipelines.options.curation import (
    ImportLabelmeOptions,
    LabelRuleOptions,
    SplitOptions,
)

STUDIES = ("views", "outliers", "size", "losses", "pretraining", "baselines")
PRESETS = ("default", "quick", "paper")
MAX_SCALE = 4
_WEIGHTS_OF = {"trunk": "trunk_weights", "pixel_network": "pixel_weights"}
_NOT_IN_PRESET = {
    "quick": {"pixel_network", "pixel_weights"},
    "paper": {"scale", *_WEIGHTS_OF, *_WEIGHTS_OF.values()},
}


RunName = Annotated[
    StrPath | None, option("A run's name or folder.", "RUN", "the newest", names=["--run"])
]


@dataclass(frozen=True, kw_only=True)
class DeviceOption(Options):
    device: Annotated[Literal["auto", "cuda", "mps", "cpu"], option("Where the model runs.")] = (
        "auto"
    )


@dataclass(frozen=True, kw_only=True)
class ComputeOptions(DeviceOption):
    precision: Annotated[
        Literal["auto", "float32"],
        option("auto is int8 for the backbone on a CPU, and else 16 bits where that is faster."),
    ] = "auto"


@dataclass(frozen=True, kw_only=True)
class BackboneOptions(Options):
    trunk: Annotated[
        str, option("The backbone: a pre-trained timm vision transformer.", "NAME")
    ] = "vit_small_patch14_dinov2.lvd142m"
    steps: Annotated[
        int | None,
        option("The training steps of each view.", "N", "from the number of frames", min=1),
    ] = None


@dataclass(frozen=True, kw_only=True)
class ModelOptions(BackboneOptions):
    """What is trained. A run stores these."""

    preset: Annotated[
        Literal["default", "quick", "paper"],
        option("quick reads the frozen tokens alone. paper shrinks the whole frame to 224 px."),
    ] = "default"
    target_sensitivity: Annotated[
        float, option("The share of anomalous frames that the threshold should catch.", "P")
    ] = 0.95
    init: Annotated[
        StrPath | None,
        option("Start the paper's preset from what pretrain wrote.", "FILE", "a random start"),
    ] = None
    trunk_weights: Annotated[
        StrPath | None, option("The backbone's model.safetensors.", "FILE", "downloaded once")
    ] = None
    pixel_network: Annotated[
        str, option("What reads the pixels: a pre-trained, convolutional timm network.", "NAME")
    ] = "convnext_atto.d2_in1k"
    pixel_weights: Annotated[
        StrPath | None, option("That network's model.safetensors.", "FILE", "downloaded once")
    ] = None
    scale: Annotated[
        float | None,
        option("Resize frames by this before tiling.", "FACTOR", "from the size of the shapes"),
    ] = None

    def __post_init__(self) -> None:
        if self.preset not in PRESETS:
            raise UserError(f'--preset "{self.preset}" is not known. Use {", ".join(PRESETS)}.')
        if not 0 < self.target_sensitivity <= 1:
            raise UserError("--target-sensitivity is a share above 0 and at most 1, such as 0.95.")
        if self.scale is not None and not 0 < self.scale <= MAX_SCALE:
            raise UserError(f"--scale is a factor above 0 and at most {MAX_SCALE}, such as 0.25.")
        if self.preset == "paper" and (
            self.scale or self.trunk != BackboneOptions.trunk or self.trunk_weights
        ):
            raise UserError(
                "--preset paper reads the whole frame's pixels: it has no --scale or --trunk."
            )
        if self.preset != "default" and (
            self.pixel_weights or self.pixel_network != ModelOptions.pixel_network
        ):
            raise UserError(f"--preset {self.preset} has no pixel network.")

    def like(self, stored: Mapping[str, Any]) -> Self:
        """With a run's options where none is named, but for those that belong to another model."""
        preset = self.preset if "preset" in self.named else stored.get("preset")
        if "preset" not in self.named and self.named & _NOT_IN_PRESET.get(str(preset), set()):
            preset = "default"
        stale = {
            weights
            for network, weights in _WEIGHTS_OF.items()
            if network in self.named and getattr(self, network) != stored.get(network)
        }
        if preset != stored.get("preset"):
            stale |= {"preset", "init", "steps", *_NOT_IN_PRESET.get(str(preset), ())}
        return self.over({name: value for name, value in stored.items() if name not in stale})

    def of_the_model(self) -> dict[str, Any]:
        """As a run stores them: with full paths, and without a file that was not given."""
        stored = {name: getattr(self, name) for name in MODEL_OPTIONS}
        for name in ("init", *_WEIGHTS_OF.values()):
            if path := stored.pop(name):
                stored[name] = str(Path(path).expanduser().resolve())
        return stored


MODEL_OPTIONS = [each.name for each in fields(ModelOptions)[len(fields(Options)) :]]


@dataclass(frozen=True, kw_only=True)
class FitOptions(ComputeOptions, ModelOptions):
    """What training, cross-validation and studies share."""

    cache_gb: Annotated[float, option("Disk for cached tokens.", "GB", min=0)] = 10.0


@dataclass(frozen=True)
class TrainOptions(ForgetOption, SeedOption, FitOptions):
    workspace: WorkspaceFolder = WORKSPACE
    _: KW_ONLY
    name: Annotated[str | None, option("The run's name.", "RUN", "run-1, run-2, ...")] = None


@dataclass(frozen=True)
class RunOptions(TrainOptions, SplitOptions, ImportLabelmeOptions):
    pass


@dataclass(frozen=True)
class EvaluateOptions(SeedOption, FitOptions, LabelRuleOptions):
    workspace: WorkspaceFolder = WORKSPACE
    _: KW_ONLY
    source: Annotated[
        StrPath | None,
        Argument(
            metavar="[DIR]", help="Other frames, with LabelMe JSON.", show_default="the workspace's"
        ),
    ] = None
    run: RunName = None
    folds: Annotated[
        int | None,
        option(
            "Cross-validate the run's settings, or the defaults. The options of train change them.",
            "K",
            "score the run",
            min=2,
        ),
    ] = None


@dataclass(frozen=True)
class PredictOptions(ForgetOption, ComputeOptions):
    folder: Annotated[
        StrPath,
        Argument(
            metavar="PATH", help="A folder tree of images, an image, an orthomosaic or a video."
        ),
    ]
    out: Annotated[StrPath, option("Gets the table, heat maps, map files and report.", "DIR")]
    workspace: WorkspaceFolder = WORKSPACE
    _: KW_ONLY
    run: RunName = None
    second_view: SecondView = None
    threshold: Annotated[
        float | None,
        option(
            "Call a frame anomalous from this score up. No frame is scored again.", "T", "the run's"
        ),
    ] = None
    watch: Annotated[
        bool, option("Go on scoring frames as they arrive, until Ctrl-C.", names=["--watch"])
    ] = False
    labelme: Annotated[bool, option("Also write LabelMe drafts, to correct and confirm.")] = False
    app: Annotated[
        bool, option("Then open them in FiftyOne; with --watch, after Ctrl-C.", names=["--app"])
    ] = False
    port: Port = None
    rescale: Annotated[bool, option("Match the training frames' ground resolution.")] = True
    keep_corrupt: Annotated[bool, option("Score what can be read of a damaged JPEG.")] = False
    every: Annotated[float, option("Time between a video's frames.", "SECONDS")] = 1.0
    stop: Event | None = None

    def __post_init__(self) -> None:
        if self.threshold is not None and not 0 < self.threshold <= 1:
            raise UserError("--threshold is a score above 0 and at most 1, such as 0.5.")


@dataclass(frozen=True)
class ExportOnnxOptions(Options):
    workspace: WorkspaceFolder = WORKSPACE
    _: KW_ONLY
    run: RunName = None
    out: Annotated[StrPath | None, option("The ONNX file.", "FILE", "RUN.onnx")] = None
    size: Annotated[str | None, option("The frames' size.", "WxH", "the commonest in training")] = (
        None
    )


@dataclass(frozen=True)
class StudyOptions(FitOptions):
    name: Annotated[str, Argument(metavar="NAME", help=f"One of {', '.join(STUDIES)}.")]
    workspace: WorkspaceFolder = WORKSPACE
    _: KW_ONLY
    fraction: Annotated[float, option("Of train, to train on.", "SHARE")] = 0.3
    seeds: Annotated[int, option("Train each variant this often.", "N", min=1)] = 1
    models: Annotated[
        Sequence[str],
        option(
            "A timm baseline. Repeat for more.",
            "NAME",
            "a ViT, Swin, MViT, PVT and PiT",
            names=["--model"],
        ),
    ] = (
        "vit_tiny_patch16_224.augreg_in21k_ft_in1k",
        "swin_tiny_patch4_window7_224.ms_in22k_ft_in1k",
        "mvitv2_tiny",
        "pvt_v2_b0",
        "pit_ti_224",
    )
    side: Annotated[int, option("What baselines shrink a frame to.", "PX", min=32)] = 224

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.name not in STUDIES:
            raise UserError(f'There is no study "{self.name}". Use {", ".join(STUDIES)}.')
        if not 0 < self.fraction <= 1:
            raise UserError("--fraction is a share of train, above 0 and at most 1.")
        if self.name == "pretraining" and not self.init:
            raise UserError("This study needs --init FILE, which curate pretrain writes.")


@dataclass(frozen=True)
class PretrainOptions(DeviceOption, SeedOption):
    folder: Annotated[StrPath, Argument(metavar="DIR", help="A folder of images for each class.")]
    workspace: WorkspaceFolder = WORKSPACE
    _: KW_ONLY
    out: Annotated[
        StrPath | None, option("The weights.", "FILE", "pretrained.safetensors in the workspace")
    ] = None
    epochs: Annotated[int, option("Passes over the images.", "N", min=1)] = 30


@dataclass(frozen=True)
class DemoOptions(BackboneOptions):
    out: Annotated[StrPath, option("Gets the generated survey and the results.", "DIR")] = (
        "cropscout-demo"
    )
    workspace: Annotated[
        StrPath | None,
        option("The workspace folder.", "DIR", "inside --out", names=["--workspace", "-w"]),
    ] = None

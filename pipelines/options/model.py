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
PRESETS = ("default", "paper")
MAX_SCALE = 4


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
        option("Of the backbone. auto is int8 on a CPU, and 16 bits on a GPU."),
    ] = "auto"


@dataclass(frozen=True, kw_only=True)
class BackboneOptions(Options):
    trunk: Annotated[
        str, option("The backbone: a pre-trained timm vision transformer.", "NAME")
    ] = "vit_small_patch14_dinov2.lvd142m"
    steps: Annotated[
        int | None,
        option("The most training steps of each member.", "N", "from the number of frames", min=1),
    ] = None


@dataclass(frozen=True, kw_only=True)
class ModelOptions(BackboneOptions):
    """What is trained. A run stores these."""

    preset: Annotated[
        Literal["default", "paper"],
        option("paper has no backbone, and shrinks the whole frame to 224 px."),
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
    scale: Annotated[
        float | None,
        option("Resize frames by this before tiling.", "FACTOR", "from the size of the shapes"),
    ] = None

    def __post_init__(self) -> None:
        if self.preset not in PRESETS:
            raise UserError(f'--preset "{self.preset}" is not known. Use {" or ".join(PRESETS)}.')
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

    def like(self, stored: Mapping[str, Any]) -> Self:
        """With a run's options where none is named, but for those that belong to another model."""
        preset = self.preset if "preset" in self.named else stored.get("preset")
        preset = "default" if self.named & {"trunk", "trunk_weights", "scale"} else preset
        stale = set[str]()
        if preset != stored.get("preset"):
            stale = set(MODEL_OPTIONS) - {"target_sensitivity"}
        elif "trunk" in self.named and self.trunk != stored.get("trunk"):
            stale = {"trunk_weights"}
        return self.over({name: value for name, value in stored.items() if name not in stale})

    def of_the_model(self) -> dict[str, Any]:
        """As a run stores them: with full paths, and without a file that was not given."""
        stored = {name: getattr(self, name) for name in MODEL_OPTIONS}
        for name in ("init", "trunk_weights"):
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
    folder: Annotated[StrPath, Argument(metavar="DIR", help="Folder tree of images.")]
    out: Annotated[StrPath, option("Gets the table, heat maps, map files and report.", "DIR")]
    workspace: WorkspaceFolder = WORKSPACE
    _: KW_ONLY
    run: RunName = None
    second_view: SecondView = None
    watch: Annotated[
        bool, option("Go on scoring frames as they arrive, until Ctrl-C.", names=["--watch"])
    ] = False
    labelme: Annotated[bool, option("Also write LabelMe drafts, to correct and confirm.")] = False
    app: Annotated[bool, option("Then open the predictions in FiftyOne.", names=["--app"])] = False
    port: Port = None
    rescale: Annotated[bool, option("Match the training frames' ground resolution.")] = True
    keep_corrupt: Annotated[bool, option("Score what can be read of a damaged JPEG.")] = False
    stop: Event | None = None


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

"""The command line's options, each declared once."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from pipelines import defaults

WORKSPACE = Path(defaults.WORKSPACE)

Workspace = Annotated[
    Path,
    Option(
        "--workspace", "-w", envvar="CURATE_WORKSPACE", metavar="DIR", help="The workspace folder."
    ),
]
Source = Annotated[Path, Argument(metavar="DIR", help="Folder tree of images and LabelMe JSON.")]

AnomalyLabels = Annotated[
    list[str] | None,
    Option(
        "--anomaly-label",
        metavar="GLOB",
        help="A label or flag that marks an anomaly, in any case. Repeat for more. Remembered.",
        show_default="names such as anomalous, or a lone label",
    ),
]
Unlabelled = Annotated[
    Literal["skip", "normal"] | None,
    Option(help="What an image without a label is. Remembered.", show_default="skip"),
]
SecondView = Annotated[
    Path | None,
    Option(
        metavar="DIR",
        help="A second camera or band, paired by relative path.",
        show_default="one camera",
    ),
]
Annotators = Annotated[
    list[Path] | None,
    Option(
        "--annotator",
        metavar="DIR",
        help="One person's LabelMe files. Repeat for a majority vote. Remembered.",
        show_default="the files in DIR",
    ),
]
Encoding = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="Code page of label files that are not UTF-8, such as gbk. Remembered.",
        show_default="UTF-8 or UTF-16 only",
    ),
]
ForgetRules = Annotated[
    bool, Option("--forget-rules", help="Use only the options given now, not the last import's.")
]

GroupBy = Annotated[
    str,
    Option(
        metavar="HOW",
        help="What stays on one side: folder, flight, date, field, ground (a cut with a buffer), "
        "sequence (neighbouring names), a regular expression, or a CSV of file_name and group. "
        "auto takes whole fields or flights where there are three, and else cuts.",
    ),
]
Test = Annotated[
    list[str] | None,
    Option(
        metavar="GLOB",
        help="Test on the groups of these frames. Repeat for more.",
        show_default="about 15% of the frames",
    ),
]
Balance = Annotated[
    Literal["over", "under", "both", "none"],
    Option(help="Even out train by copying the rarer class, thinning the commoner, or both."),
]
Augment = Annotated[
    str,
    Option(
        metavar="HOW",
        help="none, or a comma-separated list of hflip, vflip, rotate (quarter turns), all (those "
        "three) and free-rotate (any angle).",
    ),
]
Seed = Annotated[
    int, Option(min=0, max=2**32 - 1, metavar="N", help="Seed of every random choice.")
]

Name = Annotated[
    str | None, Option(metavar="RUN", help="The run's name.", show_default="run-1, run-2, ...")
]
TargetSensitivity = Annotated[
    float,
    Option(metavar="P", help="The share of anomalous frames that the threshold should catch."),
]
Trunk = Annotated[str, Option(metavar="NAME", help="A pre-trained timm vision transformer.")]
Scale = Annotated[
    float | None,
    Option(
        metavar="FACTOR",
        help="Resize frames by this before tiling.",
        show_default="from the size of the shapes",
    ),
]
Steps = Annotated[
    int | None,
    Option(
        min=1,
        metavar="N",
        help="The most training steps of each member.",
        show_default="from the number of frames",
    ),
]
Device = Annotated[Literal["auto", "cuda", "mps", "cpu"], Option(help="Where the model runs.")]
Precision = Annotated[
    Literal["auto", "float32"],
    Option(help="Of the trunk. auto is int8 on a CPU, and 16 bits on a GPU."),
]
Preset = Annotated[
    Literal["default", "paper"],
    Option(help="paper has no trunk, and shrinks the whole frame to 224 px."),
]
Init = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        help="Start the paper's preset from what pretrain wrote.",
        show_default="a random start",
    ),
]
TrunkWeights = Annotated[
    Path | None,
    Option(metavar="FILE", help="The trunk's model.safetensors.", show_default="downloaded once"),
]
CacheGb = Annotated[float, Option(min=0, metavar="GB", help="Disk for cached tokens.")]
FOR_FOLDS = Option(help="For --folds, as in train.", show_default="the run's")
Run = Annotated[
    str | None,
    Option("--run", metavar="RUN", help="A run's name or folder.", show_default="the newest"),
]
Ratio = Annotated[
    float, Option(metavar="R", help="The rarer class over the commoner, after --balance.")
]
Port = Annotated[
    int | None,
    Option(
        min=1, max=65535, metavar="N", help="The App's port.", show_default="5151, or a free one"
    ),
]

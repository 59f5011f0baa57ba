"""The options of the steps that go from files to a split."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Literal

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


@dataclass(frozen=True, kw_only=True)
class LabelRuleOptions(Options):
    """How a folder's labels are read."""

    anomaly_labels: Annotated[
        Sequence[str],
        option(
            "A label or flag that marks an anomaly, in any case. Repeat for more. "
            "It adds to those given before.",
            "GLOB",
            "names such as anomalous, or a lone label",
            names=["--anomaly-label"],
        ),
    ] = ()
    normal_labels: Annotated[
        Sequence[str],
        option(
            "A label that marks no anomaly. Repeat for more.",
            "LABEL",
            "any other",
            names=["--normal-label"],
        ),
    ] = ()
    unlabelled: Annotated[
        Literal["skip", "normal"], option("What the images that are there now without a label are.")
    ] = "skip"
    second_view: SecondView = None


@dataclass(frozen=True, kw_only=True)
class ImportOptions(ForgetOption, LabelRuleOptions):
    pass


@dataclass(frozen=True)
class ImportLabelmeOptions(ImportOptions):
    source: Annotated[
        StrPath, Argument(metavar="DIR", help="Folder tree of images and LabelMe JSON.")
    ]
    workspace: WorkspaceFolder = WORKSPACE
    _: KW_ONLY
    annotators: Annotated[
        Sequence[StrPath],
        option(
            "One person's LabelMe files. Repeat for a majority vote.",
            "DIR",
            "the files in DIR",
            names=["--annotator"],
        ),
    ] = ()
    encoding: Annotated[
        str | None,
        option(
            "Code page of label files that are not UTF-8, such as gbk.",
            "NAME",
            "UTF-8 or UTF-16 only",
        ),
    ] = None


@dataclass(frozen=True)
class ImportCocoOptions(ImportOptions):
    files: Annotated[Sequence[StrPath], Argument(metavar="FILE...", help="COCO JSON files.")]
    workspace: WorkspaceFolder = WORKSPACE
    _: KW_ONLY
    images: Annotated[
        StrPath | None, option("Folder of the images.", "DIR", "the first file's")
    ] = None


@dataclass(frozen=True, kw_only=True)
class ClassListOptions(ImportOptions):
    classes: Annotated[
        StrPath | None,
        option(
            "The list of class names.", "FILE", "a data.yaml, classes.txt or labelmap.txt there"
        ),
    ] = None
    class_values: Annotated[
        Sequence[str],
        option(
            "Name a number or a colour, as in 1=weed or '#ff0000=weed'. Repeat for more.",
            "VALUE=NAME",
            "as in the list",
            names=["--class"],
        ),
    ] = ()


@dataclass(frozen=True)
class ImportYoloOptions(ClassListOptions):
    source: Annotated[
        StrPath, Argument(metavar="DIR", help="Folder tree of images and YOLO's text files.")
    ]
    workspace: WorkspaceFolder = WORKSPACE


@dataclass(frozen=True)
class ImportMasksOptions(ClassListOptions):
    source: Annotated[StrPath, Argument(metavar="DIR", help="Folder tree of images.")]
    workspace: WorkspaceFolder = WORKSPACE
    _: KW_ONLY
    masks: Annotated[
        StrPath | None,
        option("Folder tree of masks, named as the images.", "DIR", "NAME_mask.png in DIR"),
    ] = None


@dataclass(frozen=True)
class ExportDatasetOptions(Options):
    out: Annotated[StrPath, Argument(metavar="DIR", help="A new folder, or an earlier export.")]
    workspace: WorkspaceFolder = WORKSPACE
    _: KW_ONLY
    format: Annotated[Literal["coco", "yolo"], option("The labels' format.")] = "coco"

    def __post_init__(self) -> None:
        if self.format not in ("coco", "yolo"):
            raise UserError(f'--format "{self.format}" is not known. Use coco or yolo.')


@dataclass(frozen=True)
class ExtractOptions(Options):
    videos: Annotated[Sequence[StrPath], Argument(metavar="VIDEO...", help="Video files.")]
    every: Annotated[float, option("Time between frames.", "SECONDS")]
    out: Annotated[StrPath, option("Gets a folder for each video.", "DIR")] = "frames"
    workspace: WorkspaceFolder = WORKSPACE

    def __post_init__(self) -> None:
        if not 0.01 <= self.every < 1e6:
            raise UserError("--every is a number of seconds, from 0.01 up.")


@dataclass(frozen=True)
class LabelOptions(Options):
    source: Annotated[
        StrPath | None,
        Argument(metavar="[DIR]", help="Folder of frames.", show_default="the workspace's"),
    ] = None
    workspace: WorkspaceFolder = WORKSPACE


@dataclass(frozen=True)
class ReviewOptions(Options):
    workspace: WorkspaceFolder = WORKSPACE
    _: KW_ONLY
    app: Annotated[bool, option("Open the App, or only write outliers.csv.")] = True
    all_frames: Annotated[bool, option("Show frames without an issue too.", names=["--all"])] = (
        False
    )
    min_side: Annotated[
        int | None, option("A shorter side under this is an issue. Remembered.", "PX", "64", min=0)
    ] = None
    max_aspect: Annotated[
        float | None,
        option(
            "A long side over this times the short is an issue. Remembered.",
            "RATIO",
            "no limit",
            min=0,
        ),
    ] = None
    suspects: Annotated[bool, option("Cross-check the labels after a new run.")] = True
    port: Port = None


@dataclass(frozen=True)
class SplitOptions(ForgetOption, SeedOption):
    workspace: WorkspaceFolder = WORKSPACE
    _: KW_ONLY
    group_by: Annotated[
        StrPath,
        option(
            "What stays on one side: folder, flight, date, field, ground (a cut with a buffer), "
            "sequence (neighbouring names), a regular expression, or a CSV of file_name and group. "
            "auto takes whole fields or flights where there are three, and else cuts.",
            "HOW",
            parser=str,
        ),
    ] = "auto"
    test: Annotated[
        Sequence[str],
        option(
            "Test on the groups of these frames. Repeat for more.",
            "GLOB",
            "about 15% of the frames",
        ),
    ] = ()
    balance: Annotated[
        Literal["over", "under", "both", "none"],
        option("Even out train by copying the rarer class, thinning the commoner, or both."),
    ] = "over"
    ratio: Annotated[float, option("The rarer class over the commoner, after --balance.", "R")] = (
        1.0
    )
    augment: Annotated[
        str,
        option(
            "none, or a comma-separated list of hflip, vflip, rotate (quarter turns), all (those "
            "three) and free-rotate (any angle).",
            "HOW",
        ),
    ] = "all"
    reshuffle: Annotated[
        bool,
        option(
            "Assign all frames again, even if that trains on test frames.", names=["--reshuffle"]
        ),
    ] = False
    export: Annotated[
        StrPath | None,
        option("Also write the balanced, augmented images, with COCO files.", "DIR", "no export"),
    ] = None

"""`curate train`."""

import math
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import safetensors.torch
import torch

from curation.coco import Coco, Frame
from curation.errors import BadFileError, UserError
from curation.files import replacing, write_json
from curation.images import read_header
from curation.orientations import orientations_for
from curation.parallel import Track, attempt_each, untracked
from curation.splits.table import PARTS, Place, read_places
from curation.tables import write_table
from curation.views import Views
from model.detector import Detector
from model.metrics import Metrics, choose_threshold, measure
from model.mvvt import Architecture
from model.tiling import choose_scale
from model.trainer import default_steps, fit
from pipelines import defaults, runs
from pipelines.bank import Example, fill_bank, plan_bank, readable
from pipelines.embedding import Embedder, open_trunk
from pipelines.splitting import part_of
from pipelines.token_cache import TokenCache
from pipelines.workspace import SplitSettings, StrPath, Workspace

MAX_SCALE = 4


@dataclass(frozen=True)
class Plan:
    """What a run is about to do."""

    device: str
    scale: float
    frames: int
    frames_in_bank: int
    sections_in_bank: int
    bank_gb: float
    steps: int
    source_has_changed: bool


@dataclass(frozen=True)
class Trained:
    """`scores` has the val and test frames, by file name."""

    workspace: Workspace
    folder: Path
    threshold: float
    target_sensitivity: float
    val: Metrics
    test: Metrics
    scores: dict[str, float]


def train(
    workspace: StrPath = defaults.WORKSPACE,
    *,
    name: str | None = None,
    target_sensitivity: float = defaults.TARGET_SENSITIVITY,
    trunk: str = defaults.TRUNK,
    scale: float | None = None,
    steps: int | None = None,
    seed: int = 0,
    device: str = "auto",
    cache_gb: float = defaults.CACHE_GB,
    track: Track = untracked,
    report: Callable[[object], None] = lambda plan: None,
) -> Trained:
    """Fit the MVVT on train, choose its threshold on val, and measure it on test.

    `report` is given the `Plan` before the long work starts.
    """
    opened = Workspace(workspace)
    check_options(opened, name, target_sensitivity, scale)
    split = _current_split(opened)
    places, views = read_places(opened.split_file), opened.views()
    parts = {part: part_of(opened.coco, places, part) for part in PARTS}
    _require_unchanged(opened, views, [frame for part in parts.values() for frame in part.images])
    examples = _examples(parts["train"], places, split)
    if all(example.flagged for example in examples):
        raise UserError("Train has no normal frame and no shape, so nothing shows normal ground.")

    frozen = open_trunk(trunk, device, pretrained=True)
    torch.manual_seed(seed)
    detector = Detector(frozen, Architecture())
    scale = scale or _scale_for(examples, frozen.patch)
    cache = TokenCache(opened.cache_folder / "tokens", cache_gb * 1e9, frozen.width)
    # Screening has been strict already, and a person may have kept a damaged frame.
    embedder = Embedder(frozen, scale, views, strict=False, cache=cache)
    plan = plan_bank(examples, split.seed, embedder, cache)
    sizes = [cache.size(piece.box) for pieces in plan.values() for piece in pieces]
    steps = steps or default_steps(sum(example.copies for example in examples))
    changed = opened.source_has_changed()
    report(
        Plan(
            str(frozen.device),
            scale,
            len(examples),
            len(plan),
            len(sizes),
            sum(sizes) / 1e9,
            steps,
            changed,
        )
    )

    bank = fill_bank(examples, plan, embedder, cache, track)
    losses = list(track(fit(detector.mvvt, bank, steps, seed), "Training", steps))

    def score(part: str) -> tuple[list[bool], list[float]]:
        frames = parts[part].images
        embedded = track(
            embedder.embed(map(embedder.whole, frames)), f"Scoring {part}", len(frames)
        )
        found = [detector.score(readable(frame, tokens)) for frame, tokens in embedded]
        scores.update(zip((frame.file_name for frame in frames), found, strict=True))
        return [bool(frame.anomalous) for frame in frames], found

    scores: dict[str, float] = {}
    val = score("val")
    threshold = choose_threshold(*val, target_sensitivity)
    trained = Trained(
        opened,
        runs.new_run_folder(opened, name),
        threshold,
        target_sensitivity,
        measure(*val, threshold),
        measure(*score("test"), threshold),
        scores,
    )
    settings = runs.RunSettings(
        created=datetime.now(UTC).isoformat(timespec="milliseconds"),
        versions={package: version(package) for package in ("cropscout", "timm", "torch")},
        device=str(frozen.device),
        trunk=trunk,
        architecture=asdict(detector.mvvt.architecture),
        scale=scale,
        threshold=threshold,
        second_view=views.second_folder is not None,
        value_ranges=opened.settings.value_ranges,
        second_value_ranges=opened.settings.second_value_ranges,
        target_sensitivity=target_sensitivity,
        steps=steps,
        seed=seed,
        cache_gb=cache_gb,
        split=split,
    )
    _save(trained, detector, settings, places, losses)
    return trained


def check_options(
    workspace: Workspace, name: str | None, target_sensitivity: float, scale: float | None
) -> None:
    runs.new_run_folder(workspace, name)
    if not 0 < target_sensitivity <= 1:
        raise UserError("--target-sensitivity is a share above 0 and at most 1, such as 0.95.")
    if scale is not None and not 0 < scale <= MAX_SCALE:
        raise UserError(f"--scale is a factor above 0 and at most {MAX_SCALE}, such as 0.25.")


def _current_split(workspace: Workspace) -> SplitSettings:
    workspace.require_classes()
    split = workspace.split_settings()
    if split is None:
        raise UserError(f"There is no split yet. Run: {workspace.split_command()}")
    if changed := workspace.changed_since(split):
        raise UserError(
            f"The split is older than the changes to {' and '.join(changed)}. "
            f"Run: {workspace.split_command()}"
        )
    return split


def _require_unchanged(workspace: Workspace, views: Views, frames: Sequence[Frame]) -> None:
    """Another picture under a known name would be trained on with the old one's shapes."""
    files = [file for frame in frames for file in views.files(frame)]
    for (path, picture), header in attempt_each(lambda file: read_header(file[0]), files):
        if isinstance(header, BadFileError) or header.fingerprint != picture.fingerprint:
            raise UserError(
                f"{path} has changed or gone since the import. Run: {workspace.import_command()}"
            )


def _examples(train: Coco, places: Sequence[Place], split: SplitSettings) -> list[Example]:
    copies, shapes = {each.file_name: each.copies for each in places}, train.annotations_by_frame()
    return [
        Example(
            frame,
            [each for each in shapes[frame.id] if each.anomaly],
            count := copies[frame.file_name],
            orientations_for(frame.fingerprint, count, split.augment, split.seed),
        )
        for frame in train.images
    ]


def _scale_for(examples: Sequence[Example], patch: int) -> float:
    # A point or a line says where an anomaly is, and nothing about its size.
    drawn = [each for example in examples for each in example.anomalies]
    sized = [each for each in drawn if each.shape_type not in ("point", "line", "linestrip")]
    sides = [math.sqrt(each.bbox[2] * each.bbox[3]) for each in sized]
    return choose_scale(sides, [max(example.frame.size_wh) for example in examples], patch)


def _save(
    trained: Trained,
    detector: Detector,
    settings: runs.RunSettings,
    places: Sequence[Place],
    losses: Sequence[float],
) -> None:
    fingerprints = {each.file_name: each.fingerprint for each in trained.workspace.coco.images}
    rows = [
        (*place[:-1], fingerprints[place.file_name], trained.scores.get(place.file_name))
        for place in places
    ]
    metrics = {
        "threshold": trained.threshold,
        "test": trained.test,
        "val": trained.val,
        "training_loss": [round(loss, 4) for loss in losses],
    }
    weights = {name: tensor.contiguous() for name, tensor in detector.state_dict().items()}
    trained.folder.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=trained.folder.parent) as scratch:
        draft = Path(scratch, "run")
        with replacing(draft / runs.WEIGHTS) as temporary:
            temporary.write_bytes(safetensors.torch.save(weights))
        write_json(draft / runs.SETTINGS, settings)
        write_json(draft / runs.METRICS, metrics)
        write_table(draft / runs.FRAMES, [*Place._fields[:-1], "fingerprint", "score"], rows)
        draft.rename(trained.folder)

"""`curate pretrain`: the paper's preset as a classifier of an ImageNet-style folder."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cropscout.curation.common.errors import BadFileError, UserError
from cropscout.curation.common.files import digest, is_image
from cropscout.curation.common.listing import list_folder
from cropscout.curation.common.parallel import attempt_each
from cropscout.curation.images.load import Pixels, load_image
from cropscout.model.backbone.embedding import PATCHES, Backbone
from cropscout.model.mvvt import MVVT, PAPER
from cropscout.model.tiling import TILE
from cropscout.model.training.descent import backpropagate
from cropscout.model.training.trainer import PAPER_BATCH, paper_optimizer
from cropscout.pipelines.features.load_backbone import open_device, pretrained_backbone
from cropscout.pipelines.features.load_run import read_weights, write_weights
from cropscout.pipelines.options.base import takes
from cropscout.pipelines.options.model import PretrainOptions
from cropscout.pipelines.store.workspace import Workspace

HELD_OUT_EVERY = 10  # images
MARGIN = 32  # pixels, for random crops
_PROGRESS = "progress"  # epochs done, the rate, the held-out accuracy, and a digest of the data


@dataclass(frozen=True)
class Pretrained:
    """`accuracy` is on held-out images, after `epochs`. `skipped` gives each bad file's reason."""

    workspace: Workspace
    file: Path
    classes: int
    images: int
    epochs: int
    accuracy: float
    skipped: dict[str, str]


@takes(PretrainOptions)
def pretrain(options: PretrainOptions) -> Pretrained:
    """Train on `folder`/CLASS/IMAGE. The file is saved after each epoch, and is resumed from."""
    opened, root = Workspace(options.workspace), Path(options.folder).expanduser()
    out, epochs, seed, track = options.out, options.epochs, options.seed, options.track
    root = root / "train" if (root / "train").is_dir() else root
    file = Path(out).expanduser() if out else opened.folder / "pretrained.safetensors"
    names = list(filter(is_image, list_folder(root).files))
    classes = sorted({name.partition("/")[0] for name in names if "/" in name})
    if len(classes) < 2:
        raise UserError(f"{root} needs a folder of images for each class, and two classes or more.")
    images = _Images(root, classes, pretrained_backbone(PATCHES, open_device(options.device)), seed)
    images.skipped |= {name: "it is in no class folder" for name in names if "/" not in name}
    names = [name for name in names if "/" in name]
    held = names[::HELD_OUT_EVERY]
    train = [each for at, each in enumerate(names) if at % HELD_OUT_EVERY]

    torch.manual_seed(seed)
    mvvt = MVVT(images.backbone.width, replace(PAPER, outputs=len(classes)))
    mvvt.to(images.backbone.device.place)
    optimizer, schedule = paper_optimizer(mvvt)
    done, accuracy, identity = 0, 0.0, int(digest([list(map(ascii, names)), seed])[:12], 16)
    if file.exists():
        weights = read_weights(file)
        done, rate, accuracy, stored = weights.pop(_PROGRESS, torch.zeros(4)).tolist()
        if stored != identity:
            raise UserError(
                f"{file} exists, and is from other images. Name another file with --out."
            )
        mvvt.load_state_dict(weights)
        optimizer.param_groups[0]["lr"] = rate

    def result(epoch: int) -> Pretrained:
        return Pretrained(opened, file, len(classes), len(names), epoch, accuracy, images.skipped)

    for epoch in range(int(done) + 1, epochs + 1):
        order = [train[at] for at in np.random.default_rng([seed, epoch]).permutation(len(train))]
        for *views, labels in images.batches(track(order, f"Epoch {epoch}", len(order)), epoch):
            with images.backbone.device.autocast(training=True):
                logits = mvvt.train()(*views).frames
            losses = [functional.cross_entropy(each, labels) for each in logits]
            backpropagate(mvvt, torch.stack(losses).sum())
            optimizer.step()
        with torch.no_grad():
            right = [
                mvvt.eval()(*views).frames[0].argmax(1) == labels
                for *views, labels in images.batches(held, 0)
            ]
        accuracy = torch.cat(right).float().mean().item() if right else 0.0
        schedule.step(1 - accuracy)
        progress = torch.tensor(
            [epoch, optimizer.param_groups[0]["lr"], accuracy, identity], dtype=torch.float64
        )
        write_weights(file, mvvt.state_dict() | {_PROGRESS: progress})
        if epoch < epochs:
            options.report(replace(result(epoch), skipped={}))
    return result(max(int(done), epochs))


@dataclass
class _Images:
    root: Path
    classes: Sequence[str]
    backbone: Backbone
    seed: int
    skipped: dict[str, str] = field(default_factory=dict)

    def batches(self, names: Iterable[str], epoch: int) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Both views' tokens, and the classes."""
        place, numbers = (
            self.backbone.device.place,
            {name: at for at, name in enumerate(self.classes)},
        )
        loaded = self._readable(names, epoch)
        while some := list(itertools.islice(loaded, PAPER_BATCH)):
            tokens = self.backbone([[torch.tensor(pixels, device=place)] for _, pixels in some])
            fine, coarse = (torch.stack(view) for view in zip(*tokens, strict=True))
            classes = [numbers[name.partition("/")[0]] for name, _ in some]
            yield fine, coarse, torch.tensor(classes, device=place)

    def _readable(self, names: Iterable[str], epoch: int) -> Iterator[tuple[str, Pixels]]:
        side, random = TILE * self.backbone.patch, np.random.default_rng([self.seed, epoch])
        for name, pixels in attempt_each(
            lambda name: load_image(self.root / name, (side + MARGIN,) * 2), names
        ):
            if isinstance(pixels, BadFileError):
                self.skipped[name] = str(pixels)
            else:
                top, left = random.integers(MARGIN, size=2)
                crop = pixels[top : top + side, left : left + side]
                yield name, crop[:, :: random.choice([1, -1])].copy()

"""The options that train, cross-validation and studies share."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from torch import Tensor

from curation.errors import UserError
from model.mvvt import MVVT, PAPER
from model.trainer import Recipe
from model.trunk import PATCHES, Trunk, TrunkChoice
from pipelines import defaults
from pipelines.corpus import Corpus
from pipelines.embedding import Sizing
from pipelines.fitting import Fitter
from pipelines.team import Team
from pipelines.trials import Trial
from pipelines.trunks import open_device, pretrained_trunk
from pipelines.weights import read_weights
from pipelines.workspace import StrPath

PRESETS = ("default", "paper")
MAX_SCALE = 4


@dataclass(frozen=True)
class Choices:
    preset: str = "default"
    target_sensitivity: float = defaults.TARGET_SENSITIVITY
    init: StrPath | None = None
    trunk: str = defaults.TRUNK
    trunk_weights: StrPath | None = None
    scale: float | None = None
    steps: int | None = None
    device: str = "auto"
    precision: str = "auto"
    cache_gb: float = defaults.CACHE_GB

    def __post_init__(self) -> None:
        open_device(self.device, self.precision)
        if self.preset not in PRESETS:
            raise UserError(f'--preset "{self.preset}" is not known. Use {" or ".join(PRESETS)}.')
        if not 0 < self.target_sensitivity <= 1:
            raise UserError("--target-sensitivity is a share above 0 and at most 1, such as 0.95.")
        if self.scale is not None and not 0 < self.scale <= MAX_SCALE:
            raise UserError(f"--scale is a factor above 0 and at most {MAX_SCALE}, such as 0.25.")
        if self.preset == "paper" and (
            self.scale or self.trunk != defaults.TRUNK or self.trunk_weights
        ):
            raise UserError(
                "--preset paper reads the whole frame's pixels: it has no --scale or --trunk."
            )
        if self.init and self.preset != "paper":
            raise UserError("--init takes what curate pretrain wrote, and needs --preset paper.")

    def of_the_model(self) -> dict[str, object]:
        """As keyword arguments, without those that concern this machine."""
        paths = {"init": self.init, "trunk_weights": self.trunk_weights}
        plain = ("preset", "target_sensitivity", "trunk", "scale", "steps")
        found = {
            name: str(Path(path).expanduser().resolve()) for name, path in paths.items() if path
        }
        return found | {name: getattr(self, name) for name in plain}

    def recipe(self) -> Recipe:
        if self.preset == "paper":
            return Recipe(PAPER, members=1, steps=self.steps)
        return Recipe(steps=self.steps)

    def start(self) -> dict[str, Tensor]:
        """The pre-trained weights, but for their classifier."""
        if not self.init:
            return {}
        stored = read_weights(Path(self.init).expanduser())
        width = Trunk(TrunkChoice(PATCHES), open_device("cpu")).width
        wanted = {
            name: each
            for name, each in MVVT(width, PAPER).state_dict().items()
            if not name.startswith("head.1")
        }
        if any(
            name not in stored or stored[name].shape != each.shape for name, each in wanted.items()
        ):
            raise UserError(f"--init {self.init} was not written by curate pretrain.")
        return {name: stored[name] for name in wanted}

    def fitter(
        self, corpus: Corpus, trials: Sequence[Trial], team: Team, trunk: Trunk | None = None
    ) -> Fitter:
        """`trunk` is one that is open already."""
        paper = self.preset == "paper"
        if paper and corpus.split.by_region:
            raise UserError(
                "--preset paper classifies whole frames, and nearly all of these are anomalous."
            )
        device = open_device(self.device, self.precision)
        trunk = trunk or pretrained_trunk(
            PATCHES if paper else self.trunk, device, self.trunk_weights
        )
        train = np.any([trial.copies for trial in trials], axis=0)
        sizing = Sizing(None) if paper else corpus.sizing(train, trunk.patch, self.scale)
        return Fitter(corpus, trials, trunk, sizing, self.cache_gb, team)

"""Runs trials over one pass of the trunk: training, cross-validation and studies all come here."""

import copy
import math
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version

import numpy as np
import torch

from curation.errors import UserError
from curation.files import digest
from curation.orientations import UPRIGHT, orientations_for
from curation.parallel import Track
from curation.splits.layouts import Indices
from model.batches import TrainingFrame
from model.detector import Detector
from model.familiarity import MOST_KNOWN, Familiar, appearance, familiar_from
from model.mvvt import MVVT
from model.trainer import Step, average, fit
from model.trunk import PATCHES, Trunk
from pipelines.assessment import Outcome, threshold_for
from pipelines.bank import Bank, Wish, readable
from pipelines.checkpoints import Checkpoints
from pipelines.corpus import Corpus
from pipelines.cost import Plan, estimate
from pipelines.embedding import Embedder, Sizing
from pipelines.examples import Example
from pipelines.team import Team, lanes, side_by_side
from pipelines.token_cache import TokenCache
from pipelines.trials import Trial, can_learn, plan_members

SMALL_BANK = 150_000  # tokens. Below it, each frame is embedded in more orientations


@dataclass(frozen=True)
class Fitted:
    """`held_out` were scored by members, and `test` by their average. `curves` are by member."""

    detector: Detector
    threshold: float
    curves: list[list[Step]]
    held_out: list[Outcome]
    test: list[Outcome]


class Fitter:
    """Its maker must hold the sole use of the workspace's cache."""

    def __init__(
        self,
        corpus: Corpus,
        trials: Sequence[Trial],
        trunk: Trunk,
        sizing: Sizing,
        cache_gb: float,
        team: Team,
    ) -> None:
        self._corpus, self._trials, self._team = corpus, trials, team
        folder = corpus.workspace.cache_folder
        self._cache = TokenCache(folder / "tokens", cache_gb * 1e9, trunk.width)
        # Screening has been strict already, and a person may have kept a damaged frame.
        self.embedder = Embedder(trunk, sizing, corpus.views, strict=False, cache=self._cache)
        self._members = {
            (number, index): member
            for number, trial in enumerate(trials)
            for index, member in enumerate(plan_members(corpus, trial))
        }
        self.steps = max(member.steps for member in self._members.values())
        self._frames: dict[int, TrainingFrame] = {}
        # Who scores each frame: a trial's member, or with -1 their average.
        self._judges = defaultdict[int, list[tuple[int, int]]](list)
        masks = {key: member.calibrating for key, member in self._members.items()}
        for key, mask in (masks | {(at, -1): each.test for at, each in enumerate(trials)}).items():
            for index in np.flatnonzero(mask).tolist():
                self._judges[index].append(key)
        scored = [corpus.examples[index] for index in self._judges]
        self._wishes = self._wished()
        self.bank = Bank(self._wishes, scored, self.embedder, self._cache, corpus.split.seed)
        banked = np.array([each.frame.id in self.bank.plan for each in corpus.examples])
        if not all(
            can_learn(corpus, banked & (each.copies > 0)) for each in self._members.values()
        ):
            raise UserError("The token cache has room for too few frames. Raise --cache-gb.")
        self.checkpoints = Checkpoints(folder / "training" / self._identity())

    def plan(self) -> Plan:
        waiting = [key for key in self._members if not self.checkpoints.get(_name(key))]
        work = [(self._trials[key[0]].recipe, self._members[key].steps) for key in waiting]
        grids = {at: self.embedder.grid(self._corpus.examples[at].frame) for at in self._judges}
        scored = sum(
            len(self._judges[at]) * rows * columns for at, (rows, columns) in grids.items()
        )
        lacking, examples = self.bank.lacking(), self._corpus.examples
        return Plan(
            device=str(self.embedder.trunk.device),
            processes=self._team.size,
            scale=self.embedder.sizing.scale,
            frames=len(self._wishes),
            frames_in_bank=len(self.bank.plan),
            sections_to_embed=len(lacking),
            cache_gb=sum(map(self._cache.size, self._cache.reserved.values())) / 1e9,
            members=len(self._members),
            members_done=len(self._members) - len(waiting),
            steps=self.steps,
            seconds=estimate(self.embedder.trunk, lacking, work, scored) / self._team.size,
            by_region=self._corpus.split.by_region,
            unregistered=[each.frame.file_name for each in examples if each.frame.unregistered],
            source_has_changed=self._corpus.workspace.source_has_changed(),
        )

    def fit(self, target_sensitivity: float, track: Track) -> list[Fitted]:
        self._frames = self.bank.fill(self._team, track)
        models, curves = self._train(track)
        for number in range(len(self._trials)):
            models[number, -1] = average([models[key] for key in self._members if key[0] == number])
        detectors = {key: Detector(self.embedder.trunk, model) for key, model in models.items()}
        outcomes, fitted = self._score(detectors, track), []
        for number in range(len(self._trials)):
            own = [key for key in self._members if key[0] == number]
            held_out = [outcome for key in own for outcome in outcomes[key]]
            threshold = threshold_for(
                held_out, target_sensitivity, by_region=self._corpus.split.by_region
            )
            held_out, test = (
                [each._replace(threshold=threshold) for each in some]
                for some in (held_out, outcomes[number, -1])
            )
            fitted.append(
                Fitted(
                    detectors[number, -1], threshold, [curves[key] for key in own], held_out, test
                )
            )
        return fitted

    def familiar(self) -> Familiar | None:
        """What the frames in the bank look like. Bare pixels would say nothing."""
        if self.embedder.trunk.choice.name == PATCHES:
            return None
        banked = [each for each in self._corpus.examples if each.frame.id in self._frames]
        some = banked[:: -(-len(banked) // MOST_KNOWN)]
        seen = [appearance(self._frames[each.frame.id].looks[0][0].tokens()) for each in some]
        return familiar_from(seen, [each.group for each in some])

    def _wished(self) -> list[Wish]:
        """One set of orientations serves every trial. Val is left upright."""
        corpus, split = self._corpus, self._corpus.split
        copies = np.median([trial.copies for trial in self._trials], axis=0).round().astype(int)
        in_train = np.any([trial.copies for trial in self._trials], axis=0)
        used = np.any([each.held | (each.copies > 0) for each in self._members.values()], axis=0)
        tokens = sum(math.prod(self.embedder.grid(each.frame)) for each in corpus.among(in_train))
        fewest = 8 if self.embedder.trunk.choice.name == PATCHES else max(1, SMALL_BANK // tokens)
        wishes = []
        for index in np.flatnonzero(used):
            example, weight = corpus.examples[index], max(1, int(copies[index]))
            turned = orientations_for(
                example.frame.fingerprint, max(fewest, weight), split.augment, split.seed
            )
            wishes.append(Wish(example, turned if in_train[index] else [UPRIGHT], weight))
        return wishes

    def _identity(self) -> str:
        trials = [
            [asdict(each.recipe), each.seed, [float(value.sum()) for value in each.start.values()]]
            for each in self._trials
        ]
        members = [[each.copies.tolist(), each.held.tolist()] for each in self._members.values()]
        labels = [self._corpus.split.built_from, sorted(self._cache.reserved), self._judges]
        return digest([version("cropscout"), trials, members, labels])

    def _train(
        self, track: Track
    ) -> tuple[dict[tuple[int, int], MVVT], dict[tuple[int, int], list[Step]]]:
        trunk, starts = self.embedder.trunk, []
        for trial in self._trials:
            torch.manual_seed(trial.seed)
            starts.append(MVVT(trunk.width, trial.recipe.architecture))
            starts[-1].load_state_dict(trial.start, strict=False)
        models = {
            key: copy.deepcopy(starts[key[0]]).to(trunk.device.place) for key in self._members
        }

        def train(key: tuple[int, int]) -> Iterator[None]:
            trial, member, steps = self._trials[key[0]], self._members[key], []
            frames, held = self._drawn(member.copies), self._drawn(member.held.astype(int))
            seed = [trial.seed, key[1]]
            for step in fit(
                models[key], frames, held, member.steps, seed, trunk.device, trial.recipe.loss
            ):
                steps.append(step)
                yield None
            weights = {
                name: value.cpu().numpy() for name, value in models[key].state_dict().items()
            }
            self.checkpoints.put(_name(key), weights | {"curve": np.array(steps, float)})

        own = [
            key
            for key in self._team.share(list(self._members))
            if not self.checkpoints.get(_name(key))
        ]
        ticks = side_by_side([train(key) for key in own], lanes(trunk.device, len(own)))
        deque(track(ticks, "Training", sum(self._members[key].steps for key in own)), maxlen=0)
        self._team.wait()
        curves = {}
        for key, model in models.items():
            saved = self.checkpoints.get(_name(key))
            curves[key] = [
                Step(loss, None if np.isnan(found) else found)
                for loss, found in saved.pop("curve").tolist()
            ]
            model.load_state_dict({name: torch.from_numpy(value) for name, value in saved.items()})
        return models, curves

    def _drawn(self, copies: Indices) -> list[TrainingFrame]:
        return [
            replace(self._frames[example.frame.id], copies=count)
            for example, count in zip(self._corpus.examples, copies.tolist(), strict=True)
            if count and example.frame.id in self._frames
        ]

    def _score(
        self, detectors: Mapping[tuple[int, int], Detector], track: Track
    ) -> dict[tuple[int, int], list[Outcome]]:
        """Each frame is embedded at most once, for all the models that score it."""
        examples = [self._corpus.examples[index] for index in sorted(self._judges)]
        judges = {self._corpus.examples[at].frame.id: keys for at, keys in self._judges.items()}

        def score(example: Example) -> None:
            id = example.frame.id
            if not self.checkpoints.get(f"frame-{id}"):
                own = [detectors[key] for key in judges[id]]
                heats = self.embedder.heats(example.frame, self.bank.whole(example), own)
                self.checkpoints.put(f"frame-{id}", {"heats": np.stack(heats)})

        own = self._team.share(examples)
        deque(readable(track(self.embedder.each(score, own), "Scoring frames", len(own))), maxlen=0)
        self._team.wait()
        outcomes = defaultdict(list)
        for example in examples:
            heats = self.checkpoints.get(f"frame-{example.frame.id}")["heats"]
            for key, heat in zip(judges[example.frame.id], heats, strict=True):
                outcomes[key].append(Outcome(example, heat))
        self._team.wait()
        return outcomes


def _name(key: tuple[int, int]) -> str:
    return "member-{}-{}".format(*key)

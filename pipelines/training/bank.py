"""The bank: the sections of training frames, in their orientations, that fit the token cache."""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from cropscout.curation.common.errors import UserError
from cropscout.curation.common.files import digest
from cropscout.curation.common.parallel import Track
from cropscout.curation.images.orientations import UPRIGHT, Orientation
from cropscout.model.targets import ANOMALOUS, NORMAL, UNSCORED, Targets
from cropscout.model.tiling import Box
from cropscout.model.training.batches import Section, TrainingFrame
from cropscout.pipelines.dataset.examples import Example, readable
from cropscout.pipelines.features.distributed import ProcessGroup
from cropscout.pipelines.features.embedder import Embedder, OrientedSection


@dataclass(frozen=True)
class CacheRequest:
    """A frame for the bank. `weight` is its claim on the room, and then on the draws."""

    example: Example
    orientations: Sequence[Orientation]
    weight: int = 1


class Bank:
    """Everything is keyed by frame id. `scored` frames are cached too while there is room."""

    def __init__(
        self,
        requests: Sequence[CacheRequest],
        scored: Sequence[Example],
        embedder: Embedder,
        seed: int,
    ) -> None:
        assert embedder.cache
        self._embedder, self.cache = embedder, (cache := embedder.cache)
        self.requests = {request.example.frame.id: request for request in requests}
        self.sections = self._choose(seed)
        reserved: dict[str, Box] = {}
        for id, sections in self.sections.items():
            keys = embedder.keys(self.requests[id].example.frame, sections)
            reserved |= {key: section.box for key, section in zip(keys, sections, strict=True)}
        self.size = sum(map(cache.size, reserved.values()))
        self._needed, room = dict(reserved), cache.budget - self.size
        for example in scored:
            sections = self.whole(example)
            for key, section in zip(embedder.keys(example.frame, sections), sections, strict=True):
                self._needed[key] = section.box
                if key not in reserved and (room := room - cache.size(section.box)) >= 0:
                    reserved[key] = section.box
        cache.reserved = reserved

    def whole(self, example: Example) -> list[OrientedSection]:
        """The sections to score a frame by. The bank's orientation saves a pass of the backbone."""
        request = self.requests.get(example.frame.id)
        first = request.orientations[0] if request else UPRIGHT
        return self._embedder.whole(example.frame, UPRIGHT if first.degrees else first)

    def lacking(self) -> list[Box]:
        """The sections that must go through the backbone."""
        return [box for key, box in self._needed.items() if not self.cache.has(key)]

    def fill(self, processes: ProcessGroup, track: Track) -> None:
        """Embed what the cache lacks."""
        processes.once(self.cache.make_room)
        jobs = processes.share([self.requests[id].example for id in self.sections])

        def embed(example: Example) -> None:
            deque(self._embedder.tokens(example.frame, self.sections[example.frame.id]), maxlen=0)

        done = track(self._embedder.each(embed, jobs), "Embedding training frames", len(jobs))
        deque(readable(done), maxlen=0)
        processes.wait()

    @cached_property
    def frames(self) -> dict[int, TrainingFrame]:
        """Their tokens can be read once the bank is filled."""
        return {
            id: self._training_frame(self.requests[id], sections)
            for id, sections in self.sections.items()
        }

    def _training_frame(
        self, request: CacheRequest, sections: Sequence[OrientedSection]
    ) -> TrainingFrame:
        example, orientations = request.example, defaultdict(list)
        targets = example.targets(self._embedder.grid(example.frame))
        for key, section in zip(
            self._embedder.keys(example.frame, sections), sections, strict=True
        ):
            tokens = partial(self.cache.load, key, section.oriented_box())
            own = oriented_targets(targets[section.box.slices()], section.orientation)
            orientations[section.orientation].append(Section(tokens, own))
        return TrainingFrame(
            list(orientations.values()), request.weight, example.anomalous, example.weakly_labelled
        )

    def _choose(self, seed: int) -> dict[int, list[OrientedSection]]:
        """All the sections, or an even spread over classes and frames."""
        ranked = defaultdict(list)
        for id, request in self.requests.items():
            for rank, sections in enumerate(self._chunks(request, seed)):
                order = rank / request.weight, digest([seed, request.example.frame.fingerprint])
                ranked[request.example.anomalous].append((order, id, sections))
        queues = {anomalous: deque(sorted(chunks)) for anomalous, chunks in ranked.items()}

        plan, used = defaultdict[int, list[OrientedSection]](list), dict.fromkeys(queues, 0)
        while waiting := [anomalous for anomalous, queue in queues.items() if queue]:
            anomalous = min(waiting, key=used.__getitem__)
            _, id, sections = queues[anomalous].popleft()
            size = sum(self.cache.size(section.box) for section in sections)
            if sum(used.values()) + size <= self.cache.budget:
                plan[id] += sections
                used[anomalous] += size
        if not all(used.values()):
            raise UserError(
                "The token cache is too small for a frame of each class. Raise --cache-gb."
            )
        return dict(plan)

    def _chunks(self, request: CacheRequest, seed: int) -> list[list[OrientedSection]]:
        """What the bank may take of one frame, best first. A chunk is taken whole or not at all."""
        example, frame = request.example, request.example.frame
        boxes = sorted(
            self._embedder.sections(frame), key=lambda box: digest([seed, frame.fingerprint, box])
        )
        if (
            example.weakly_labelled
        ):  # its anomaly could be anywhere, even in a corner that a rotation loses
            lossless = dict.fromkeys(each._replace(degrees=0) for each in request.orientations)
            return [
                [OrientedSection(box, orientation) for box in boxes] for orientation in lossless
            ]
        sections = [
            OrientedSection(box, orientation)
            for orientation in request.orientations
            for box in boxes
        ]
        if example.anomalies and len(boxes) > 1:
            marked = example.targets(self._embedder.grid(frame)) == ANOMALOUS
            sections.sort(key=lambda section: not marked[section.box.slices()].any())
        return [[section] for section in sections]


def oriented_targets(targets: Targets, orientation: Orientation) -> Targets:
    """Targets follow their pixels. What a free rotation fills the corners with is not scored."""
    if not orientation.degrees:
        return orientation.of_pixels(targets)
    size_wh = targets.shape[1], targets.shape[0]
    turned = np.full(orientation.of_size(size_wh)[::-1], UNSCORED, np.int8)
    for value in (NORMAL, UNSCORED, ANOMALOUS):  # where two land on one token, the later stands
        centres = np.argwhere(targets[1:-1, 1:-1] == value)[:, ::-1].astype(np.float64) + 1.5
        places = np.floor(orientation.of_points(centres, size_wh)[:, ::-1]).astype(int)
        turned[*places[((places >= 0) & (places < turned.shape)).all(axis=1)].T] = value
    return turned

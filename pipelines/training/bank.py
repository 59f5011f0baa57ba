"""The bank: the sections of training frames, in their orientations, that fit the token cache."""

import zlib
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import shapely

from cropscout.curation.coco import Polygons
from cropscout.curation.common.errors import UserError
from cropscout.curation.common.files import digest
from cropscout.curation.common.parallel import Track
from cropscout.curation.images.orientations import UPRIGHT, Orientation
from cropscout.curation.labels.geometry import to_rings
from cropscout.model.backbone.embedding import Tokens
from cropscout.model.targets import ANOMALOUS, IGNORED, LabelMap, Shapes
from cropscout.model.tiling import Box
from cropscout.model.training.batches import Section, TrainingFrame, sampled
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

    def training_frame(
        self, example: Example, copies: int, classes: Sequence[str], hidden: Polygons
    ) -> TrainingFrame:
        """Its tokens and pixels can be read once the bank is filled."""
        frame, patch = example.frame, self._embedder.backbone.patch
        rows, columns = self._embedder.grid(frame)
        shapes = example.to_paint(classes, (columns * patch, rows * patch), hidden)
        sections, orientations = self.sections[frame.id], defaultdict(list)
        for key, section in zip(self._embedder.keys(frame, sections), sections, strict=True):
            box, own = section.oriented_box(), oriented_shapes(shapes, section, patch)
            labels = own.painted((box.columns * patch, box.rows * patch))
            grid = box.rows, box.columns
            orientations[section.orientation].append(
                Section(
                    partial(self.cache.load, key, box),
                    partial(self.cache.pixels, key, box),
                    partial(_unpacked, zlib.compress(labels.data, 1), labels.shape),
                    own.token_targets(labels, grid),
                    sampled(labels, grid),
                )
            )
        return TrainingFrame(
            list(orientations.values()), copies, example.anomalous, example.weakly_labelled
        )

    def first_tokens(self, example: Example) -> Tokens:
        return next(self._embedder.tokens(example.frame, self.sections[example.frame.id][:1]))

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
        # Its anomaly could be anywhere, even in a corner that a rotation loses.
        if example.weakly_labelled:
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


def oriented_shapes(shapes: Shapes, section: OrientedSection, patch: int) -> Shapes:
    """Shapes follow their pixels. What a free rotation fills the corners with is ignored."""
    box, orientation = section
    corner, size = np.array([box.left, box.top]) * patch, (box.columns * patch, box.rows * patch)
    own = shapes.near(corner, corner + size).scaled(1, -corner)
    if orientation.degrees:
        inside = shapely.box(0, 0, *size)
        around = to_rings(inside.buffer(max(size), join_style="mitre") - inside)
        own = Shapes([*own.rings, *around], [*own.values, IGNORED])
    return Shapes([orientation.of_points(ring, size) for ring in own.rings], own.values)


def _unpacked(packed: bytes, shape: tuple[int, ...]) -> LabelMap:
    return np.frombuffer(zlib.decompress(packed), np.uint8).reshape(shape)

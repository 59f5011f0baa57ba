"""The bank: the sections of training frames, in their orientations, that fit the token cache."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from curation.errors import BadFileError, UserError
from curation.files import digest
from curation.orientations import UPRIGHT, Orientation
from curation.parallel import Track
from model.batches import Section, TrainingFrame
from model.targets import ANOMALOUS, NORMAL, UNSCORED, Targets
from model.tiling import Box
from pipelines.embedding import Embedder, Piece
from pipelines.examples import Example
from pipelines.team import Team
from pipelines.token_cache import TokenCache

R = TypeVar("R")


@dataclass(frozen=True)
class Wish:
    """A frame for the bank. `weight` is its claim on the room, and then on the draws."""

    example: Example
    orientations: Sequence[Orientation]
    weight: int = 1


class Bank:
    """Everything is keyed by frame id. `scored` frames are cached too while there is room."""

    def __init__(
        self,
        wishes: Sequence[Wish],
        scored: Sequence[Example],
        embedder: Embedder,
        cache: TokenCache,
        seed: int,
    ) -> None:
        self._embedder, self._cache = embedder, cache
        self._wishes = {wish.example.frame.id: wish for wish in wishes}
        self.plan = self._choose(seed)
        reserved: dict[str, Box] = {}
        for id, pieces in self.plan.items():
            keys = embedder.keys(self._wishes[id].example.frame, pieces)
            reserved |= {key: piece.box for key, piece in zip(keys, pieces, strict=True)}
        self.size = sum(map(cache.size, reserved.values()))
        self._needed, room = dict(reserved), cache.budget - self.size
        for example in scored:
            pieces = self.whole(example)
            for key, piece in zip(embedder.keys(example.frame, pieces), pieces, strict=True):
                self._needed[key] = piece.box
                if key not in reserved and (room := room - cache.size(piece.box)) >= 0:
                    reserved[key] = piece.box
        cache.reserved = reserved

    def whole(self, example: Example) -> list[Piece]:
        """The pieces to score a frame by. The bank's orientation saves a pass of the trunk."""
        wish = self._wishes.get(example.frame.id)
        first = wish.orientations[0] if wish else UPRIGHT
        return self._embedder.whole(example.frame, UPRIGHT if first.degrees else first)

    def lacking(self) -> list[Box]:
        """The sections that must go through the trunk."""
        return [box for key, box in self._needed.items() if not self._cache.has(key)]

    def fill(self, team: Team, track: Track) -> dict[int, TrainingFrame]:
        """Embed what the cache lacks."""
        team.once(self._cache.make_room)
        jobs = team.share([self._wishes[id].example for id in self.plan])

        def embed(example: Example) -> None:
            deque(self._embedder.tokens(example.frame, self.plan[example.frame.id]), maxlen=0)

        done = track(self._embedder.each(embed, jobs), "Embedding training frames", len(jobs))
        deque(readable(done), maxlen=0)
        team.wait()
        return {
            id: self._training_frame(self._wishes[id], pieces) for id, pieces in self.plan.items()
        }

    def _training_frame(self, wish: Wish, pieces: Sequence[Piece]) -> TrainingFrame:
        example, looks = wish.example, defaultdict(list)
        targets = example.targets(self._embedder.grid(example.frame))
        for key, piece in zip(self._embedder.keys(example.frame, pieces), pieces, strict=True):
            tokens = partial(self._cache.load, key, piece.oriented_box())
            own = oriented_targets(targets[piece.box.slices()], piece.orientation)
            looks[piece.orientation].append(Section(tokens, own))
        return TrainingFrame(list(looks.values()), wish.weight, example.anomalous, example.flagged)

    def _choose(self, seed: int) -> dict[int, list[Piece]]:
        """All the pieces, or an even spread over classes and frames."""
        ranked = defaultdict(list)
        for id, wish in self._wishes.items():
            for rank, pieces in enumerate(self._lots(wish, seed)):
                order = rank / wish.weight, digest([seed, wish.example.frame.fingerprint])
                ranked[wish.example.anomalous].append((order, id, pieces))
        queues = {anomalous: deque(sorted(lots)) for anomalous, lots in ranked.items()}

        plan, used = defaultdict[int, list[Piece]](list), dict.fromkeys(queues, 0)
        while waiting := [anomalous for anomalous, queue in queues.items() if queue]:
            anomalous = min(waiting, key=used.__getitem__)
            _, id, pieces = queues[anomalous].popleft()
            size = sum(self._cache.size(piece.box) for piece in pieces)
            if sum(used.values()) + size <= self._cache.budget:
                plan[id] += pieces
                used[anomalous] += size
        if not all(used.values()):
            raise UserError(
                "The token cache is too small for a frame of each class. Raise --cache-gb."
            )
        return dict(plan)

    def _lots(self, wish: Wish, seed: int) -> list[list[Piece]]:
        """What the bank may take of one frame, best first. A lot is taken whole or not at all."""
        example, frame = wish.example, wish.example.frame
        boxes = sorted(
            self._embedder.sections(frame), key=lambda box: digest([seed, frame.fingerprint, box])
        )
        if example.flagged:  # its anomaly could be anywhere, even in a corner that a rotation loses
            lossless = dict.fromkeys(each._replace(degrees=0) for each in wish.orientations)
            return [[Piece(box, orientation) for box in boxes] for orientation in lossless]
        pieces = [Piece(box, orientation) for orientation in wish.orientations for box in boxes]
        if example.anomalies and len(boxes) > 1:
            marked = example.targets(self._embedder.grid(frame)) == ANOMALOUS
            pieces.sort(key=lambda piece: not marked[piece.box.slices()].any())
        return [[piece] for piece in pieces]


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


def readable(results: Iterable[tuple[Example, R | BadFileError]]) -> Iterator[tuple[Example, R]]:
    """These frames were promised, so figures are not made without them."""
    for example, result in results:
        if isinstance(result, BadFileError):
            raise UserError(
                f"{example.frame.file_name} cannot be read: {result}. Drop it in decisions.csv and "
                "build the split again; the work so far is kept."
            )
        yield example, result

"""The bank: the sections of training frames, in their orientations, that fit the token cache."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from curation.coco import Annotation, Frame
from curation.errors import BadFileError, UserError
from curation.files import digest
from curation.orientations import Orientation
from curation.parallel import Track
from model.targets import ANOMALOUS, Targets, token_targets
from model.tiling import sections
from model.trainer import Section, TrainingFrame
from model.trunk import Tokens
from pipelines.embedding import Embedder, Piece
from pipelines.token_cache import TokenCache


@dataclass(frozen=True)
class Example:
    """A training frame, with its anomaly shapes alone."""

    frame: Frame
    anomalies: Sequence[Annotation]
    copies: int
    orientations: Sequence[Orientation]

    @property
    def flagged(self) -> bool:
        return bool(self.frame.anomalous) and not self.anomalies

    def targets(self, grid: tuple[int, int]) -> Targets:
        polygons = [polygon for each in self.anomalies for polygon in each.polygons()]
        return token_targets(polygons, self.frame.ignored, self.frame.size_wh, grid)


def plan_bank(
    examples: Sequence[Example], seed: int, embedder: Embedder, cache: TokenCache
) -> dict[int, list[Piece]]:
    """Choose pieces, by frame id: all of them, or an even spread over classes and frames."""
    ranked = defaultdict(list)
    for example in examples:
        frame = example.frame
        for rank, pieces in enumerate(_lots(example, seed, embedder)):
            order = rank / example.copies, digest([seed, frame.fingerprint])
            ranked[bool(frame.anomalous)].append((order, frame.id, pieces))
    queues = {anomalous: deque(sorted(lots)) for anomalous, lots in ranked.items()}

    plan, used = defaultdict[int, list[Piece]](list), dict.fromkeys(queues, 0)
    while waiting := [anomalous for anomalous, queue in queues.items() if queue]:
        anomalous = min(waiting, key=used.__getitem__)
        _, frame_id, pieces = queues[anomalous].popleft()
        size = sum(cache.size(piece.box) for piece in pieces)
        if sum(used.values()) + size <= cache.budget:
            plan[frame_id] += pieces
            used[anomalous] += size
    if not all(used.values()):
        raise UserError("The token cache is too small for a frame of each class. Raise --cache-gb.")
    return dict(plan)


def fill_bank(
    examples: Sequence[Example],
    plan: Mapping[int, list[Piece]],
    embedder: Embedder,
    cache: TokenCache,
    track: Track,
) -> list[TrainingFrame]:
    """Embed what the cache lacks. Targets get the same crop and orientation as the pixels."""
    planned = [example for example in examples if example.frame.id in plan]
    jobs = [(example.frame, plan[example.frame.id]) for example in planned]
    cache.make_room(
        {embedder.key(frame, each): each.box for frame, pieces in jobs for each in pieces}
    )
    bank = []
    embedded = track(embedder.embed(jobs), "Embedding training frames", len(jobs))
    for (frame, tokens), example in zip(embedded, planned, strict=True):
        deque(readable(frame, tokens), maxlen=0)
        targets = example.targets(embedder.grid(frame))
        own = [
            Section(
                partial(cache.load, embedder.key(frame, piece), piece.oriented_box()),
                piece.orientation.of_pixels(targets[piece.box.slices()]).copy(),
            )
            for piece in plan[frame.id]
        ]
        bank.append(TrainingFrame(own, example.copies, example.flagged))
    return bank


def readable(frame: Frame, tokens: Iterator[Tokens] | BadFileError) -> Iterator[Tokens]:
    """The split promised this frame, so a run does not go on without it."""
    if isinstance(tokens, BadFileError):
        raise UserError(
            f"{frame.file_name} cannot be read: {tokens}. Drop it in decisions.csv and build the "
            "split again; the frames embedded so far are kept."
        )
    return tokens


def _lots(example: Example, seed: int, embedder: Embedder) -> list[list[Piece]]:
    """What the bank may take of one frame, best first. A lot is taken whole or not at all."""
    frame, grid = example.frame, embedder.grid(example.frame)
    orientations = example.orientations
    boxes = sorted(sections(*grid), key=lambda box: digest([seed, frame.fingerprint, box]))
    if example.flagged:  # its anomaly could be in any section
        return [[Piece(box, orientation) for box in boxes] for orientation in orientations]
    pieces = [Piece(box, orientation) for orientation in orientations for box in boxes]
    if example.anomalies:
        marked = example.targets(grid) == ANOMALOUS
        pieces.sort(key=lambda piece: not marked[piece.box.slices()].any())
    return [[piece] for piece in pieces]

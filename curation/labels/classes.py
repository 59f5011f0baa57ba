"""Whether a frame is normal or anomalous, from the names of its flags and shapes."""

import difflib
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import NamedTuple

from cropscout.curation.common.errors import UserError
from cropscout.curation.common.files import fold
from cropscout.curation.labels.annotations import IGNORE, Drawing

NORMAL_NAMES = frozenset({"normal", "healthy", "ok", "no anomaly", "no_anomaly", "正常"})
ANOMALOUS_NAMES = frozenset({"anomalous", "anomaly", "anomalies", "abnormal", "unhealthy", "异常"})
MODEL_LABELLED, CONFIRMED = "model-labelled", "confirmed"  # the flags of a draft
NEEDS_ANOMALY_LABEL = "no --anomaly-label says which labels are anomalies"
_NEAR_MISS = 0.75
_RARE_SLIP = 0.05  # of the anomaly label's own count


class Verdict(NamedTuple):
    anomalous: bool | None
    undecided_because: str = ""


@dataclass(frozen=True)
class LabelRules:
    """Names are folded. `open_labels` are those of which nobody has said what they mean.

    `near_misses` gives the anomaly label that another is spelt almost like. `slips` are those of
    them that were probably meant as it.
    """

    anomalous: frozenset[str]
    open_labels: frozenset[str]
    spellings: dict[str, str]
    normal_is_ticked: bool  # the people who labelled this set use a normal flag
    lone_label: str | None
    near_misses: dict[str, str]
    slips: frozenset[str]

    def is_anomaly(self, names: Iterable[str]) -> bool:
        return not self.anomalous.isdisjoint(map(fold, names))

    def is_normal(self, names: Iterable[str]) -> bool:
        return not (NORMAL_NAMES - self.anomalous).isdisjoint(map(fold, names))

    def verdict(self, drawing: Drawing) -> Verdict:
        ticked = drawing.ticked()
        if IGNORE in ticked:
            return Verdict(None, f"it is flagged {IGNORE}")
        if MODEL_LABELLED in drawing.flags and CONFIRMED not in ticked:
            return Verdict(None, f"it is a model's draft; tick {CONFIRMED} once it is right")
        if self.is_anomaly([*ticked, *drawing.labels, *drawing.shape_flags]):
            if self.is_normal(ticked):
                return Verdict(None, "it is flagged normal, but is also marked as an anomaly")
            return Verdict(True)
        if self.is_normal(ticked):
            return Verdict(False)
        if slip := next((name for name in drawing.names() if fold(name) in self.slips), None):
            meant = self.near_misses[fold(slip)]
            return Verdict(None, f'its label "{slip}" may mean "{meant}"')
        if drawing.has_nameless_shape:
            return Verdict(None, "it has a shape without a label, which may be an anomaly")
        if self.is_anomaly(drawing.flags) and not self.is_normal(drawing.flags):
            return Verdict(False)  # the only box on offer was left empty
        if not self.open_labels.isdisjoint(map(fold, drawing.names())):
            return Verdict(None, NEEDS_ANOMALY_LABEL)
        if self.normal_is_ticked and self.is_normal(drawing.flags) and not drawing.labels:
            return Verdict(None, "it has no shape, and none of its class flags is ticked")
        return Verdict(False)


def label_rules(
    drawings: Sequence[Drawing],
    globs: Sequence[str],
    *,
    remembered: Collection[str] = (),
    guessed: Collection[str] = (),
    normal: Collection[str] = (),
    flights: Sequence[str] = (),
) -> LabelRules:
    """Work out what each name means. Among several unknown labels, nothing is guessed.

    A glob that matches nothing is a mistake, unless it is `remembered`. `guessed` were lone labels
    once, and `normal` are no anomalies whatever matches them. `flights` has each drawing's folder.
    """
    written: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for name, count in Counter(name for each in drawings for name in each.names()).items():
        written[fold(name)][name.strip()] += count
    for name in (IGNORE, MODEL_LABELLED, CONFIRMED):
        written.pop(name, None)
    spellings = {name: counts.most_common(1)[0][0] for name, counts in written.items()}
    shape_flags = {fold(name) for each in drawings for name in each.shape_flags}
    offered = {fold(name) for each in drawings for name in each.flags} - {MODEL_LABELLED, CONFIRMED}

    anomalous, settled = set(ANOMALOUS_NAMES) | {*map(fold, guessed)}, {*map(fold, normal)}
    for glob in globs:
        found = _matches(glob, candidates := spellings.keys() | shape_flags | offered)
        if not found and glob not in remembered:
            raise _no_match(glob, candidates, spellings)
        anomalous |= found
    anomalous -= settled
    others = spellings.keys() - anomalous - NORMAL_NAMES - settled

    unknown, lone_label = set[str](), None
    on_normal = [each for each in drawings if not NORMAL_NAMES.isdisjoint(map(fold, each.ticked()))]
    if not globs:  # with one, the anomaly has been named, and the rest is crop and context
        named = ANOMALOUS_NAMES & anomalous
        marked = [each for each in drawings if named & {*map(fold, each.labels + each.shape_flags)}]
        unknown = others - (_names_in(marked + on_normal) if marked else set())
        # A label on frames flagged normal, or on every frame, is more likely the crop.
        if (
            len(unknown) == 1
            and not (guessed or marked or spellings.keys() & anomalous)
            and not unknown & _names_in(on_normal)
            and not all(unknown & _names_in([each]) for each in drawings)
        ):
            anomalous.add(name := unknown.pop())
            lone_label = spellings[name]

    targets = {name: spellings[name] for name in anomalous & spellings.keys()}
    targets |= {
        core: core for each in [*globs, *guessed] if len(core := fold(each).strip("*?_- ")) > 2
    }
    near_misses = {
        name: targets[match]
        for name in sorted(others - anomalous - unknown)
        if (match := _resembled(name, sorted(targets.keys() - settled)))
    }
    flights = flights or [""] * len(drawings)

    def is_slip(name: str, meant: str) -> bool:
        """Only a common label that every flight has is surely another thing, as seed is to weed."""
        having = {
            at for at, each in zip(flights, drawings, strict=True) if name in _names_in([each])
        }
        usual = written[fold(meant)].total()
        rare = written[name].total() <= max(1, _RARE_SLIP * usual) or not usual
        return rare or _bare(fold(meant)) in _bare(name) or having != set(flights)

    slips = frozenset(name for name, meant in near_misses.items() if is_slip(name, meant))
    return LabelRules(
        frozenset(anomalous),
        frozenset(unknown),
        spellings,
        bool(on_normal),
        lone_label,
        near_misses,
        slips,
    )


def _names_in(drawings: Iterable[Drawing]) -> set[str]:
    return {fold(name) for each in drawings for name in each.names()}


def _resembled(name: str, labels: Sequence[str]) -> str | None:
    """The label that this name holds, or that it or a word of it is spelt almost like."""
    held = (label for label in labels if len(_bare(label)) > 1 and _bare(label) in _bare(name))
    close = (
        match
        for word in (name, *re.split(r"[\W_]+", name))
        for match in difflib.get_close_matches(word, labels, 1, _NEAR_MISS)
    )
    return next(itertools.chain(held, close), None)


def _bare(name: str) -> str:
    """Without a plural, spaces or punctuation."""
    return re.sub(r"[\W_]|s$", "", name)


def _matches(glob: str, names: Iterable[str]) -> set[str]:
    pattern = fold(glob)
    return {name for name in names if name == pattern or fnmatchcase(name, pattern)}


def _no_match(glob: str, names: set[str], spellings: dict[str, str]) -> UserError:
    core = fold(glob).strip("*'\"")
    close = difflib.get_close_matches(core, names, 3, 0.5)
    close = sorted(name for name in names if core and core in name) or close
    advice = f"Did you mean {' or '.join(spellings.get(name, name) for name in close[:5])}? "
    known = ", ".join(sorted(spellings.values())[:30]) or "none"
    return UserError(
        f'--anomaly-label "{glob}" matches no label or flag. {advice if close else ""}'
        f"The labels are: {known}."
    )

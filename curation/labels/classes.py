"""Whether a frame is normal or anomalous, from the names of its flags and shapes."""

import difflib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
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
            meant = self.spellings[self.near_misses[fold(slip)]]
            return Verdict(None, f'its label "{slip}" may be a slip for "{meant}"')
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
    drawings: Sequence[Drawing], globs: Sequence[str], known: Sequence[str] = ()
) -> LabelRules:
    """Work out what each name means. Among several unknown labels, nothing is guessed.

    A glob that matches nothing is a mistake, unless it is `known` from other frames.
    """
    written: defaultdict[str, Counter[str]] = defaultdict(Counter)
    names = Counter(name for each in drawings for name in each.names())
    for name, count in names.items():
        written[fold(name)][name.strip()] += count
    for name in (IGNORE, MODEL_LABELLED, CONFIRMED):
        written.pop(name, None)
    spellings = {name: counts.most_common(1)[0][0] for name, counts in written.items()}
    shape_flags = {fold(name) for each in drawings for name in each.shape_flags}
    offered = {fold(name) for each in drawings for name in each.flags} - {MODEL_LABELLED, CONFIRMED}

    anomalous = set(ANOMALOUS_NAMES)
    for glob in globs:
        found = _matches(glob, candidates := spellings.keys() | shape_flags | offered)
        if not found and glob not in known:
            raise _no_match(glob, candidates, spellings)
        anomalous |= found

    unknown = spellings.keys() - anomalous - NORMAL_NAMES
    drawn = {fold(name) for each in drawings for name in each.labels} | shape_flags
    on_normal = [each for each in drawings if not NORMAL_NAMES.isdisjoint(map(fold, each.ticked()))]
    lone_label = None
    if globs or drawn & anomalous:
        unknown = set()  # the anomaly has been named, so the rest is crop and context
    elif len(unknown) == 1 and not spellings.keys() & anomalous:
        # A label on frames flagged normal, or on every frame, is more likely the crop.
        def having(some: Iterable[Drawing]) -> int:
            return sum(bool(unknown & {*map(fold, d.names())}) for d in some)

        if not having(on_normal) and having(drawings) < len(drawings):
            anomalous.add(name := unknown.pop())
            lone_label = spellings[name]
    used = sorted(anomalous & spellings.keys())
    near_misses = {
        name: match
        for name in sorted(spellings.keys() - anomalous - NORMAL_NAMES - unknown)
        for match in difflib.get_close_matches(name, used, 1, _NEAR_MISS)
    }
    slips = frozenset(
        name
        for name, match in near_misses.items()
        if _bare(name) == _bare(match)
        or written[name].total() <= max(1, _RARE_SLIP * written[match].total())
    )
    return LabelRules(
        frozenset(anomalous),
        frozenset(unknown),
        spellings,
        bool(on_normal),
        lone_label,
        near_misses,
        slips,
    )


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

"""Deals whole groups to train, val and test, and rebalances train."""

from collections import Counter
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

import numpy as np

from curation.errors import UserError
from curation.files import fold
from curation.groups import Grouping
from curation.split_table import PARTS, Place

SHARES = np.array([0.7, 0.15, 0.15])
BALANCES = ("over", "under", "both", "none")
MIN_UNDERSAMPLED = 10  # frames of each class
GAP = 2  # frames left out on each side of a cut in a sequence
_TRIES = 2000
_CLOSE_ENOUGH = 0.015  # among such splits, the seed chooses


def split_frames(
    classes: Mapping[str, bool],
    pictures: Mapping[str, str],
    grouping: Grouping,
    *,
    test_globs: Sequence[str],
    balance: str,
    seed: int,
) -> list[Place]:
    """Place each frame of `classes`, which says by file name whether it is anomalous.

    Duplicates have the same value in `pictures`.
    """
    groups = grouping.groups
    test_groups = {group for glob in test_globs for group in _matching_groups(glob, groups)}
    reasons = _copies(classes, pictures, groups, test_groups)
    usable = {name: anomalous for name, anomalous in classes.items() if name not in reasons}
    parts = _deal(usable, groups, test_groups, seed)
    reasons = _gaps(grouping, parts) | reasons

    kept = {part: list[str]() for part in PARTS}
    for name in classes:
        if name not in reasons:
            kept[parts[groups[name]]].append(name)
    for part in ("train", "val"):
        if not any(classes[name] for name in kept[part]):
            holding = {groups[name] for name, anomalous in usable.items() if anomalous}
            raise UserError(
                f"No anomalous frame is left for {part}: {sum(usable.values())} anomalous frames "
                f"lie in {len(holding)} of {len(parts)} groups, and train, val and test each need "
                "a group with some. Label more flights, or try --group-by sequence."
            )
    counts = rebalance([classes[name] for name in kept["train"]], balance, seed)
    copies = dict(zip(kept["train"], counts, strict=True))

    def place(name: str) -> Place:
        if name in reasons:
            return Place(name, classes[name], groups[name], "excluded", 0, reasons[name])
        count = copies.get(name, 1)
        reason = "" if count else "undersampled"
        return Place(name, classes[name], groups[name], parts[groups[name]], count, reason)

    return [place(name) for name in classes]


def rebalance(classes: Sequence[bool], how: str, seed: int) -> list[int]:
    """How many copies of each frame make the classes equal. `both` meets in the middle."""
    if how not in BALANCES:
        raise UserError(f'--balance "{how}" is not known. Use {", ".join(BALANCES)}.')
    counts = Counter(map(int, classes))
    if how == "none" or len(counts) < 2:
        return [1] * len(classes)
    few, many = sorted(counts.values())
    size = {"over": many, "under": few, "both": round((few * many) ** 0.5)}[how]
    if size < min(many, MIN_UNDERSAMPLED):
        raise UserError(
            f"--balance {how} would leave {2 * size} of {len(classes)} training frames, because "
            f"one class has only {few}. Use --balance over, which loses nothing."
        )
    from imblearn.over_sampling import RandomOverSampler  # a second to load
    from imblearn.under_sampling import RandomUnderSampler

    fewer = {label: min(count, size) for label, count in counts.items()}
    indices, labels = np.arange(len(classes))[:, None], np.array(classes, dtype=int)
    for sampler in (
        RandomUnderSampler(sampling_strategy=fewer, random_state=seed),
        RandomOverSampler(random_state=seed),
    ):
        indices, labels = sampler.fit_resample(indices, labels)
    return np.bincount(indices.ravel(), minlength=len(classes)).tolist()


def _matching_groups(glob: str, groups: Mapping[str, str]) -> set[str]:
    pattern = fold(glob).replace("\\", "/").removeprefix("./").rstrip("/")

    def matches(text: str) -> bool:
        inside = f"{text}/".startswith(f"{pattern}/")
        return inside or fnmatchcase(text, pattern) or fnmatchcase(text, f"{pattern}/*")

    found = {group for name, group in groups.items() if matches(fold(name)) or matches(fold(group))}
    if not found:
        known = ", ".join(sorted(set(groups.values()))[:20])
        raise UserError(f'--test "{glob}" matches no frame or group. The groups are: {known}.')
    return found


def _copies(
    classes: Mapping[str, bool],
    pictures: Mapping[str, str],
    groups: Mapping[str, str],
    test_groups: set[str],
) -> dict[str, str]:
    """A picture that lies in two groups could be on two sides, so it stays in one."""
    firsts, reasons = dict[str, str](), {}
    for name in sorted(classes, key=lambda name: groups[name] not in test_groups):
        first = firsts.setdefault(pictures[name], name)
        if groups[first] != groups[name]:
            reasons[name] = f"the same picture as {first}"
    return reasons


def _deal(
    classes: Mapping[str, bool], groups: Mapping[str, str], test_groups: set[str], seed: int
) -> dict[str, str]:
    """Try random deals, and keep one in which each part has both classes and about its share."""
    names = sorted({groups[name] for name in classes})
    tally = Counter((groups[name], anomalous) for name, anomalous in classes.items())
    counts = np.array([[tally[name, False], tally[name, True]] for name in names])
    free = np.flatnonzero([name not in test_groups for name in names])
    shares = SHARES[:2] / SHARES[:2].sum() if test_groups else SHARES
    if len(free) < len(shares):
        left = "--test leaves" if test_groups else "The usable frames make"
        raise UserError(
            f"{left} {len(free)} group{'s' * (len(free) != 1)}, and {len(shares)} are needed for "
            f"{' and '.join(PARTS[: len(shares)])}. Label more frames or flights."
        )

    random = np.random.default_rng(seed)
    totals = counts[free].sum(axis=0)
    deals, costs = [], []
    for _ in range(_TRIES):
        # Every part gets one group, and the others fall by the parts' shares.
        dealt = random.choice(len(shares), len(free), p=shares)
        dealt[random.choice(len(free), len(shares), replace=False)] = np.arange(len(shares))
        held = np.eye(len(shares))[dealt].T @ counts[free]  # (part, class)
        off_share = np.abs(held / np.maximum(totals, 1) - shares[:, None])[:, totals > 0].mean()
        # Worst is a part with no anomalous frame; train needs its classes most, and test least.
        lacking = ((held == 0) * [1, 10] * np.array([3, 2, 1])[: len(shares), None]).sum()
        deals.append(dealt.astype(np.int8))
        costs.append(lacking + off_share)
    chosen = deals[int(np.argmax(np.array(costs) <= min(costs) + _CLOSE_ENOUGH))]
    parts = dict.fromkeys(names, "test")
    return parts | {names[index]: PARTS[part] for index, part in zip(free, chosen, strict=True)}


def _gaps(grouping: Grouping, parts: Mapping[str, str]) -> dict[str, str]:
    """Neighbouring frames overlap, so those at a cut between two parts belong to neither."""
    reasons: dict[str, str] = {}
    for names in grouping.sequences:
        sides = [parts.get(grouping.groups[name]) for name in names]
        gap = min(GAP, max(1, len(names) // 50))
        for cut in range(1, len(names)):
            if sides[cut - 1] != sides[cut]:
                beside = names[max(0, cut - gap) : cut + gap]
                reasons |= dict.fromkeys(beside, "in the gap between two parts")
    return reasons

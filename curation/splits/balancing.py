"""How many copies of each training frame even out the classes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cropscout.curation.common.errors import UserError

BALANCES = ("over", "under", "both", "none")
MIN_UNDERSAMPLED = 10  # frames of each class
MAX_COPIES = 25  # more would only teach those few frames by heart
MIN_NORMAL_SHARE = 0.1


@dataclass(frozen=True)
class Balance:
    """`ratio` is the rarer class's count over the commoner's, afterwards."""

    how: str
    ratio: float

    def __post_init__(self) -> None:
        if self.how not in BALANCES:
            raise UserError(f'--balance "{self.how}" is not known. Use {", ".join(BALANCES)}.')
        if not 0 < self.ratio <= 1:
            raise UserError(
                "--ratio is the rarer class's count over the commoner's: above 0 and at most 1."
            )

    def applied(self, *, by_token: bool) -> "Balance":
        """By token, the normal ground lies inside the anomalous frames, so nothing is copied."""
        return replace(self, how="none") if by_token and self.how == "over" else self


def needs_token_metrics(anomalous: Sequence[bool], drawn: Sequence[bool]) -> bool:
    """Whether so few frames are normal that only the ground within frames can be told apart."""
    return anomalous.count(False) < MIN_NORMAL_SHARE * len(anomalous) and any(drawn)


def rebalance(anomalous: Sequence[bool], balance: Balance, seed: int) -> list[int]:
    """`both` closes the gap halfway from each side. Copies differ by one at most in a class."""
    labels = np.array(anomalous, dtype=int)
    counts = np.bincount(labels, minlength=2)
    rare = int(counts.argmin())
    few, many = int(counts[rare]), int(counts[1 - rare])
    if balance.how == "none" or not 0 < few < balance.ratio * many:
        return [1] * len(labels)
    gap = balance.ratio * many / few
    thinning = {"over": 1, "under": gap, "both": gap**0.5}[balance.how]
    common_size = round(many / thinning)
    rare_size = min(round(few * gap / thinning), few * MAX_COPIES)
    if common_size < min(many, MIN_UNDERSAMPLED):
        raise UserError(
            f"--balance {balance.how} would leave {few + common_size} of {len(labels)} training "
            f"frames, because one class has only {few}. Use --balance over, which loses nothing."
        )
    from imblearn.under_sampling import RandomUnderSampler  # a second to load

    # Whole copies first, so that no frame is drawn far more often than another.
    copies = np.where(labels == rare, rare_size // few, 0)
    sizes = {rare: rare_size % few, 1 - rare: common_size}
    sampler = RandomUnderSampler(sampling_strategy=sizes, random_state=seed)
    chosen, _ = sampler.fit_resample(np.arange(len(labels))[:, None], labels)
    copies[chosen.ravel()] += 1
    return copies.tolist()

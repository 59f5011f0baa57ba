"""The threshold, from scores that models gave to frames which they never saw."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

CONFIDENCE = 0.75  # that the sensitivity on frames like these is at least the target
NEW_FLIGHT_DROP = float(np.log(2))  # anomalies score lower on a new flight: half the odds
_EDGE = 1e-6


def logits_of(scores: ArrayLike) -> NDArray[np.float64]:
    """Finite even for a score that was rounded to 0 or 1."""
    return special.logit(np.clip(np.asarray(scores, dtype=float), _EDGE, 1 - _EDGE))


def choose_threshold(
    anomalous: ArrayLike,
    scores: ArrayLike,
    target: float,
    independent: int | None = None,
    *,
    known_flights: bool = False,
) -> float:
    """A threshold that new anomalies pass at the target rate, with allowance for a small sample.

    Tokens of one shape are not independent, so for them that count is given. With
    `known_flights`, the model has trained on other frames of these flights.
    """
    truth = np.asarray(anomalous, dtype=bool)
    logits = logits_of(scores)
    positive = logits[truth]
    if not len(positive):
        return 0.5
    count = min(independent or len(positive), len(positive))
    # The k-th lowest score is safe if k or more of them lie below the true quantile.
    rank = int((special.bdtrc(np.arange(count), count, 1 - target) >= CONFIDENCE).sum())
    safe = np.quantile(positive, min(max(rank, 1) / (count + 1), 1 - target), method="weibull")
    if not rank and not independent:  # even the lowest of so few is too high
        reach = special.stdtrit(max(count - 1, 1), min(target, 0.995)) * (1 + 1 / count) ** 0.5
        # They may all be easy ones, so it also stays below even odds.
        safe = min(safe, positive.mean() - reach * (positive.std(ddof=1) if count > 1 else 1), 0)
    safe -= NEW_FLIGHT_DROP * known_flights
    if len(normal := logits[~truth]):
        if rank:  # the allowances are not worth flagging most normal frames for
            plain = np.quantile(positive, 1 - target, method="weibull")
            safe = max(safe, min(np.median(normal), plain))
        if normal.max() < safe:
            safe = (safe + normal.max()) / 2  # which costs nothing on these frames
    return max(_EDGE, round(float(special.expit(safe)), 6))

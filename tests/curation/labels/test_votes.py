import pytest

from cropscout.curation.labels.votes import agreement, majority


def votes(*cast):
    return dict(zip("abc", cast, strict=False))


def test_abstentions_do_not_count_and_a_tie_is_undecided():
    assert majority(votes(True, None, None)) is True
    assert majority(votes(True, False, False)) is False
    assert majority(votes(True, False, None)) is None


def test_kappa_and_agreement_match_a_worked_example():
    frames = [votes(True, True, True), votes(False, False, False), votes(True, True, False)]
    result = agreement([*frames, votes(False, True, False), votes(True)])
    # Observed: (1 + 1 + 1/3 + 1/3) / 4. By chance: 1/2, as 6 of 12 votes say anomalous.
    assert (result.frames, result.kappa) == (4, pytest.approx((2 / 3 - 1 / 2) / (1 / 2)))
    assert result.with_majority == {"a": (4, 4), "b": (3, 4), "c": (3, 4)}


def test_kappa_is_undefined_when_only_one_class_is_voted():
    assert agreement([votes(True, True)]).kappa is None

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cropscout.curation.common.errors import UserError
from cropscout.curation.splits.balancing import MAX_COPIES, Balance, rebalance


@pytest.mark.parametrize(
    ("how", "ratio", "sizes"),
    [
        ("over", 1, (40, 40)),
        ("under", 1, (10, 10)),
        ("both", 1, (20, 20)),
        ("over", 0.5, (20, 40)),
        ("under", 0.5, (10, 20)),
        ("over", 0.1, (10, 40)),
        ("none", 1, (10, 40)),
    ],
)
def test_rebalancing_meets_where_it_says(how, ratio, sizes):
    copies = rebalance([True] * 10 + [False] * 40, Balance(how, ratio), seed=0)
    assert (sum(copies[:10]), sum(copies[10:])) == sizes
    assert min(copies[:10]) >= 1 and max(copies[10:]) == 1


@given(st.lists(st.booleans(), min_size=1, max_size=60))
def test_oversampling_loses_nothing_and_copies_evenly(classes):
    copies = rebalance(classes, Balance("over", 1), seed=0)
    for kind in set(classes):
        own = [count for count, each in zip(copies, classes, strict=True) if each == kind]
        assert min(own) >= 1 and max(own) - min(own) <= 1


def test_two_against_five_hundred():
    classes = [True] * 2 + [False] * 500
    assert rebalance(classes, Balance("over", 1), seed=0) == [MAX_COPIES] * 2 + [1] * 500
    with pytest.raises(UserError, match="would leave 4 of 502"):
        rebalance(classes, Balance("under", 1), seed=0)

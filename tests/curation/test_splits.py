import itertools
from collections import Counter, defaultdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from curation.classes import ANOMALOUS_NAMES, NORMAL_NAMES
from curation.errors import UserError
from curation.groups import group_frames
from curation.splits import rebalance, split_frames


def split(classes, how="auto", same=None, test=(), balance="over", seed=0):
    grouping = group_frames(list(classes), how, NORMAL_NAMES | ANOMALOUS_NAMES)
    fingerprints = {name: name for name in classes} | (same or {})
    return split_frames(
        classes, fingerprints, grouping, test_globs=test, balance=balance, seed=seed
    )


def flights(*sizes):
    return {
        f"f{flight}/{number}.jpg": number < anomalous
        for flight, (anomalous, normal) in enumerate(sizes)
        for number in range(anomalous + normal)
    }


@settings(max_examples=30)
@given(
    st.lists(st.tuples(st.integers(10, 20), st.integers(10, 40)), min_size=3, max_size=8),
    st.sampled_from(["over", "under", "both"]),
    st.integers(0, 99),
)
def test_flights_stay_whole_and_only_train_is_rebalanced(sizes, balance, seed):
    places = split(flights(*sizes), balance=balance, seed=seed)
    sides, copies = defaultdict(set), Counter()
    for place in places:
        sides[place.file_name.split("/")[0]].add(place.split)
        copies[place.anomalous] += place.copies * (place.split == "train")
    assert all(len(own) == 1 for own in sides.values())
    assert set.union(*sides.values()) == {"train", "val", "test"}
    assert copies[True] == copies[False]
    plain = split(flights(*sizes), balance="none", seed=seed)
    assert [p for p in places if p.split != "train"] == [p for p in plain if p.split != "train"]
    assert {place.copies for place in plain} == {1}


def test_every_part_gets_the_rare_class_and_about_its_share():
    places = split(flights(*[(0, 20)] * 17, *[(4, 16)] * 3))
    assert Counter(place.split for place in places if place.anomalous) == {
        "train": 4,
        "val": 4,
        "test": 4,
    }
    assert 240 <= sum(place.split == "train" for place in places) <= 320


def test_the_seed_decides():
    classes = flights(*[(5, 10)] * 12)
    assert split(classes, seed=1) == split(classes, seed=1) != split(classes, seed=2)


@pytest.mark.parametrize("glob", ["f2", "f2/", "F2/*", "*2/3.jpg", "f2\\*"])
def test_the_test_flight_can_be_named(glob):
    places = split(flights(*[(5, 10)] * 4), test=[glob])
    assert {place.group for place in places if place.split == "test"} == {"f2"}


@pytest.mark.parametrize(
    ("sizes", "options", "message"),
    [
        ([(5, 5)] * 3, {"test": ["nope"]}, "The groups are: f0, f1, f2"),
        ([(5, 5)] * 3, {"test": ["f0", "f1"]}, "--test leaves 1 group"),
        ([(5, 5), (0, 5), (0, 5)], {}, "No anomalous frame is left for val"),
        ([(5, 5)] * 2, {"how": "folder"}, "needs 3 folders"),
        ([(1, 250)] * 4, {"balance": "under"}, "would leave 4 of 502"),
    ],
)
def test_an_impossible_split_says_why(sizes, options, message):
    with pytest.raises(UserError, match=message):
        split(flights(*sizes), **options)


def test_class_folders_and_card_folders_are_not_flights():
    names = [
        f"{kind}/f{flight}/{card}MEDIA/a.jpg"
        for kind, flight, card in itertools.product(["Normal", "anomalous"], range(3), [100, 101])
    ]
    assert set(group_frames(names, "auto", NORMAL_NAMES | ANOMALOUS_NAMES).groups.values()) == {
        "f0",
        "f1",
        "f2",
    }


def test_in_one_folder_no_neighbours_lie_on_two_sides():
    places = split({f"frame_{number}.jpg": number % 3 == 0 for number in range(200)})
    sides = [place.split for place in places]
    assert set(sides) == {"train", "val", "test", "excluded"}
    assert all(len(set(sides[at : at + 5]) - {"excluded"}) <= 1 for at in range(200))


def test_a_picture_in_two_flights_stays_in_test_alone():
    places = split(flights(*[(5, 5)] * 4), same={"f0/1.jpg": "f3/1.jpg"}, test=["f3"])
    assert [place.file_name for place in places if place.split == "excluded"] == ["f0/1.jpg"]


@pytest.mark.parametrize(("how", "each"), [("over", 40), ("under", 10), ("both", 20)])
def test_rebalancing_meets_where_it_says(how, each):
    copies = rebalance([True] * 10 + [False] * 40, how, seed=0)
    assert (sum(copies[:10]), sum(copies[10:])) == (each, each)
    assert min(copies[:10]) >= 1 and max(copies[10:]) == 1

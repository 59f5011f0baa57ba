import itertools
from collections import Counter, defaultdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from cropscout.curation.common.errors import UserError
from cropscout.curation.splits.assign import (
    TEST,
    TRAIN,
    UNASSIGNED,
    VAL,
    SplitRequest,
    assign_frames,
)
from cropscout.curation.splits.folds import Grouped
from cropscout.curation.splits.frame_index import FrameIndex
from cropscout.curation.splits.overlap import check_overlap
from tests.helpers import frame, lawnmower

CLASS_NAMES = {"normal", "anomalous", "weed"}


class Placed:
    def __init__(self, frames, how="auto", same=None, test=(), seed=0, after=None):
        self.frames, self.frame_index = frames, FrameIndex(frames, CLASS_NAMES)
        names = self.frame_index.names
        earlier = np.array(
            [after.by_name.get(name, UNASSIGNED) if after else UNASSIGNED for name in names]
        )
        pictures = [(same or {}).get(name, name) for name in names]
        assignment = assign_frames(
            self.frame_index, SplitRequest(how, test, earlier, pictures, False, seed)
        )
        self.assignment, self.method, self.parts = assignment, assignment.method, assignment.parts
        self.by_name = dict(zip(names, assignment.parts.tolist(), strict=True))
        self.overlap = check_overlap(self.frame_index, assignment)
        self.grouped = Grouped(
            self.frame_index, assignment.method, assignment.groups, pictures, False, how == "auto"
        )

    def sides(self, key):
        found = defaultdict(set)
        for name, part in self.by_name.items():
            found[key(name)] |= {part} - {UNASSIGNED}
        return found

    def whole(self, key):
        return all(len(own) <= 1 for own in self.sides(key).values())


def flights(*sizes, name="f{}/{}.jpg"):
    return [
        frame(name.format(flight, number), anomalous=number < anomalous)
        for flight, (anomalous, normal) in enumerate(sizes)
        for number in range(anomalous + normal)
    ]


def named(names):
    return [frame(name, anomalous=number % 3 == 0) for number, name in enumerate(names)]


def folder(name):
    return name.split("/")[0]


def overlapping(frames, a, b):
    """Pairs of north-facing 30 by 20 m footprints, worked out apart from the product."""
    xy = np.array([(f.capture.longitude * 74_630, f.capture.latitude * 111_200) for f in frames])
    return int((np.abs(xy[a][:, None] - xy[b]) < (30.2, 20.1)).all(axis=2).sum())


@settings(max_examples=60)
@given(
    st.lists(st.tuples(st.integers(0, 12), st.integers(1, 30)), min_size=1, max_size=9),
    st.sampled_from(["auto", "folder", "flight", "sequence", r"^f(\d)"]),
    st.sampled_from([(), ("f0",)]),
    st.integers(0, 99),
    st.randoms(),
)
def test_no_group_or_picture_lies_on_two_sides(sizes, how, test, seed, random):
    frames = flights(*sizes)
    same = {random.choice(frames).file_name: f"picture {number // 2}" for number in range(8)}
    try:
        placed = Placed(frames, how, same, test, seed)
    except UserError:
        assert how == "sequence" or sum(anomalous > 2 for anomalous, _ in sizes) < 4
        return
    groups = dict(zip(placed.frame_index.names, placed.assignment.groups, strict=True))
    assert placed.whole(groups.get) and placed.whole(lambda name: same.get(name, name))
    assert placed.method == "sequence" or placed.whole(folder)
    assert set(placed.parts) >= {TRAIN, VAL, TEST}
    assert set(np.flatnonzero(placed.parts == UNASSIGNED)) == set(placed.assignment.reasons)
    if test:
        assert {folder(name) for name, part in placed.by_name.items() if part == TEST} == {"f0"}
    assert Placed(frames, how, same, test, seed).by_name == placed.by_name


@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.integers(2, 12), st.integers(20, 40)), min_size=2, max_size=8),
    st.integers(0, 99),
)
def test_frames_keep_their_part_as_flights_arrive(sizes, seed):
    def mixed(count):
        names = (
            f"f{at}/{n}.jpg" for at, size in enumerate(sizes[:count]) for n in range(sum(size))
        )
        return named(names)

    last = Placed(mixed(1), seed=seed)
    for count in range(1, len(sizes) + 1):
        placed = Placed(mixed(count), seed=seed, after=last)
        assert all(placed.by_name[name] == part for name, part in last.by_name.items())
        last = placed


def test_every_part_gets_the_rare_class_and_about_its_share():
    placed = Placed(flights(*[(0, 20)] * 17, *[(4, 16)] * 3))
    assert Counter(placed.parts[placed.frame_index.anomalous]) == {TRAIN: 4, VAL: 4, TEST: 4}
    assert 240 <= (placed.parts == TRAIN).sum() <= 320


def test_the_seed_decides():
    frames = flights(*[(5, 10)] * 12)
    assert Placed(frames, seed=1).by_name != Placed(frames, seed=2).by_name


@pytest.mark.parametrize("glob", ["f2", "f2/", "F2/*", "*2/3.jpg", "f2\\*"])
def test_the_test_flight_can_be_named(glob):
    sides = Placed(flights(*[(5, 10)] * 4), test=[glob]).sides(folder)
    assert [name for name, parts in sides.items() if TEST in parts] == ["f2"]


@pytest.mark.parametrize(
    ("sizes", "options", "message"),
    [
        ([(5, 5)] * 3, {"test": ["nope"]}, "The groups are: f0, f1, f2"),
        ([(5, 5)] * 3, {"test": ["f0", "f1"], "how": "folder"}, "--test leaves only 1 flight"),
        ([(5, 5), (0, 5), (0, 5)], {"how": "folder"}, "No anomalous frame is left for val"),
        ([(1, 50)], {}, "No anomalous frame is left"),
        ([(5, 5)] * 2, {"how": "folder"}, "There are only 2 flights"),
        ([(5, 5)] * 3, {"how": "ground"}, "0 of 30 have one"),
        ([(5, 5)] * 3, {"how": "fligth"}, "matches no path.* Use auto, folder"),
        ([(5, 5)] * 3, {"how": "f[01]"}, "no group to 10 of 30 frames, such as f2/0.jpg"),
    ],
)
def test_an_impossible_split_says_why(sizes, options, message):
    with pytest.raises(UserError, match=message):
        Placed(flights(*sizes), **options)


@pytest.mark.parametrize(
    "pattern",
    [
        "{kind}/f{flight}/{card}MEDIA/{n}.jpg",
        "f{flight}/{kind}/{n}.jpg",
        "f{flight}_frame_{n:05}.jpg",
        "frame_{n:05}_GX01{flight}00.jpg",
        "{kind}_f{flight}_{n}.jpg",
    ],
)
def test_flights_are_found_among_class_and_card_folders_and_in_names(pattern):
    flight_of, frames = {}, []
    for flight, n in itertools.product(range(4), range(40)):
        kind = "weed" if n % 4 == 0 else "Normal"
        name = pattern.format(kind=kind, flight=flight, card=100 + n // 20, n=n)
        frames.append(frame(name, anomalous=n % 4 == 0))
        flight_of[name] = flight
    placed = Placed(frames)
    assert placed.whole(flight_of.get) and UNASSIGNED not in placed.parts


@pytest.mark.parametrize(
    "name",
    [
        lambda n: f"frame_{n}.jpg",
        lambda n: f"DCIM/{100 + n // 60}MEDIA/DJI_{n % 60:04}.JPG",
        lambda n: f"{('blight', 'clean', 'spotless')[n % 3]}/{n}.jpg",
        lambda n: f"IMG_{n // 4:04}_{n % 4 + 1}.tif",
    ],
)
def test_in_one_flight_no_neighbours_lie_on_two_sides(name):
    placed = Placed(named(map(name, range(200))))
    assert placed.method == "sequence" and set(placed.parts) == {TRAIN, VAL, TEST, UNASSIGNED}
    assert all(len(set(placed.parts[at : at + 5]) - {UNASSIGNED}) <= 1 for at in range(200))
    assert (placed.parts == UNASSIGNED).sum() <= 16


@pytest.mark.parametrize(("name", "step", "reach"), [("tile_{}_{}", 1, 1), ("x{}_y{}", 32, 2)])
def test_tiles_split_into_blocks(name, step, reach):
    places = np.array(list(itertools.product(range(20), range(10))))
    placed = Placed(named(f"{name.format(*place * step)}.jpg" for place in places))
    for a, b in itertools.combinations((TRAIN, VAL, TEST), 2):
        apart = np.abs(places[placed.parts == a][:, None] - places[placed.parts == b]).max(axis=2)
        assert apart.min() > reach
    assert (placed.parts == TRAIN).sum() > 90


def test_flights_in_one_folder_are_found_by_pauses_and_cameras():
    flown = [{"start": 0}, {"start": 30}, {"start": 30, "camera": "two"}, {"day": 2}]
    frames = [each for options in flown for each in lawnmower("", 2, 10, **options)]
    frames = [
        replace(each, file_name=f"{n}.jpg", capture=replace(each.capture, latitude=None))
        for n, each in enumerate(frames)
    ]
    frames[5].capture = None
    placed = Placed(frames)
    assert placed.method == "flight" and len(set(placed.assignment.groups)) == 4
    assert placed.whole(lambda name: int(name[:-4]) // 20)


@pytest.mark.parametrize("folders", [False, True])
def test_one_day_over_one_field_is_cut_across_the_ground(folders):
    frames = lawnmower("a/") + (lawnmower("b/", start=30) + lawnmower("c/", start=60)) * folders
    placed = Placed(frames)
    assert (placed.method, placed.overlap.question) == ("ground", "ground")
    for a, b in itertools.combinations((TRAIN, VAL, TEST), 2):
        assert overlapping(frames, placed.parts == a, placed.parts == b) == 0
    assert (placed.parts == TRAIN).mean() > 0.45 and (placed.parts == TEST).mean() > 0.07


def test_a_new_week_over_cut_ground_follows_the_cut():
    first = Placed(lawnmower("week1/"))
    weeks = [each for day in (1, 2, 3) for each in lawnmower(f"week{day}/", day=day)]
    later = Placed(weeks, after=first)
    assert later.parts.tolist() == first.parts.tolist() * 3


def test_a_new_date_and_a_new_field_are_told_apart():
    def season(fields):
        visits = itertools.product(range(fields), (1, 8, 15))
        return [
            each
            for field, day in visits
            for each in lawnmower(f"f{field}-day{day}/", 4, 8, east=900 * field, day=day)
        ]

    weekly = Placed(season(1))
    assert weekly.whole(folder)
    assert (weekly.overlap.question, weekly.overlap.test) == ("date", 32)
    fields = Placed(season(4))
    assert fields.whole(lambda name: name[:2])
    assert (fields.overlap.question, fields.overlap.test) == ("field", 0)
    assert Placed(season(4), "date").overlap.question == "date"
    assert Placed(season(4), test=["f0-day8"]).parts.tolist().count(TEST) == 32
    two_weeks = Placed(lawnmower("a/") + lawnmower("b/", day=8), test=["b"])
    assert two_weeks.overlap.question == "date" and two_weeks.sides(folder)["b"] == {TEST}


def test_overlap_that_the_user_chose_is_reported():
    placed = Placed(lawnmower("a"), "sequence")
    assert placed.overlap.question == "seen" and placed.overlap.test > 0


def test_a_hovering_flight_is_refused():
    with pytest.raises(UserError, match="frames overlap too much"):
        Placed(lawnmower("a", lines=2, steps=3))


def test_a_picture_in_two_flights_stays_in_test_alone():
    placed = Placed(flights(*[(5, 5)] * 4), same={"f0/1.jpg": "f3/1.jpg"}, test=["f3"])
    assert [name for name, part in placed.by_name.items() if part == UNASSIGNED] == ["f0/1.jpg"]


def test_a_table_names_frames_or_folders(tmp_path):
    table = tmp_path / "groups.csv"
    singles = "".join(f"f3\\{number}.JPG;south\n" for number in range(10))
    table.write_text(f"File name;Group\nf0;North\nf1/;north\nf2;east\n{singles}")
    placed = Placed(flights(*[(5, 5)] * 4), str(table))
    assert Counter(placed.assignment.groups) == {"North": 20, "east": 10, "south": 10}
    table.write_text("file_name,group\nf0,a\nf0,b\n")
    with pytest.raises(UserError, match="line 3"):
        Placed(flights(*[(5, 5)] * 4), str(table))


@pytest.mark.parametrize("count", [3, 10, 20])
def test_folds_keep_groups_whole_or_cut_them_with_a_gap(count):
    frames = named(f"f{flight}/{n}.jpg" for flight in range(6) for n in range(40))
    grouped = Placed(frames, same={"f0/1.jpg": "f0/39.jpg"}).grouped
    folds = grouped.folds(np.ones(240, bool), count, seed=0)
    assert folds.cut == (count > 6) and set(folds.numbers) == set(range(count))
    for fold in range(count):
        held, training = np.flatnonzero(folds.numbers == fold), np.flatnonzero(folds.training(fold))
        same_flight = held[:, None] // 40 == training // 40
        assert not (same_flight & (np.abs(held[:, None] - training) <= 2)).any()
        assert same_flight.any() <= folds.cut and len(training) >= 150
        assert not (1 in held and 39 in training)
    with pytest.raises(UserError, match="48 are possible"):
        grouped.folds(np.ones(240, bool), 49, seed=0)


def test_folds_of_one_flight_share_no_ground():
    frames = lawnmower("a")
    placed = Placed(frames)
    folds = placed.grouped.folds(placed.parts != UNASSIGNED, 5, seed=0)
    for fold in range(5):
        assert overlapping(frames, folds.numbers == fold, folds.training(fold)) == 0
        assert folds.training(fold).sum() > 30

import pytest

from curation.screening import size_flags
from tests.helpers import frame


@pytest.mark.parametrize(
    ("others", "expected"),
    [
        ([(800, 600)], {"low_resolution"}),
        ([(8000, 1500)], {"odd_dimensions"}),
        ([(900, 100)], {"low_resolution", "odd_dimensions"}),
        ([(3000, 4000), (3990, 3010)], set()),
        ([(1920, 1080)] * 8, set()),
    ],
    ids=["small", "strip", "both", "portrait and cropped", "second camera"],
)
def test_sizes_are_judged_against_the_sets_own(others, expected):
    usual = [frame(f"usual{n}", (4000, 3000)) for n in range(30)]
    flags = list(size_flags(usual + [frame("other", size) for size in others]))
    assert {(flag.file_name, flag.flag) for flag in flags} == {("other", each) for each in expected}


def test_where_every_size_differs_only_the_far_one_is_flagged():
    frames = [frame(str(n), (400 + 30 * n, 400 + 30 * (n * 7 % 30))) for n in range(30)]
    assert [flag[:2] for flag in size_flags([*frames, frame("far", (90, 90))])] == [
        ("far", "low_resolution")
    ]

import pytest

from cropscout.curation.screening.outliers import size_issues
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
    issues = list(size_issues(usual + [frame("other", size) for size in others]))
    assert {(issue.file_name, issue.kind) for issue in issues} == {
        ("other", each) for each in expected
    }


def test_where_every_size_differs_only_the_far_one_is_flagged():
    frames = [frame(str(n), (400 + 30 * n, 400 + 30 * (n * 7 % 30))) for n in range(30)]
    assert [issue[:2] for issue in size_issues([*frames, frame("far", (90, 90))])] == [
        ("far", "low_resolution")
    ]

import pytest

from cropscout.curation.common.errors import UserError
from cropscout.curation.labels.annotations import Drawing
from cropscout.curation.labels.classes import label_rules


def drawing(*labels, shape_flags=(), **flags):
    return Drawing(
        digest="", flags=flags, description="", labels=list(labels), shape_flags=list(shape_flags)
    )


@pytest.mark.parametrize(
    ("drawings", "globs", "expected"),
    [
        ([drawing(Normal=True), drawing(ABNORMAL=True), drawing()], [], [False, True, False]),
        ([drawing("healthy"), drawing("healthy", "anomalous")], [], [False, True]),
        ([drawing("crop"), drawing("crop", "anomaly")], [], [False, True]),
        ([drawing("crop"), drawing("crop", shape_flags=["abnormal"])], [], [False, True]),
        ([drawing("crop", anomalous=False), drawing("crop", anomalous=True)], [], [False, True]),
        ([drawing("a", normal=True), drawing("a", "b", anomalous=True)], [], [False, True]),
        ([drawing("weed"), drawing()], [], [True, False]),
        ([drawing("healthy"), drawing("stressed")], [], [False, True]),
        # Several labels, or one that looks like the crop: ask.
        ([drawing("soy"), drawing("soy", "weed"), drawing()], [], [None, None, False]),
        ([drawing("soy"), drawing("soy")], [], [None, None]),
        ([drawing("soy", normal=True), drawing("soy"), drawing()], [], [False, None, False]),
        ([drawing("Weed"), drawing("weed "), drawing("soy")], ["weed"], [True, True, False]),
        (
            [drawing("a_weed"), drawing("pest [2]"), drawing("soy")],
            ["*WEED*", "pest [2]"],
            [True, True, False],
        ),
        ([drawing(cat=True, dog=False), drawing(cat=False, dog=True)], ["dog"], [False, True]),
        # Contradicted, or not looked at.
        (
            [drawing("weed", normal=True), drawing(normal=True, anomalous=True)],
            ["weed"],
            [None, None],
        ),
        (
            [drawing(normal=True, anomalous=False), drawing(normal=False, anomalous=False)],
            [],
            [False, None],
        ),
        ([drawing(anomalous=True, __ignore__=True)], [], [None]),
    ],
)
def test_a_frames_class(drawings, globs, expected):
    rules = label_rules(drawings, globs)
    assert [rules.verdict(each).anomalous for each in drawings] == expected


@pytest.mark.parametrize("glob", ["weed", "grasy_weed", "'*weed*'"])
def test_a_glob_that_matches_nothing_suggests_a_label(glob):
    with pytest.raises(UserError, match="Did you mean grassy_weed"):
        label_rules([drawing("soy", "grassy_weed")], [glob])


def test_a_rare_misspelling_or_a_plural_waits_for_review_and_a_common_near_miss_does_not():
    drawings = [drawing(label) for label in ["wede", "soy", *["weed", "Weeds", "seed"] * 3]]
    rules = label_rules(drawings, ["weed"])
    assert rules.near_misses == {"seed": "weed", "wede": "weed", "weeds": "weed"}
    assert [rules.verdict(each).anomalous for each in drawings[:5]] == [
        None,
        False,
        True,
        None,
        False,
    ]

import shutil

import cv2
import numpy as np
import pytest

from cropscout import build_split, import_labelme, review_outliers
from cropscout.curation.screening import duplicates, quality
from cropscout.pipelines.demo.survey import paint_frame
from tests.helpers import rows, save_image, save_label, shape

SIZE = (640, 480)


def field(number):
    return paint_frame(1, number, SIZE)[0]


@pytest.fixture
def screen(source, workspace):
    """Screens 24 clean frames in three flights, with these others; gives the issues by name."""
    for number in range(24):
        path = save_image(source / f"f{number % 3}/{number}.jpg", field(number), quality=90)
        save_label(path.with_suffix(".json"), [shape("anomaly")] * (number % 2), SIZE)

    def run(others=None, **options):
        for name, pixels in (others or {}).items():
            save_image(source / name, np.ascontiguousarray(pixels), quality=88)
        import_labelme(source, workspace, unlabelled="normal")
        review_outliers(workspace, app=False, **options)
        return {(row["file_name"], row["flag"]) for row in rows(workspace / "outliers.csv")}

    return run


def test_each_fault_gets_its_flag_and_a_smooth_bare_field_gets_none(screen):
    bare = np.random.default_rng(0).normal(110, 2, (*SIZE[::-1], 1)).repeat(3, axis=2)
    assert screen(
        {
            "defocus.jpg": cv2.GaussianBlur(field(30), (0, 0), 3),
            "motion.jpg": cv2.filter2D(field(31), -1, np.eye(15) / 15),
            "dark.jpg": field(32) // 4,
            "bright.jpg": cv2.convertScaleAbs(field(33), alpha=2.5),
            "bare.jpg": bare.astype(np.uint8),
        }
    ) == {
        ("defocus.jpg", "blurry"),
        ("motion.jpg", "blurry"),
        ("dark.jpg", "dark"),
        ("bright.jpg", "bright"),
    }


@pytest.mark.parametrize(
    "change",
    [np.array, np.fliplr, np.flipud, np.rot90, lambda pixels: cv2.resize(pixels, (512, 384))],
    ids=["re-encoded", "mirrored", "flipped", "turned", "resized"],
)
def test_a_changed_copy_is_a_duplicate_and_stays_off_the_other_side(screen, workspace, change):
    issues = screen({"f1/copy.jpg": change(field(0))})
    assert issues == {("f0/0.jpg", "duplicate"), ("f1/copy.jpg", "duplicate")}
    assert [p.file_name for p in build_split(workspace).rows if p.split == "excluded"] == [
        "f1/copy.jpg"
    ]


def test_duplicates_that_disagree_are_a_conflict_until_one_is_dropped(screen, workspace):
    assert ("f1/1.jpg", "label_conflict") in screen({"f1/copy.jpg": field(1)})
    (workspace / "decisions.csv").write_text("file_name,decision\nf1/copy.jpg,drop")
    assert not review_outliers(workspace, app=False).open_issues


def test_a_second_screening_reads_no_pixels_even_after_a_rename(screen, source, monkeypatch):
    cut = save_image(source / "f0/cut.jpg", field(40))
    cut.write_bytes(cut.read_bytes()[:5000])
    assert screen() == {("f0/cut.jpg", "corrupt")}
    shutil.move(source / "f0", source / "north")
    monkeypatch.setattr(quality, "_measure", None)
    assert screen() == {("north/cut.jpg", "corrupt")}


def test_absolute_limits_are_remembered_until_they_are_lifted(screen):
    assert {issue for _, issue in screen(min_side=481, max_aspect=1.3)} == {
        "low_resolution",
        "odd_dimensions",
    }
    assert len(screen()) == 48
    assert screen(min_side=0, max_aspect=0) == set()


def test_the_duplicate_search_compares_few_pairs(monkeypatch):
    random, compared, real = np.random.default_rng(0), [], duplicates.similarity
    monkeypatch.setattr(
        duplicates, "similarity", lambda a, b: compared.append(len(a)) or real(a, b)
    )
    pictures = random.normal(120, 30, (3000, 16, 16))
    signatures = {str(n): duplicates.signature(each) for n, each in enumerate(pictures)}
    signatures["copy"] = duplicates.signature(pictures[7].T + random.normal(0, 1, (16, 16)))
    assert duplicates.duplicate_sets(signatures) == [["7", "copy"]]
    assert sum(compared) < 10 * len(pictures)

"""Where names and folders lie, or say nothing, the pictures keep shared ground on one side."""

import itertools
import json
import zlib

import numpy as np
import pytest
import shapely
from msgspec.structs import replace

import cropscout
from cropscout import UserError
from cropscout.curation.common.parallel import untracked
from cropscout.curation.images.exif import write_capture
from cropscout.model.targets import IGNORED
from cropscout.pipelines.dataset.split_dataset import open_split
from cropscout.pipelines.options.model import ModelOptions
from cropscout.pipelines.store.workspace import Workspace
from cropscout.pipelines.training.trials import plan_trial
from tests.helpers import field_picture, parts_of, save_image, save_label, shape, shot

SIDE = 128
VIDEO = [(40 * step, 0) for step in range(60)]
SLICES = list(itertools.product(range(0, 900, 96), repeat=2))[:80]
NAMINGS = {
    "hashed": lambda n: f"{zlib.crc32(bytes([n])):08x}-frame",
    "among labellers": lambda n: f"{'abcd'[zlib.crc32(bytes([n])) % 4]}/{n}",
    "by class": lambda n: f"{('thistle', 'clean', 'fine')[n % 3]}/{zlib.crc32(bytes([n]))}",
}


def save_views(source, corners, naming, seed=0, capture=None):
    """Each turned by quarters. Returns the ground that each shows, by file name."""
    field, boxes = field_picture(seed, np.max(corners, axis=0) + SIDE), {}
    for number, (x, y) in enumerate(corners):
        name, pixels = naming(number), np.rot90(field[y : y + SIDE, x : x + SIDE], number)
        tags = (
            dict(zip(("exif", "xmp"), write_capture(capture(number), (SIDE, SIDE)), strict=True))
            if capture
            else {}
        )
        save_image(source / f"{name}.jpg", pixels, quality=92, **tags)
        save_label(source / f"{name}.json", [shape("weed")] * (number % 3 == 0), (SIDE, SIDE))
        boxes[f"{name}.jpg"] = shapely.box(x, y, x + SIDE - 1, y + SIDE - 1)
    return boxes


def sharing(boxes, these, others):
    seen = shapely.union_all([boxes[name] for name in others])
    return [name for name in these if boxes[name].intersects(seen)]


def members(split):
    parts = parts_of(split)
    return [[name for name in parts if parts[name] == part] for part in ("train", "val", "test")]


def imported_split(source, workspace, **options):
    cropscout.import_labelme(source, workspace, anomaly_labels=["weed"])
    return cropscout.build_split(workspace, **options)


@pytest.mark.parametrize(
    ("corners", "naming"), [(VIDEO, each) for each in NAMINGS] + [(SLICES, "hashed")]
)
def test_no_held_out_frame_shares_ground_with_train(source, workspace, corners, naming):
    boxes = save_views(source, corners, NAMINGS[naming])
    split = imported_split(source, workspace)
    train, val, test = members(split)
    assert not sharing(boxes, val + test, train) and not sharing(boxes, test, val)
    assert len(train) > 0.35 * len(boxes) and min(len(val), len(test)) >= 4
    assert (split.overlap.val, split.overlap.test) == (0, 0)

    dataset = open_split(Workspace(workspace), untracked)
    folds = dataset.grouped.folds(np.ones(len(dataset.parts), bool), 3, seed=0)
    for fold in range(3):
        held, training = (
            [each.frame.file_name for each in dataset.among(mask)]
            for mask in (folds.numbers == fold, folds.training(fold))
        )
        assert training and not sharing(boxes, held, training)


def test_crop_rows_that_look_alike_are_not_joined(source, workspace, no_plot):
    for flight in range(4):
        save_views(source, VIDEO[:12], f"{flight}/{{}}".format, seed=flight)
    split = imported_split(source, workspace)
    assert split.method == "folder" and "excluded" not in parts_of(split).values()
    assert {row.group for row in split.rows} == set("0123")


def test_overlap_that_the_user_chose_is_counted(source, workspace, no_plot):
    boxes = save_views(source, VIDEO, NAMINGS["among labellers"])
    split = imported_split(source, workspace, group_by="folder")
    train, _, test = members(split)
    assert split.overlap.question == "seen"
    assert split.overlap.test == len(sharing(boxes, test, train)) > 0


def test_a_second_flight_over_the_same_ground_is_a_new_date(source, workspace, no_plot):
    for day in (1, 8, 15):
        corners = [(x + 2 * day, 20 * (day // 7)) for x, _ in VIDEO[:12]] + [(900, 60)]

        def capture(number, day=day):
            return replace(shot(0, 0, number / 60, day), latitude=None, longitude=None)

        save_views(source, corners, f"{day}/{{}}".format, capture=capture)
    split = imported_split(source, workspace)
    assert (split.method, split.overlap.question) == ("folder", "date")


def test_a_leaking_split_of_an_earlier_release_is_not_trained_on(source, workspace, no_plot):
    save_views(source, VIDEO, NAMINGS["among labellers"])
    imported_split(source, workspace, group_by="folder")
    stored = json.loads((path := workspace / "split/settings.json").read_text())
    path.write_text(json.dumps(stored | {"group_by": "auto", "pictures_checked": False}))
    with pytest.raises(UserError, match=r"share ground with train. Run: curate build-split"):
        cropscout.train(workspace, preset="paper", steps=1)


def test_evaluate_leaves_out_frames_between_and_within_the_training_ones(source, tmp_path, no_plot):
    boxes = save_views(source, VIDEO, "{}".format)
    trained = cropscout.run(
        source, tmp_path / "w", anomaly_labels=["weed"], preset="paper", steps=1
    )
    seen = [
        row.file_name
        for row in cropscout.build_split(tmp_path / "w").rows
        if row.split in ("train", "val")
    ]
    between = [(x + 20, 0) for x, _ in VIDEO[:-1]] + VIDEO[-1:]
    boxes |= save_views(tmp_path / "new", between, "between/{}".format)
    save_views(tmp_path / "new", VIDEO[:4], "elsewhere/{}".format, seed=1)

    evaluated = cropscout.evaluate(tmp_path / "none", source=tmp_path / "new", run=trained.folder)
    scored = [name for name in evaluated.scores if name.startswith("between")]
    assert scored and not sharing(boxes, scored, seen)
    assert len(evaluated.scores) == len(scored) + 4
    assert "the run trained on its ground" in evaluated.left_out.values()


def test_one_frame_with_a_position_among_none_raises_no_warning(source, workspace, recwarn):
    save_views(source, VIDEO[:30], "{}".format)
    save_views(source, [(0, 0)], "gps{}".format, seed=1, capture=lambda _: shot(0, 0))
    imported_split(source, workspace)
    assert not [each for each in recwarn if each.category is RuntimeWarning]


@pytest.mark.parametrize("corners", [VIDEO, SLICES])
def test_frames_in_the_gap_teach_all_their_ground_that_is_not_held_out(source, workspace, corners):
    boxes = save_views(source, corners, NAMINGS["hashed"])
    dataset = open_split(imported_split(source, workspace).workspace, untracked)
    train, val, test, gap = (dataset.parts == each for each in ("train", "val", "test", "buffer"))
    trial = plan_trial(dataset, ModelOptions(), dataset.copies * train, val, test, gap, 0)
    for own, unseen in ((trial, test), (trial.twin, trial.held | test)):
        held = shapely.union_all([boxes[each.frame.file_name] for each in dataset.among(unseen)])
        used = free = 0
        for index in np.flatnonzero(~unseen):
            example = dataset.examples[index]
            left, top = boxes[name := example.frame.file_name].bounds[:2]
            y, x = np.indices((SIDE, SIDE))
            shared = shapely.intersects_xy(held, x + left, y + top)
            outside = ~np.rot90(shared, list(boxes).index(name))
            labels = example.to_paint([], (SIDE, SIDE), own.hidden.get(index, []))
            learnt = (labels.painted((SIDE, SIDE)) != IGNORED) & bool(own.copies[index])
            assert not (learnt & ~outside).any()
            if shared.any():
                used, free = used + learnt.sum(), free + outside.sum()
        assert used > 0.6 * free > 0

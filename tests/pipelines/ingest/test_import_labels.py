import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from cropscout import UserError, build_split, import_coco, import_labelme, review_outliers, train
from cropscout.curation.images.load import load_image
from tests.helpers import (
    as_base64,
    classes_of,
    frames_of,
    noise,
    painted,
    problems_of,
    rows,
    save_flights,
    save_image,
    save_label,
    save_pair,
    shape,
)


def test_processes_give_what_threads_do(source, tmp_path, monkeypatch):
    save_flights(source, 2, 3)
    save_pair(source, "cut").write_text('{"shapes": [')
    save_pair(source, "odd", [shape(points=[[1, 1]])])
    (source / "flight-0/frame_1.jpg").write_text("no picture")
    threads = import_labelme(source, tmp_path / "threads", anomaly_labels=["weed"])
    for name, value in {"WORTH_PROCESSES": 1, "PROCESS_CHUNK": 3, "CORES": 2}.items():
        monkeypatch.setattr(f"cropscout.curation.common.parallel.{name}", value)
    processes = import_labelme(source, tmp_path / "processes", anomaly_labels=["weed"])
    assert processes.workspace.coco == threads.workspace.coco
    assert processes.log == threads.log and len(threads.log) == 5


def test_pycocotools_scores_the_data_set_perfectly_against_itself(source, workspace):
    import_labelme(save_flights(source), workspace, anomaly_labels=["weed"])
    coco = COCO(workspace / "coco.json")
    boxes = [
        {key: each[key] for key in ("image_id", "category_id", "bbox")}
        for each in coco.anns.values()
    ]
    evaluation = COCOeval(coco, coco.loadRes([box | {"score": 1} for box in boxes]), "bbox")
    evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
    assert evaluation.stats[0] == pytest.approx(1)
    assert (len(coco.imgs), sum(image["anomalous"] for image in coco.imgs.values())) == (24, 8)


def test_fiftyone_loads_it(source, workspace, fiftyone):
    save_pair(source, "Field [2]/a", [shape(flags={"a.b": True}, description="wilted", group_id=0)])
    save_label(source / "b.json", [shape()], imageData=as_base64(noise(1)))
    import_labelme(source, workspace, anomaly_labels="weed")
    dataset = fiftyone.Dataset.from_dir(
        dataset_type=fiftyone.types.COCODetectionDataset,
        data_path=str(source),
        labels_path=str(workspace / "coco.json"),
    )
    assert dataset.count("segmentations.detections") == len(dataset) == 2
    assert all(Path(path).is_file() for path in dataset.values("filepath"))
    assert dataset.distinct("detections.detections.description") == ["wilted"]


def test_missing_pairs_and_bad_files_are_logged_and_the_rest_go_on(source, workspace):
    save_pair(source, "good", flags=None, description="a calm day")
    save_image(source / "DJI_7.jpg")
    save_label(source / "DJI_7 (1).json", imagePath="gone.jpg")
    save_pair(source, "empty")
    (source / "empty.jpg").write_bytes(b"")
    save_pair(source, "cut").write_text('{"shapes": [')
    (source / "coco.json").write_text('{"images": [], "annotations": []}')
    (source / "._good.jpg").write_text("a resource fork")
    save_image(source / "caf\udce9.jpg")
    imported = import_labelme(source, workspace)
    assert frames_of(imported)["good.jpg"].description == "a calm day"
    log = {row["path"]: row for row in rows(workspace / "import-log.csv")}
    assert {path: row["problem"] for path, row in log.items()} == {
        "DJI_7.jpg": "missing_label",
        "DJI_7 (1).json": "missing_image",
        "empty.jpg": "corrupt_image",
        "empty.json": "missing_image",
        "cut.jpg": "missing_label",
        "cut.json": "bad_label_file",
        "coco.json": "not_labelme",
        "caf\\udce9.jpg": "bad_name",
    }
    assert "belongs with DJI_7.jpg" in log["DJI_7 (1).json"]["detail"]


def test_only_an_image_that_surely_has_no_label_can_be_taken_as_normal(source, workspace):
    save_image(source / "bare.jpg")
    save_pair(source, "cut").write_text("{")
    save_image(source / "renamed_1.jpg")
    save_label(source / "renamed_01.json", [shape()])
    assert classes_of(import_labelme(source, workspace)) == {}
    assert classes_of(import_labelme(source, workspace, unlabelled="normal")) == {"bare.jpg": False}


def test_a_skipped_anomaly_shape_still_makes_its_frame_anomalous(source, workspace):
    save_pair(source, "a", [shape("weed", [(1, 1), (2, 2)], "polygon")])
    assert classes_of(import_labelme(source, workspace, anomaly_labels=["weed"])) == {"a.jpg": True}


def test_the_embedded_copy_is_used_only_where_there_is_no_file(source, workspace):
    save_pair(source, "filed", imageData="not even base64")
    save_label(source / "alone.json", imageData=as_base64(noise(1)))
    assert set(frames_of(import_labelme(source, workspace))) == {"filed.jpg", "alone.json"}
    assert (load_image(source / "alone.json") == noise(1)).all()


def test_encodings_give_one_label_and_a_code_page_is_asked_for(source, workspace):
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "gbk"):
        save_pair(source, encoding, [shape("杂草")], encoding=encoding)
    with pytest.raises(UserError, match=r"matches no label.*gbk\.json.*--encoding"):
        import_labelme(source, workspace, anomaly_labels=["害虫"])
    first = import_labelme(source, workspace)
    assert len(frames_of(first)) == 3
    assert "--encoding" in next(entry.detail for entry in first.log if entry.path == "gbk.json")
    assert import_labelme(source, workspace, encoding="gbk").labels == {"杂草": 4}


@pytest.mark.parametrize("step", [review_outliers, build_split, train])
def test_later_steps_stop_with_the_labels_until_the_anomaly_is_named(source, workspace, step):
    assert set(classes_of(import_labelme(save_flights(source), workspace)).values()) == {None}
    with pytest.raises(UserError, match=r"(?s)24  crop\s+8  weed.*--anomaly-label weed"):
        step(workspace)


def test_the_source_folder_is_never_written_to(source):
    with pytest.raises(UserError, match="would lie inside"):
        import_labelme(save_flights(source), source / "workspace")


def test_votes_are_kept_and_each_object_is_counted_once(source, workspace, tmp_path):
    near, far = shape(points=[(11, 10), (32, 21)]), shape(points=[(60, 30), (80, 50)])
    ballots = {
        "agreed": [[shape()], [near, far], [shape("Weed", [(8, 8), (34, 24)])]],
        "outvoted": [[shape()], [], []],
        "majority": [[shape()], [near], [shape("crop")]],
        "tied": [[shape()], [], None],
        "abstained": [None, [shape()], None],
    }
    people = [tmp_path / "a", tmp_path / "b", source / "c"]
    for name, cast in ballots.items():
        save_image(source / f"f/{name}.jpg")
        for folder, shapes in zip(people, cast, strict=True):
            if shapes is not None:
                save_label(folder / f"f/{name}.json", shapes)
    imported = import_labelme(source, workspace, annotators=people, anomaly_labels=["weed"])
    frames, shapes = frames_of(imported), imported.workspace.coco.annotations_by_frame()
    found = {
        name[2:-4]: (each.anomalous, sorted(one.drawn_by for one in shapes[each.id]))
        for name, each in frames.items()
    }
    assert found == {
        "agreed": (True, [["a", "b", "c"], ["b"]]),
        "outvoted": (False, []),
        "majority": (True, [["a", "b"]]),
        "tied": (None, [["a"]]),
        "abstained": (True, [["b"]]),
    }
    assert frames["f/tied.jpg"].votes == {"a": True, "b": False}
    assert imported.agreement.with_majority == {"a": (2, 3), "b": (3, 3), "c": (2, 3)}
    assert [flag[:2] for flag in review_outliers(workspace, app=False).issues] == [
        ("f/tied.jpg", "tied_votes")
    ]


def test_second_views_pair_by_path_and_share_one_stored_range(source, workspace, tmp_path):
    (second := tmp_path / "thermal").mkdir()
    for name in "abc":
        save_pair(source, name)
    for name, value in (("a", 29000), ("b", 30000), ("z", 5)):
        tifffile.imwrite(second / f"{name}.TIF", np.full((20, 30), value, np.uint16))
    imported = import_labelme(source, workspace, second_view=second)
    assert problems_of(imported) == {
        ("c.jpg", "missing_second_view"),
        (f"{second.as_posix()}/z.TIF", "missing_first_view"),
    }

    tifffile.imwrite(second / "c.TIF", np.full((20, 30), 40000, np.uint16))
    again = import_labelme(source, workspace)
    assert again.workspace.settings.second_value_ranges == {"uint16": (29000, 30000)}
    views = again.workspace.views()
    assert [views.second(each, (8, 8)).mean() for each in frames_of(again).values()] == [
        0,
        255,
        255,
    ]


def test_coco_goes_through_the_same_audit(source, workspace):
    for name in ("a", "b", "c", "bare"):
        save_image(source / f"images/{name}.jpg")
    ring = painted([[10, 10, 40, 10, 40, 40, 10, 40]]) & ~painted([[20, 20, 30, 20, 30, 30]])
    rle = coco_mask.encode(np.asfortranarray(ring))
    outlines = [
        {"segmentation": [[0, 0, 10, 0, 10, 10, 0, 10], [20, 0, 30, 0, 30, 10, 20, 10]]},
        {"segmentation": [], "bbox": [5, 5, 10, 30], "image_id": 0.0, "category_id": "0"},
        {"segmentation": rle | {"counts": rle["counts"].decode()}, "iscrowd": 1},
        {"segmentation": {"size": [64, 96], "counts": [64, 128, 64 * 93]}},
        {"image_id": 99, "bbox": [0, 0, 5, 5]},
        {"image_id": 2, "category_id": 7, "bbox": [0, 0, 5, 5]},
    ]
    document = {
        "images": [
            {"id": n, "file_name": f"{name}.jpg"} for n, name in enumerate(["a", "b", "c", "gone"])
        ],
        "categories": [{"id": 0, "name": "weed"}],
        "annotations": [{"id": 0, "image_id": 0, "category_id": 0} | each for each in outlines],
    }
    (source / "set.json").write_text(json.dumps(document))
    imported = import_coco([source / "set.json"], workspace)
    assert classes_of(imported) == {
        "images/a.jpg": True,
        "images/b.jpg": False,
        "images/c.jpg": None,
    }
    annotations = imported.workspace.coco.annotations
    assert [(each.area, each.iscrowd) for each in annotations] == [
        (200, 0),
        (300, 0),
        (ring.sum(), 0),
        (128, 0),
    ]
    assert problems_of(imported) >= {
        ("images/bare.jpg", "missing_label"),
        ("set.json#image 4", "missing_image"),
        ("set.json#annotation 5", "bad_shape"),
        ("set.json#annotation 6", "bad_shape"),
    }


def test_our_own_coco_imports_again_unchanged(source, workspace, tmp_path):
    first = import_labelme(save_flights(source), workspace, anomaly_labels=["weed"])
    again = import_coco(workspace / "coco.json", tmp_path / "other", images=source)
    assert classes_of(again) == classes_of(first)
    before, after = (
        [(a.bbox, a.anomaly) for a in each.workspace.coco.annotations] for each in (first, again)
    )
    assert before == after


junk = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(st.characters(), max_size=3),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=2)
    ),
    max_leaves=5,
)
number = st.integers(-20, 120) | st.sampled_from([float("nan"), 1e9, -1e6, 1e-9])
shapes = junk | st.fixed_dictionaries(
    {
        "label": st.sampled_from(["weed", "crop", "_background_", "__ignore__", " ", 5]),
        "points": st.lists(st.tuples(number, number), max_size=5),
        "shape_type": st.sampled_from(
            ["polygon", "rectangle", "circle", "linestrip", "point", "mask", None]
        ),
    },
    optional={"group_id": st.integers(0, 1) | junk, "mask": junk, "flags": junk},
)
NAMES = st.sampled_from(["a", "A", "b", "f/a", "f/b", "g [1]/a", "=a"])
label_files = st.fixed_dictionaries(
    {
        "shapes": st.lists(shapes, max_size=4),
        "imagePath": NAMES.map("../{}.jpg".format) | st.just("a.jpg"),
    },
    optional={
        "imageData": st.sampled_from([as_base64(noise(0, (8, 8))), "AAAA", "é", ""]),
        "imageWidth": number,
        "imageHeight": number,
        "flags": st.just({"normal": True}) | junk,
    },
)
damage = st.none() | st.tuples(st.integers(0, 300), st.binary(max_size=4), st.booleans())


def spoil(path, harm):
    if harm:
        (at, patch, cut), data = harm, path.read_bytes()
        path.write_bytes(data[:at] + patch + (b"" if cut else data[at + len(patch) :]))


@settings(max_examples=150)
@given(
    st.dictionaries(
        st.tuples(NAMES, st.sampled_from(["jpg", "png", "tif"])), damage, min_size=1, max_size=6
    ),
    st.dictionaries(
        NAMES, st.tuples(label_files | label_files | junk, st.none() | damage), max_size=6
    ),
    st.sampled_from(["skip", "normal"]),
)
def test_no_mix_of_broken_files_crashes_or_goes_unaccounted(
    tmp_path_factory, images, labels, unlabelled
):
    folder = tmp_path_factory.mktemp("mix")
    source, workspace = folder / "source", folder / "workspace"
    for (name, ending), harm in images.items():
        spoil(save_image(source / f"{name}.{ending}", noise(len(name))), harm)
    for name, (content, harm) in labels.items():
        (path := source / f"{name}.json").parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(content))
        spoil(path, harm)

    imported = import_labelme(source, workspace, unlabelled=unlabelled)
    coco = COCO(workspace / "coco.json")
    used = {
        name
        for each in coco.imgs.values()
        for name in (each.get("embedded_in", each["file_name"]), *each.get("label_files", []))
    }
    log = rows(workspace / "import-log.csv")
    skipped = {
        row["path"].lstrip("'") for row in log if row["action"] == "skipped" and row["detail"]
    }
    on_disk = {path.relative_to(source).as_posix() for path in source.rglob("*") if path.is_file()}
    assert used | skipped == on_disk and not used & skipped
    for tally in (imported.images, imported.label_files):
        assert tally.found == tally.used + tally.skipped
    for annotation in coco.anns.values():
        assert min(map(len, annotation["segmentation"])) >= 6
        assert coco_mask.area(coco.annToRLE(annotation)) == annotation["area"] > 0

import getpass
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import psutil
import pytest
from playwright.sync_api import expect
from pymongo import MongoClient

from cropscout import build_split, import_labelme, review_outliers
from cropscout.curation.app import sync
from cropscout.curation.app.database import find_mongod, private_server, users_server
from cropscout.curation.common.errors import UserError
from cropscout.curation.images.thumbnails import make_previews
from cropscout.pipelines.review import app
from tests.helpers import browser_page, move_pair, needs_browser, rows, save_flights, save_pair

FIRST, SECOND = "flight-0/strip.jpg", "flight-1/strip.jpg"
PATIENCE = 90_000  # ms, for a slow machine


@pytest.fixture
def opened(source, workspace):
    save_pair(save_flights(source), "flight-0/strip", size=(200, 64))
    save_pair(source, "flight-1/strip", size=(200, 64))
    return import_labelme(source, workspace, anomaly_labels=["weed"]).workspace


@pytest.fixture
def dataset(opened, source, fiftyone):
    from cropscout.curation.app.review_dataset import build_dataset

    for ending in ("jpg", "json"):
        shutil.copy(source / f"flight-0/frame_1.{ending}", source / f"flight-3/copy.{ending}")
    opened = import_labelme(source, opened.folder).workspace
    issues, cache = review_outliers(opened.folder, app=False).issues, opened.cache_folder
    media = {
        each.id: paths for each, paths in make_previews(opened.coco.images, opened.views(), cache)
    }
    return build_dataset(opened.coco, issues, media, opened.decisions_file, cache)


def decided(opened):
    words = {
        row["file_name"]: f"{row['decision']} {row['label']}" for row in rows(opened.decisions_file)
    }
    return {name: own.strip() for name, own in words.items() if own.strip()}


def test_tags_and_the_file_stay_in_step(opened, dataset):
    sample = dataset.match({"file_name": FIRST})

    def after(action, tags):
        action(tags)
        sync.sync(dataset)
        return decided(opened)[FIRST], sorted(sample.values("tags")[0])

    assert after(sample.tag_samples, ["Keep", "mine"]) == ("keep", ["keep", "mine"])
    assert after(sample.tag_samples, ["drop", "normal"]) == (
        "drop normal",
        ["drop", "mine", "normal"],
    )
    assert after(sample.untag_samples, ["drop"]) == ("normal", ["mine", "normal"])
    typed = f"file_name,decision,label\n{FIRST},keep,"
    assert after(opened.decisions_file.write_text, typed) == ("keep", ["keep", "mine"])

    opened.decisions_file.write_text(f"file_name,decision,label\n{FIRST},maybe,")
    with pytest.raises(UserError, match="line 2"):
        after(sample.tag_samples, ["drop"])
    assert after(opened.decisions_file.write_text, "file_name,decision") == (
        "drop",
        ["drop", "mine"],
    )


def test_clicks_shrink_the_to_do_view_and_are_undone_in_turn(opened, dataset):
    def names(view):
        return dataset.load_saved_view(view).values("file_name")

    assert names("duplicate") == ["flight-0/frame_1.jpg", "flight-3/copy.jpg"]
    ids = dataset.load_saved_view("odd_dimensions").values("id")
    sync.click(dataset, "keep", ids)
    sync.click(dataset, "drop", ids[:1])
    assert decided(opened) == {FIRST: "drop", SECOND: "keep"}
    assert names("to do") == names("duplicate")
    assert sync.undo(dataset) == [FIRST]
    assert decided(opened) == {FIRST: "keep", SECOND: "keep"}
    sync.undo(dataset)
    assert (decided(opened), len(names("to do"))) == ({}, 4)


@contextmanager
def running_app(opened, stop_with, **environment):
    """Gives a page that shows the App. However the command is stopped, it leaves no process."""
    command = [sys.executable, "-m", "cropscout", "review-outliers", "-w", opened.folder]
    ours = ("DISPLAY", "WAYLAND_DISPLAY", "FIFTYONE")
    plain = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    process = subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=plain | {"BROWSER": "true"} | environment
    )
    try:
        url = next(match[0] for line in process.stdout if (match := re.search(r"http://\S+", line)))
        children = psutil.Process(process.pid).children(recursive=True)
        sockets = [each for child in children for each in child.net_connections()]
        listening = {each.laddr.ip for each in sockets if each.status == "LISTEN"}
        assert listening and listening <= {"127.0.0.1", "::1"}
        with browser_page() as page:
            page.set_default_timeout(PATIENCE)
            page.route(lambda address: url not in address, lambda route: route.abort())
            page.goto(url)
            page.get_by_text("Dismiss").click()
            yield page
    finally:
        process.send_signal(stop_with)
        process.communicate(timeout=60)
    assert process.returncode == (0 if stop_with == signal.SIGINT else -stop_with)
    _, alive = psutil.wait_procs(children, timeout=2)
    assert not [each for each in alive if each.status() != psutil.STATUS_ZOMBIE]


def wait_until_decided(page, opened, expected):
    deadline = time.monotonic() + PATIENCE / 1000
    while decided(opened) != expected and time.monotonic() < deadline:
        page.wait_for_timeout(50)
    assert decided(opened) == expected


@needs_browser
def test_a_click_survives_a_kill_and_the_loss_of_the_cache(opened):
    expect.set_options(timeout=PATIENCE)
    with running_app(opened, signal.SIGKILL) as page:
        frames = page.locator("[data-cy=looker]")
        expect(page.get_by_text("200x64 has sides")).to_have_count(2)
        frames.first.hover()
        frames.first.click(position={"x": 12, "y": 12}, delay=300)  # its tick box
        page.locator("img[src*=drop]").click()
        wait_until_decided(page, opened, {FIRST: "drop"})
        expect(page.get_by_text("200x64 has sides")).to_have_count(1)
    [row] = rows(opened.decisions_file)
    assert row["by"] == getpass.getuser() and row["when"]

    shutil.rmtree(opened.cache_folder)
    places = build_split(opened.folder).rows
    assert [place.file_name for place in places if place.split == "excluded"] == [FIRST]

    # This time on a server of the user's, which must be left as it was.
    with private_server() as server, MongoClient(server) as client:
        client.fiftyone.datasets.insert_one(theirs := {"name": "theirs", "persistent": False})
        before = client.list_database_names()
        with running_app(opened, signal.SIGINT, FIFTYONE_DATABASE_URI=f"{server}/fiftyone") as page:
            expect(page.get_by_text("200x64 has sides")).to_have_count(1)
            page.locator("[data-cy=btn-clear-view-bar]").click()
            expect(page.locator("[data-cy=tag-decided]")).to_have_text("drop")
            page.locator("[data-cy=looker]").nth(1).click()
            page.locator("[data-cy=modal] img[src*=anomalous]").click()
            wait_until_decided(page, opened, {FIRST: "drop", SECOND: "anomalous"})
        assert client.list_database_names() == before
        assert client.fiftyone.list_collection_names() == ["datasets"]
        assert list(client.fiftyone.datasets.find()) == [theirs]


def test_a_uri_keeps_its_login_but_not_its_database(monkeypatch):
    monkeypatch.setenv("FIFTYONE_DATABASE_URI", "mongodb://me:secret@localhost:1/mine?tls=false")
    assert users_server() == "mongodb://me:secret@localhost:1/?tls=false&authSource=mine"


def test_without_mongod_the_message_says_what_to_do(monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda *_, **__: None)
    with pytest.raises(UserError, match=r"conda-forge mongodb.*decisions\.csv by hand"):
        find_mongod()


def test_a_click_after_a_renumbering_lands_on_the_picture_that_is_shown(opened, dataset, source):
    [shown] = dataset.match({"file_name": "flight-2/frame_1.jpg"}).values("id")
    for number in range(5, -1, -1):
        move_pair(source, f"flight-2/frame_{number}", f"flight-2/frame_{number + 1}")
    import_labelme(source, opened.folder)
    sync.click(dataset, "drop", [shown])
    assert decided(opened) == {"flight-2/frame_2.jpg": "drop"}
    assert dataset[shown].filepath.endswith("flight-2/frame_2.jpg")


def test_tags_that_cannot_be_saved_are_rescued_in_a_file_of_their_own(opened, dataset):
    opened.decisions_file.write_text(broken := "file_name,decision\na.jpg,maybe")
    dataset.match({"file_name": FIRST}).tag_samples("drop")
    assert "line 2" in app._sync(dataset, "")
    with pytest.raises(UserError, match="copy its rows over"):
        app._rescue(dataset, opened)
    [spare] = opened.folder.glob("decisions-unsaved-*.csv")
    assert [(row["file_name"], row["decision"]) for row in rows(spare)] == [(FIRST, "drop")]
    assert opened.decisions_file.read_text() == broken

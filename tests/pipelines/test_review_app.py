import os
import re
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

from curation.errors import UserError
from curation.previews import make_previews
from pipelines import build_split, import_labelme
from tests.helpers import rows, save_flights, save_pair

BROWSER = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)


@pytest.fixture
def opened(source, workspace):
    save_pair(save_flights(source), "flight-0/strip", size=(200, 64))
    save_pair(source, "flight-1/strip", size=(200, 64))
    return import_labelme(source, workspace, anomaly_labels=["weed"]).workspace


def decided(opened):
    table = rows(opened.decisions_file)
    return {row["file_name"]: f"{row['decision']} {row['label']}".strip() for row in table}


def test_tags_and_the_file_stay_in_step(opened, fiftyone):
    from curation.review import TagSync, build_dataset

    media = {
        each.id: paths
        for each, paths in make_previews(opened.coco.images, opened.views(), opened.cache_folder)
    }
    dataset = build_dataset(opened.coco, {}, media)
    sync, name = TagSync(dataset, opened.decisions_file), "flight-0/strip.jpg"
    sample = dataset.match({"file_name": name})

    def after(action, tags):
        action(tags)
        sync.step()
        return decided(opened)[name], sorted(sample.values("tags")[0])

    assert after(sample.tag_samples, ["Keep", "mine"]) == ("keep", ["keep", "mine"])
    assert after(sample.tag_samples, ["drop", "normal"]) == (
        "drop normal",
        ["drop", "mine", "normal"],
    )
    assert after(sample.untag_samples, ["drop"]) == ("normal", ["mine", "normal"])
    typed = f"file_name,decision,label\n{name},keep,"
    assert after(opened.decisions_file.write_text, typed) == ("keep", ["keep", "mine"])

    opened.decisions_file.write_text(f"file_name,decision,label\n{name},maybe,")
    with pytest.raises(UserError, match="line 2"):
        after(sample.tag_samples, ["drop"])
    assert after(opened.decisions_file.write_text, "file_name,decision") == (
        "drop",
        ["drop", "mine"],
    )


@pytest.mark.skipif(not BROWSER and not os.environ.get("CI"), reason="needs Chromium on PATH")
def test_a_frame_dropped_in_the_browser_leaves_the_split(opened):
    command = [sys.executable, "-m", "pipelines", "review-outliers", "-w", opened.folder]
    headless = {name: value for name, value in os.environ.items() if "DISPLAY" not in name}
    process = subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=headless | {"BROWSER": "true"}
    )
    try:
        url = next(match[0] for line in process.stdout if (match := re.search(r"http://\S+", line)))
        children = psutil.Process(process.pid).children(recursive=True)
        listening = {
            each.laddr.ip
            for child in children
            for each in child.net_connections()
            if each.status == "LISTEN"
        }
        assert listening <= {"127.0.0.1", "::1"} and listening

        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=BROWSER).new_page()
            page.route(lambda address: url not in address, lambda route: route.abort())
            page.goto(url)
            frames = page.locator("[data-cy=looker]")
            expect(frames).to_have_count(2, timeout=90_000)
            page.get_by_text("Dismiss").click()
            expect(page.get_by_text("odd_dimensions").first).to_be_visible(timeout=30_000)
            frames.first.hover()
            frames.first.click(position={"x": 12, "y": 12}, delay=300)  # its tick box
            page.locator("[data-cy=action-tag-sample-labels]").click()
            page.locator("[data-cy=sample-tag-input]").fill("drop")
            page.keyboard.press("Enter")
            page.get_by_text("Apply").click()
            deadline = time.monotonic() + 30
            while not decided(opened) and time.monotonic() < deadline:
                page.wait_for_timeout(100)
        assert decided(opened) == {"flight-0/strip.jpg": "drop"}
    finally:
        process.send_signal(signal.SIGINT)
        output, _ = process.communicate(timeout=60)
    assert process.returncode == 0 and "Next: curate build-split" in output
    _, alive = psutil.wait_procs(children, timeout=10)
    assert not [each for each in alive if each.status() != psutil.STATUS_ZOMBIE]
    dropped = [
        place.file_name for place in build_split(opened.folder).places if place.reason == "dropped"
    ]
    assert dropped == ["flight-0/strip.jpg"]

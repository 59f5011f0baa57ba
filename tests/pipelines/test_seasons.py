"""Random seasons of ordinary use. Nothing is lost, and nothing lands on another picture."""

import csv
import itertools
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import cropscout
from cropscout import UserError
from tests.helpers import move_pair, noise, retag, rows, save_image, save_label, shape

FLIGHTS = 4
any_number = st.integers(0, 999)
SPLIT_OPTIONS = [("augment", "none"), ("balance", "none"), ("ratio", 0.5), ("seed", 7)]


@dataclass
class Picture:
    """What the test knows of it. `name` is None in the archive; `shown` is as last imported."""

    number: int
    flight: str
    name: str | None
    shown: str | None = None
    id: int | None = None
    decision: str = ""
    part: str | None = None
    score: float | None = None

    @property
    def weedy(self):
        return self.number % 2 == 0


class Season(RuleBasedStateMachine):
    def __init__(self, run):
        super().__init__()
        self.run, self.scratch = run, tempfile.TemporaryDirectory()
        home = Path(self.scratch.name)
        self.source, self.archive, self.workspace = home / "source", home / "archive", home / "w"
        self.out, self.export = home / "out", home / "export"
        self.pictures, self.own_files, self.options = [], {}, {}
        self.stale = self.exported = False
        for flight, _ in itertools.product(range(FLIGHTS), range(4)):
            self.add(flight)
        cropscout.import_labelme(self.source, self.workspace, anomaly_labels=["weed"])
        self.import_again()

    def teardown(self):
        self.import_again()
        self.split()
        self.scratch.cleanup()

    def present(self):
        return [each for each in self.pictures if each.name]

    def one(self, pictures, number):
        return pictures[number % len(pictures)]

    def free_name(self, flight):
        """The lowest, so that names are used again."""
        names = (f"{flight}/DJI_{number}" for number in itertools.count())
        return next(name for name in names if name not in {each.name for each in self.pictures})

    @rule(flight=st.integers(0, FLIGHTS))
    def add(self, flight):
        picture = Picture(len(self.pictures), f"f{flight}", self.free_name(f"f{flight}"))
        save_image(self.source / f"{picture.name}.jpg", noise(1000 + picture.number))
        box = [(1, 1), (10 + picture.number, 20)]
        save_label(self.source / f"{picture.name}.json", [shape("weed", box)] * picture.weedy)
        self.pictures.append(picture)
        self.stale = True

    @rule(flight=st.integers(0, FLIGHTS - 1))
    def renumber(self, flight):
        own = [each for each in self.present() if each.flight == f"f{flight}"]
        for each in own:
            move_pair(self.source, each.name, f"moving/{each.number}")
        for each, name in zip(own, [each.name for each in own[1:] + own[:1]], strict=True):
            move_pair(self.source, f"moving/{each.number}", name)
            each.name = name
        self.stale = True

    @precondition(lambda self: len(self.present()) > 12)
    @rule(number=any_number)
    def put_away(self, number):
        picture = self.one(self.present(), number)
        move_pair(self.source, picture.name, str(picture.number), self.archive)
        picture.name, self.stale = None, True

    @precondition(lambda self: len(self.present()) < len(self.pictures))
    @rule(number=any_number)
    def bring_back(self, number):
        picture = self.one([each for each in self.pictures if not each.name], number)
        picture.name, self.stale = self.free_name(picture.flight), True
        move_pair(self.archive, str(picture.number), picture.name, self.source)

    @rule(number=any_number)
    def retag(self, number):
        for each in self.present()[number % 3 :: 3]:
            retag(self.source / f"{each.name}.jpg")
        self.stale = True

    @rule(number=any_number, word=st.sampled_from(["keep", "drop"]))
    def decide(self, number, word):
        """In a spreadsheet, by the names of the last import."""
        picture = self.one([each for each in self.pictures if each.shown], number)
        path, picture.decision = self.workspace / "decisions.csv", word
        columns = path.read_text().partition("\n")[0].split(",")
        table = [row for row in rows(path) if row["file_name"] != picture.shown]
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, columns)
            writer.writeheader()
            writer.writerows([*table, {"file_name": picture.shown, "decision": word}])

    @rule(folder=st.sampled_from(["out/heat-maps", "out", "export/train", "w/split"]))
    def keep_a_file_among_the_outputs(self, folder):
        if (
            path := Path(self.scratch.name, folder, f"mine-{len(self.own_files)}.jpg")
        ).parent.exists():
            self.own_files[path] = save_image(path).read_bytes()

    @rule()
    def import_again(self):
        imported = cropscout.import_labelme(self.source, self.workspace)
        frames = {each.file_name: each for each in imported.workspace.coco.images}
        decisions, self.stale = imported.workspace.decisions(), False
        assert len(frames) == len(self.present()) and not imported.rechecks
        for each in self.pictures:
            each.shown = each.name and f"{each.name}.jpg"
            if frame := frames.get(each.shown):
                each.id = each.id or frame.id
                assert (frame.id, frame.anomalous) == (each.id, each.weedy)
                assert decisions[each.shown].decision == each.decision and not frame.label_drawn_on
        ids = [each.id for each in self.pictures if each.id]
        assert len(set(ids)) == len(ids)

    @rule(option=st.sampled_from([None, *SPLIT_OPTIONS]), export=st.booleans())
    def split(self, option=None, export=False):
        if self.stale:
            self.import_again()
        given = dict(filter(None, [option]))
        try:
            split = cropscout.build_split(
                self.workspace, export=(export and self.export) or None, **given
            )
        except UserError as error:  # a season can drop a part's last weed
            assert "is left for" in str(error)
            return
        new_seed = "seed" in given.keys() - self.options.keys()
        self.options |= given
        assert split.settings.options().items() >= self.options.items()
        found = {row.file_name: row for row in split.rows}
        for each in self.pictures:
            each.part = None if new_seed and each.part != "test" else each.part
            if each.name and each.decision == "drop":
                assert found[each.shown].reason == "dropped"
            elif each.name and found[each.shown].split != "excluded":
                each.part = each.part or found[each.shown].split
                assert found[each.shown].split == each.part

    @rule()
    def predict(self):
        found = cropscout.predict(self.source, self.out, run=self.run).predictions
        scores = {each.file_name: each.score for each in found}
        for each in self.present():
            each.score = each.score or scores[f"{each.name}.jpg"]
            assert scores[f"{each.name}.jpg"] == each.score
        assert sorted(scores.values()) == sorted(each.score for each in self.pictures if each.score)

    @invariant()
    def peoples_files_are_as_they_left_them(self):
        assert all(path.read_bytes() == data for path, data in self.own_files.items())
        found = [*self.source.rglob("*.*"), *self.archive.glob("*")]
        assert len(found) == 2 * len(self.pictures)


def test_random_seasons(tiny_run, no_plot):
    seasons = settings(max_examples=int(os.getenv("SEASONS", "12")), stateful_step_count=30)
    run_state_machine_as_test(lambda: Season(tiny_run), settings=seasons)

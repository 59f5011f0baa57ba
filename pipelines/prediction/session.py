"""A folder that is being scored: what is done, what waits, and which findings are its results."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from cropscout.curation.common.errors import BadFileError, UserError
from cropscout.curation.common.files import natural_order, write_json
from cropscout.curation.common.parallel import untracked
from cropscout.curation.common.text import count, some
from cropscout.curation.labels.frame_names import distinct_names
from cropscout.pipelines.options.model import PredictOptions
from cropscout.pipelines.prediction.journal import Finding, Journal
from cropscout.pipelines.prediction.labelme_drafts import write_drafts
from cropscout.pipelines.prediction.out_folder import OPTIONS, TABLE
from cropscout.pipelines.prediction.outputs import Predicted, publish
from cropscout.pipelines.prediction.remembered_options import REMEMBERED, folder_name, remembered
from cropscout.pipelines.prediction.report import Page
from cropscout.pipelines.prediction.score_frame import Scorer
from cropscout.pipelines.prediction.sources import NO_DATA, SourceFile
from cropscout.pipelines.store.runs import Run


class NothingScoredError(UserError):
    """Results that exist are not replaced by none."""


class PredictionSession:
    """`findings` are this scorer's, of this folder, by file name and stamp."""

    def __init__(self, scorer: Scorer, journal: Journal, options: PredictOptions) -> None:
        self._scorer, self._journal, self.options = scorer, journal, options
        self._views, self._out = scorer.embedder.views, scorer.out
        self._folder = folder_name(Path(options.folder).expanduser())
        self._drafts = 0 if options.labelme else None
        self._remembered = remembered(options)
        self._moved: set[str] = set()
        self.read_journal()

    def read_journal(self) -> None:
        """Also takes in what other processes have scored."""
        scorer = self._scorer
        self._all = [
            each.judged(scorer.threshold) if each.scorer == scorer.identity else each
            for each in self._journal.read()
        ]
        current = [
            each
            for each in self._all
            if each.scorer == scorer.identity and self._out.probabilities(each.key).exists()
        ]
        self._known = {each.key: each for each in current}
        self.findings = {
            (each.file_name, each.stamp): each
            for each in current
            if each.folder == self._folder and scorer.has_pictures(each)
        }

    def files(self) -> list[SourceFile]:
        return self._scorer.source.files()

    def score(self, files: Iterable[SourceFile]) -> Iterator[Finding]:
        scoring = partial(self._scorer, known=self._known)
        for file, finding in self._scorer.embedder.each(scoring, files):
            assert not isinstance(finding, BadFileError)  # the scorer has an answer for every file
            if finding.frame:
                finding = self._journal.add(replace(finding, folder=self._folder))
                self._known[finding.key] = finding
                self._all.append(finding)
            self.findings[file.key] = finding
            yield finding

    def results(self, here: Sequence[Finding]) -> list[Finding]:
        """These, and the last finding of each picture that has left the folder."""
        present = {key for each in here if each.frame for key in each.frame.fingerprints}
        shared = {
            each.folder for each in self._all if each.frame and each.frame.fingerprint in present
        }
        # A folder that has gone, and whose pictures are here, has been moved.
        self._moved = {each for each in shared if not Path(each).exists()}
        folders = {"", self._folder, *self._moved}
        left: dict[str, Finding] = {}
        for each in reversed(self._all) if self._scorer.source.keeps_departed else ():
            if (
                each.frame
                and each.folder in folders
                and present.isdisjoint(each.frame.fingerprints)
            ):
                left[each.frame.fingerprint] = each
                present.update(each.frame.fingerprints)
        for key, each in left.items():
            if each.folder != self._folder:  # or a second move would leave it behind
                left[key] = self._journal.add(replace(each, folder=self._folder))
                self._all.append(left[key])
        found = [*here, *left.values()]
        names = distinct_names(each.file_name for each in found)
        named = [
            replace(each, file_name=name, frame=each.frame and replace(each.frame, file_name=name))
            for each, name in zip(found, names, strict=True)
        ]
        return sorted(named, key=lambda each: natural_order(each.file_name))

    def publish(
        self, here: Sequence[Finding], files: Sequence[SourceFile], *, live: bool = False
    ) -> Predicted:
        run, out = self._scorer.loaded.run, self._out
        run = Run(run.folder, replace(run.settings, threshold=self._scorer.threshold))
        here = [_as_shown(each, run) for each in here if each.problem != NO_DATA]
        findings = [_as_shown(each, run) for each in self.results(here)]
        last = out.stored(OPTIONS, dict[str, Any])
        if (out.folder / TABLE).exists() and self._all and not any(each.frame for each in findings):
            reasons = some((f"{each.file_name}: {each.problem}" for each in findings), 3)
            raise NothingScoredError(
                f"No frame could be scored, so {out.folder} is as it was. {reasons}"
            )
        with out.outputs.update() as update:
            drafts = 0
            if self._drafts is not None:
                drafts = write_drafts(update, out, self._views, run, here, files)
            notices = list(self._notices(findings, len(findings) - len(here), last))
            track = untracked if self.options.watch else self.options.track
            page = Page(Path(self.options.folder).expanduser(), live)
            predicted = publish(update, run, page, out, findings, notices, track)
            write_json(update.amend(OPTIONS), self._remembered)
        if self._drafts is not None:
            self._drafts += drafts
        in_force = self.options.as_typed(REMEMBERED)
        return dataclasses.replace(predicted, drafts=self._drafts, in_force=in_force)

    def drop_old_pictures(self) -> None:
        """Those of findings that a newer look at the same picture has replaced."""
        newest = {
            (each.folder, each.frame.fingerprint): each.key for each in self._all if each.frame
        }
        old = {each.key for each in self._all} - {*newest.values(), *self._known}
        for path in (self._out.state / "pictures").glob("*") if old else ():
            if path.name.partition("-")[0] in old:
                path.unlink()

    def _notices(
        self, findings: Sequence[Finding], gone: int, last: Mapping[str, Any]
    ) -> Iterator[str]:
        yield from self._scorer.source.notices
        if gone:
            older = sum(
                bool(each.frame) and each.scorer != self._scorer.identity for each in findings
            )
            yield (
                f"No longer in the folder, and kept in these results: {count(gone, 'frame')}"
                + (
                    f", of which {older:,} were scored with an earlier run or other options."
                    if older
                    else "."
                )
            )
        if (
            before := last.get("folder", self._folder)
        ) != self._folder and before not in self._moved:
            yield (
                f"These results replace those for {Path(before).name}. Its findings are kept: "
                "predict that folder into the same --out to get them back."
            )


def _as_shown(finding: Finding, run: Run) -> Finding:
    """A normal frame shows nothing. Release 0.3.0 stored its regions without a label."""
    if not finding.anomalous:
        return replace(finding, regions=[], heat_digest="")
    regions = [
        replace(each, label=each.label or run.settings.classes[0]) for each in finding.regions
    ]
    return replace(finding, regions=regions)

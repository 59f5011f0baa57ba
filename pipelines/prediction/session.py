"""A folder of frames that is being scored: what is done, what waits, and its outputs."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from cropscout.curation.common.errors import BadFileError
from cropscout.curation.common.files import natural_order
from cropscout.pipelines.prediction.journal import Finding, Journal
from cropscout.pipelines.prediction.labelme_drafts import write_drafts
from cropscout.pipelines.prediction.outputs import Predicted, publish
from cropscout.pipelines.prediction.score_frame import Scorer, SourceFile, list_source_files


class PredictionSession:
    """`findings` are by file name and stamp."""

    def __init__(self, scorer: Scorer, journal: Journal, *, labelme: bool) -> None:
        self._scorer, self._journal = scorer, journal
        self._views, self._out = scorer.embedder.views, scorer.out
        self._drafts = 0 if labelme else None
        # A problem may have passed, and a heat map may have been deleted.
        self.findings = {
            key: each
            for key, each in journal.read().items()
            if not each.problem
            and (not each.regions or self._out.heat_map(each.file_name).exists())
        }

    def files(self) -> list[SourceFile]:
        return list_source_files(self._views.folder, self._views.second_folder, self._out)

    def score(self, files: Iterable[SourceFile]) -> Iterator[Finding]:
        for file, finding in self._scorer.embedder.each(self._scorer, files):
            assert not isinstance(finding, BadFileError)  # the scorer has an answer for every file
            self._journal.add(finding)
            self.findings[file.key] = finding
            yield finding

    def take_in_other_processes(self) -> None:
        self.findings = self._journal.read()

    def gone(self, files: Sequence[SourceFile]) -> list[Finding]:
        """Frames that were scored and have left the folder. A renamed one has not."""
        names = {each.file_name for each in files}
        here = (self.findings.get(each.key) for each in files)
        pictures = {each.frame.fingerprint for each in here if each and each.frame}
        left = {
            each.frame.fingerprint: each
            for each in self.findings.values()
            if each.frame and each.file_name not in names and each.frame.fingerprint not in pictures
        }
        return list({each.file_name: each for each in left.values()}.values())

    def publish(self, findings: Iterable[Finding], files: Sequence[SourceFile]) -> Predicted:
        run, views = self._scorer.loaded.run, self._views
        listed = sorted(findings, key=lambda each: natural_order(each.file_name))
        if self._drafts is not None:
            self._drafts += write_drafts(self._out, views, run, listed, files)
        return replace(publish(run, views.folder, self._out, listed), drafts=self._drafts)

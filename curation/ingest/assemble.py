"""Turns a candidate into a frame: its class, its shapes and what else its label files say."""

from msgspec.structs import replace

from cropscout.curation.coco import Frame
from cropscout.curation.common.files import is_label
from cropscout.curation.ingest.candidates import SOLE_ANNOTATOR, Candidate
from cropscout.curation.labels.classes import NEEDS_ANOMALY_LABEL, LabelRules, Verdict
from cropscout.curation.labels.votes import Labelled, majority, merge_shapes


def assemble(candidate: Candidate, rules: LabelRules) -> tuple[Frame, list[Labelled]]:
    """Ids are left at 0."""
    verdicts = {name: rules.verdict(drawing) for name, drawing in candidate.drawings.items()}
    verdict = _settle(verdicts)
    drawings = {
        name: drawing
        for name, drawing in candidate.drawings.items()
        if verdict.anomalous in (None, verdicts[name].anomalous)
    }
    drawn = {
        name: [
            (
                label,
                replace(
                    each, anomaly=rules.is_anomaly([label, *filter(each.flags.get, each.flags)])
                ),
            )
            for label, each in drawing.annotations
        ]
        for name, drawing in drawings.items()
    }
    header, voted = candidate.header, SOLE_ANNOTATOR not in verdicts
    shapes = merge_shapes(drawn, header.size_wh) if voted else drawn[SOLE_ANNOTATOR]

    kept = list(drawings.values())
    flags: dict[str, bool] = {}
    for drawing in kept:
        flags |= {name: flags.get(name) or ticked for name, ticked in drawing.flags.items()}
    frame = header.frame(
        candidate.file_name,
        anomalous=verdict.anomalous,
        undecided_because=verdict.undecided_because,
        label_files=list(candidate.label_files.values()),
        label_digest=candidate.label_digest(),
        flags=flags,
        description="\n".join(dict.fromkeys(filter(None, (each.description for each in kept)))),
        ignored=[polygon for each in kept for polygon in each.ignored],
        stated_size=next(filter(None, (each.stated_size for each in kept)), None),
        votes={name: each.anomalous for name, each in verdicts.items() if voted},
        draft_of=candidate.draft_of,
    )
    if is_label(frame.file_name):
        frame.embedded_in = frame.file_name
        frame.embedded_copy = f"{header.fingerprint}.{header.format.lower()}"
    if candidate.second_view:
        name, second = candidate.second_view
        frame.second_view = second.picture(name)
    return frame, shapes


def _settle(verdicts: dict[str, Verdict]) -> Verdict:
    if not verdicts:
        return Verdict(False)  # only --unlabelled normal lets such an image through
    if (unsettled := Verdict(None, NEEDS_ANOMALY_LABEL)) in verdicts.values():
        return unsettled
    votes = {name: verdict.anomalous for name, verdict in verdicts.items()}
    if (outcome := majority(votes)) is not None:
        return Verdict(outcome)
    if True not in votes.values():
        return next(iter(verdicts.values()))
    sides = (", ".join(name for name in votes if votes[name] is side) for side in (True, False))
    return Verdict(None, "tied votes: anomalous by {}; normal by {}".format(*sides))

"""Which labelled frames a run has seen, so that figures are not made from them."""

from collections.abc import Mapping, Sequence

from cropscout.curation.coco import Frame
from cropscout.curation.common.files import read_json
from cropscout.curation.common.tables import read_table
from cropscout.curation.screening.duplicates import duplicate_sets
from cropscout.pipelines.store.runs import FRAMES, SIGNATURES, Run


def seen_by(
    run: Run, frames: Sequence[Frame], flights: Sequence[str], signatures: Mapping[str, bytes]
) -> tuple[dict[str, str], list[str]]:
    """The reasons by file name, and each frame's group: the run's for a test frame, or its flight.

    Frames are known by content, so a renamed, resized or re-encoded one is noticed too.
    """
    rows = read_table(run.folder / FRAMES, ["file_name", "fingerprint", "split", "group"]).rows
    tested = {row["fingerprint"]: row["group"] for row in rows.values() if row["split"] == "test"}
    trained = {row["fingerprint"] for row in rows.values() if row["split"] in ("train", "val")}
    stored = read_json(path, dict[str, bytes]) if (path := run.folder / SIGNATURES).exists() else {}
    # No file name starts with a slash.
    alike = duplicate_sets({f"/{key}": value for key, value in stored.items()} | dict(signatures))
    copies = {name for names in alike if any(name[0] == "/" for name in names) for name in names}

    reasons = {}
    for frame in frames:
        if frame.fingerprint in trained:
            reasons[frame.file_name] = "the run trained on it"
        elif frame.file_name in copies and frame.fingerprint not in tested:
            reasons[frame.file_name] = "the run trained on the same picture"
    known = {
        flight for frame, flight in zip(frames, flights, strict=True) if frame.file_name in reasons
    }
    for frame, flight in zip(frames, flights, strict=True):
        if flight in known and frame.fingerprint not in tested:
            reasons.setdefault(frame.file_name, "the run trained on other frames of its flight")
    groups = [
        tested.get(frame.fingerprint, flight) for frame, flight in zip(frames, flights, strict=True)
    ]
    return reasons, groups

"""`curate extract-frames`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from PIL import Image

from curation.capture import write_capture
from curation.coco import Capture
from curation.errors import BadFileError, UserError
from curation.files import fingerprint, fold, replacing
from curation.parallel import Track, untracked
from curation.subtitles import Telemetry
from curation.video import Video
from pipelines import defaults
from pipelines.workspace import StrPath, as_list

JPEG_QUALITY = 95


@dataclass
class ExtractedVideo:
    video: Path
    folder: Path | None = None
    written: int = 0
    already_there: int = 0
    with_position: int = 0
    problems: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Extracted:
    out: Path
    videos: list[ExtractedVideo]


def extract_frames(
    videos: Sequence[StrPath],
    every: float,
    out: StrPath = defaults.FRAMES_FOLDER,
    *,
    track: Track = untracked,
) -> Extracted:
    """Save the sharpest frame near every mark, in a folder for each video.

    Time and position come from a DJI .SRT beside the video. No file is ever overwritten.
    """
    if not 0.01 <= every < 1e6:
        raise UserError("--every is a number of seconds, from 0.01 up.")
    extracted = Extracted(Path(out).expanduser(), [])
    for path in as_list(videos):
        extracted.videos.append(result := ExtractedVideo(Path(path).expanduser()))
        try:
            _extract(result, every, extracted.out, track)
        except BadFileError as error:
            result.problems.append(str(error))
    if not any(each.written or each.already_there for each in extracted.videos):
        reasons = (f"{each.video} {'; '.join(each.problems)}." for each in extracted.videos)
        raise UserError(" ".join(["No frame could be extracted.", *reasons]))
    return extracted


def _extract(result: ExtractedVideo, every: float, out: Path, track: Track) -> None:
    video = Video(result.video)
    with result.video.open("rb") as file:  # every drone has a DJI_0001.MP4
        result.folder = out / f"{result.video.stem}-{fingerprint(file)[:6]}"
    telemetry, reached = _telemetry(result), -every
    for still in track(video.stills(every), result.video.name, video.marks(every)):
        reached = still.seconds
        path = result.folder / f"{result.video.stem}_{round(still.seconds * 1000):08}ms.jpg"
        capture = telemetry.at(still.seconds) if telemetry else Capture()
        result.with_position += capture.latitude is not None
        if path.exists():  # someone may have labelled it
            result.already_there += 1
            continue
        exif, xmp = write_capture(capture)
        with replacing(path) as temporary:
            picture = Image.fromarray(still.rgb)
            picture.save(temporary, "JPEG", quality=JPEG_QUALITY, exif=exif, xmp=xmp)
        result.written += 1
    if video.seconds - reached > every + 1:
        result.problems.append(
            f"cannot be decoded after {max(reached, 0):.0f} of {video.seconds:.0f} s"
        )


def _telemetry(result: ExtractedVideo) -> Telemetry | None:
    wanted = fold(f"{result.video.stem}.srt")
    for path in result.video.parent.iterdir():
        if fold(path.name) == wanted:
            try:
                return Telemetry(path)
            except BadFileError as error:
                result.problems.append(f"{path.name} {error}")
    return None

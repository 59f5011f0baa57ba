"""`curate extract-frames`."""

from dataclasses import dataclass, field
from pathlib import Path

from PIL import Image

from cropscout.curation.coco import Capture
from cropscout.curation.common.errors import BadFileError, UserError
from cropscout.curation.common.files import fingerprint, fold, replacing
from cropscout.curation.common.parallel import Track
from cropscout.curation.images.dji_srt import Telemetry
from cropscout.curation.images.exif import write_capture
from cropscout.curation.images.video import Video
from cropscout.pipelines.options.base import takes
from cropscout.pipelines.options.curation import ExtractOptions
from cropscout.pipelines.store.workspace import Workspace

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
    workspace: Workspace
    out: Path
    videos: list[ExtractedVideo]


@takes(ExtractOptions)
def extract_frames(options: ExtractOptions) -> Extracted:
    """Save the sharpest frame near every mark, in a folder for each video.

    Time and position come from a DJI .SRT beside the video. No file is ever overwritten.
    """
    extracted = Extracted(Workspace(options.workspace), Path(options.out).expanduser(), [])
    for path in options.videos:
        extracted.videos.append(result := ExtractedVideo(Path(path).expanduser()))
        try:
            _extract(result, options.every, extracted.out, options.track)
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

"""`curate extract-frames`."""

import io
import itertools
from dataclasses import dataclass, field
from pathlib import Path

from PIL import Image

from cropscout.curation.coco import Capture
from cropscout.curation.common.errors import BadFileError, UserError
from cropscout.curation.common.files import file_digest, fold
from cropscout.curation.common.outputs import Outputs, Update
from cropscout.curation.common.parallel import Track
from cropscout.curation.images.dji_srt import Telemetry
from cropscout.curation.images.exif import write_capture
from cropscout.curation.images.fingerprint import fingerprint, sampled_fingerprint
from cropscout.curation.images.load import identify
from cropscout.curation.images.video import Still, Video
from cropscout.pipelines.options.base import takes
from cropscout.pipelines.options.curation import ExtractOptions
from cropscout.pipelines.store.workspace import Workspace

JPEG_QUALITY = 95
FRAMES_AN_UPDATE = 50  # the most that an interruption loses


@dataclass
class ExtractedVideo:
    video: Path
    folder: Path | None = None
    written: int = 0
    already_there: int = 0
    with_position: int = 0
    not_placed: int = 0  # were there without a position, and could not be given one
    problems: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Extracted:
    workspace: Workspace
    out: Path
    videos: list[ExtractedVideo]


@takes(ExtractOptions)
def extract_frames(options: ExtractOptions) -> Extracted:
    """Save the sharpest frame near every mark, in a folder for each video.

    Time and position come from a DJI .SRT beside the video. No picture is ever replaced.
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
        folder = f"{result.video.stem}-{sampled_fingerprint(file)[:6]}"
    result.folder = out / folder
    outputs, telemetry, reached = Outputs(out), _telemetry(result), -every
    stills = iter(track(video.stills(every), result.video.name, video.marks(every)))
    for first in stills:
        with outputs.update() as update:
            for still in itertools.chain([first], itertools.islice(stills, FRAMES_AN_UPDATE)):
                reached = still.seconds
                name = f"{folder}/{result.video.stem}_{round(still.seconds * 1000):08}ms.jpg"
                aspect = max(still.rgb.shape[:2]) / min(still.rgb.shape[:2])
                capture = telemetry.at(still.seconds, aspect) if telemetry else Capture()
                _save(still, capture, name, outputs, update, result)
    if video.seconds - reached > every + 1:
        result.problems.append(
            f"cannot be decoded after {max(reached, 0):.0f} of {video.seconds:.0f} s"
        )


def _save(
    still: Still,
    capture: Capture,
    name: str,
    outputs: Outputs,
    update: Update,
    result: ExtractedVideo,
) -> None:
    """A frame that is there may have been labelled, so it only ever gains a position."""
    exif, xmp = write_capture(capture, (still.rgb.shape[1], still.rgb.shape[0]))
    Image.fromarray(still.rgb).save(
        jpeg := io.BytesIO(), "JPEG", quality=JPEG_QUALITY, exif=exif, xmp=xmp
    )
    if (path := outputs.folder / name).exists():
        try:
            there = identify(path)
        except BadFileError:
            result.already_there += 1
            return
        placed = bool(there.capture and there.capture.latitude is not None)
        ours = name in update.recorded and update.recorded[name].digest == file_digest(path)
        if (
            placed
            or capture.latitude is None
            or not ours
            or there.fingerprint != fingerprint(jpeg, "JPEG")
        ):
            result.already_there += 1
            result.with_position += placed
            result.not_placed += capture.latitude is not None and not placed
            return
    update.path(name, "frame").write_bytes(jpeg.getvalue())
    result.written += 1
    result.with_position += capture.latitude is not None


def _telemetry(result: ExtractedVideo) -> Telemetry | None:
    wanted = fold(f"{result.video.stem}.srt")
    for path in result.video.parent.iterdir():
        if fold(path.name) == wanted:
            try:
                return Telemetry(path)
            except BadFileError as error:
                result.problems.append(f"{path.name} {error}")
    return None

"""The one image loader. It goes by content, not by name, and gives upright RGB."""

import io
import struct
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import cv2
import numpy as np
import simplejpeg
import tifffile
from msgspec import Struct
from msgspec.structs import astuple
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError
from PIL.ExifTags import Base

from cropscout.curation.coco import Capture, Frame, Picture
from cropscout.curation.common.errors import BadFileError
from cropscout.curation.common.files import suffix
from cropscout.curation.images.embedded import embedded_image
from cropscout.curation.images.exif import read_capture
from cropscout.curation.images.fingerprint import fingerprint, is_sampled, sampled_fingerprint
from cropscout.curation.images.orientations import EXIF_ORIENTATIONS, UPRIGHT, Orientation

MAX_MEGAPIXELS = 250
Image.MAX_IMAGE_PIXELS = None  # Pillow's own limit is below today's cameras; ours is above

_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_RAW_SUFFIXES = (".dng", ".arw", ".cr2", ".nef")  # TIFF whose first page is only a preview
_BAD_EXIF = (SyntaxError, ValueError, TypeError, struct.error)  # the picture is still usable
_EXIF_NUMBERS = {UPRIGHT: 1} | {each: number for number, each in EXIF_ORIENTATIONS.items()}
_RANGE_PERCENTILES = (0.01, 99.99)  # wide, because the anomaly may be the hottest spot

Pixels = NDArray[np.uint8]
ValueRanges = Mapping[str, tuple[float, float]]


class Header(Struct):
    """`size_wh` is upright, and `orientation` is what turns the stored pixels upright.

    `high_depth` names the number type of an image with more than 8 bits a band.
    """

    format: str
    size_wh: tuple[int, int]
    orientation: Orientation
    high_depth: str | None
    capture: Capture | None = None
    fingerprint: str = ""

    def picture(self, file_name: str) -> Picture:
        return Picture(file_name, *self.size_wh, self.fingerprint, _EXIF_NUMBERS[self.orientation])

    def frame(self, file_name: str, anomalous: bool | None = None, **fields: Any) -> Frame:
        """Its id is left at 0."""
        picture = astuple(self.picture(file_name))
        return Frame(*picture, id=0, capture=self.capture, anomalous=anomalous, **fields)


def read_header(path: Path) -> Header:
    """Check an image without decoding it. A path to LabelMe JSON means its embedded image."""
    with _opened(path) as file:
        return _header(file)


def identify(path: Path) -> Header:
    """The header with its `fingerprint`, for which the whole file is read."""
    with _opened(path) as file:
        header = _header(file)
        header.fingerprint = fingerprint(file, header.format)
        return header


def read_sampled_fingerprint(path: Path) -> str:
    with _opened(path) as file:
        return sampled_fingerprint(file)


def holds(path: Path, picture: Picture) -> bool:
    """Whether the file is still this picture, the same way up."""
    if is_sampled(picture.fingerprint):
        return read_sampled_fingerprint(path) == picture.fingerprint
    return identify(path).picture(picture.file_name).pixels_key == picture.pixels_key


def load_image(
    path: Path,
    size_wh: tuple[int, int] | None = None,
    value_ranges: ValueRanges | None = None,
    *,
    strict: bool = True,
) -> Pixels:
    """Decode to (y, x, RGB), resized if a size is given.

    More than 8 bits are read in full, and the data set's value range is spread over 0 to 255.
    With `strict` off, a damaged JPEG gives what can be read of it.
    """
    with _opened(path) as file:
        header = _header(file)
        stored_wh = header.orientation.of_size(size_wh or header.size_wh)
        if header.format == "JPEG":
            pixels = _decode_jpeg(file, header, stored_wh, strict)
        elif header.high_depth is None:
            pixels = _decode(file, header)
        else:
            pixels = as_bytes(_decode(file, header), header.high_depth, value_ranges or {})
        pixels = header.orientation.of_pixels(resize(pixels, stored_wh))
        return pixels if pixels.ndim == 3 else np.dstack([pixels] * 3)


def as_bytes(values: NDArray[Any], number_type: str, value_ranges: ValueRanges) -> Pixels:
    if number_type not in value_ranges:
        bits = f"{8 * np.dtype(number_type).itemsize}-bit ({number_type})"
        raise BadFileError(
            "unsupported_image",
            f"this image is {bits}, but the model was not trained on such images. "
            "Export it as they were, which is usually 8-bit RGB",
        )
    low, high = value_ranges[number_type]
    spread = (values - low) * (255 / (high - low))
    return np.nan_to_num(spread, copy=False).clip(0, 255).round().astype(np.uint8)


def value_range(paths: Iterable[Path]) -> tuple[float, float]:
    """The range that holds nearly every value of these images, corrupt ones aside."""
    samples = [np.empty(0)]
    for path in paths:
        try:
            with _opened(path) as file:
                values = _decode(file, _header(file)).ravel()
        except BadFileError:
            continue
        samples.append(values[:: max(1, values.size // 200_000) | 1].copy())
    pooled = np.concatenate(samples)
    finite = pooled[np.isfinite(pooled)]
    low, high = np.percentile(finite, _RANGE_PERCENTILES) if finite.size else (0, 1)
    return float(low), float(high if high > low else low + 1)


def fit_within(size_wh: tuple[int, int], long_side: int) -> tuple[int, int]:
    shrink = min(1, long_side / max(size_wh))
    return max(1, round(size_wh[0] * shrink)), max(1, round(size_wh[1] * shrink))


def jpeg_reduction(stored_wh: tuple[int, int], wanted_wh: tuple[int, int]) -> int:
    """The smallest of libjpeg's fast scales that still gives this size."""
    room = min(stored_wh[0] / wanted_wh[0], stored_wh[1] / wanted_wh[1])
    return max((by for by in (2, 4, 8) if by <= room * 1.02), default=1)


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    ending = suffix(path.name)
    if ending in _RAW_SUFFIXES:
        raise BadFileError("unsupported_image", "a raw file; export it as JPEG or TIFF")
    try:
        with io.BytesIO(embedded_image(path)) if ending == ".json" else path.open("rb") as file:
            if not file.read(1):
                raise BadFileError("corrupt_image", "the file is empty")
            yield file
    except BadFileError:
        raise
    except UnidentifiedImageError as error:
        raise BadFileError("corrupt_image", "not a JPEG, PNG, TIFF, BMP or WebP image") from error
    except Exception as error:  # decoders raise every kind of error on damaged files
        reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise BadFileError("corrupt_image", reason) from error


def _header(file: BinaryIO) -> Header:
    file.seek(0)
    is_tiff = file.read(4) in _TIFF_STARTS
    file.seek(0)
    header = _tiff_header(file) if is_tiff else _pillow_header(file)
    width, height = header.size_wh
    if not 0 < width * height <= MAX_MEGAPIXELS * 1e6:
        raise BadFileError(
            "unsupported_image",
            f"{width}x{height} is outside the limit of {MAX_MEGAPIXELS} megapixels; "
            "cut it into tiles",
        )
    return header


def _pillow_header(file: BinaryIO) -> Header:
    image = Image.open(file, formats=("JPEG", "PNG", "BMP", "WEBP"))
    kind = "JPEG" if image.format == "MPO" else str(image.format)
    high_depth = "uint16" if kind == "PNG" and ";16" in str(image.tile[0].args) else None
    orientation, capture = UPRIGHT, None
    with suppress(*_BAD_EXIF):
        # The base method reads only the header; PNG's own would decode the picture.
        exif = Image.Image.getexif(image)
        orientation = EXIF_ORIENTATIONS.get(exif.get(Base.Orientation, 1), UPRIGHT)
        capture = read_capture(exif, image.info.get("xmp", b""), image.size, orientation.turns)
    return Header(kind, orientation.of_size(image.size), orientation, high_depth, capture)


def _tiff_header(file: BinaryIO) -> Header:
    with tifffile.TiffFile(file, name="image") as tiff:
        page = tiff.pages.first
        alpha = any(extra != tifffile.EXTRASAMPLE.UNSPECIFIED for extra in page.extrasamples)
        is_cmyk = page.photometric == tifffile.PHOTOMETRIC.SEPARATED
        pages = sum(
            other.shape == page.shape and not other.aspage().is_mask for other in tiff.pages
        )
        bands = (page.samplesperpixel - alpha) * pages
        if pages > 1 or (bands not in (1, 3) and not is_cmyk):
            raise BadFileError(
                "unsupported_image",
                f"a TIFF of {bands} bands or pages; export three bands as one image, "
                "and another as a second view",
            )
        orientation = EXIF_ORIENTATIONS.get(page.tags.valueof("Orientation", 1), UPRIGHT)
        size_wh = orientation.of_size((page.imagewidth, page.imagelength))
        high_depth = np.dtype(page.dtype).name if page.bitspersample > 8 else None
        xmp = page.tags.valueof("XMP", b"")
    exif, capture = Image.Exif(), None
    with suppress(*_BAD_EXIF):
        if not tiff.is_bigtiff:  # whose EXIF Pillow cannot read
            file.seek(0)
            exif.load_from_fp(file)
        packet = xmp.encode() if isinstance(xmp, str) else bytes(xmp)
        capture = read_capture(exif, packet, size_wh, orientation.turns)
    return Header("TIFF", size_wh, orientation, high_depth, capture)


def _decode_jpeg(file: BinaryIO, header: Header, size_wh: tuple[int, int], strict: bool) -> Pixels:
    width, height = header.orientation.of_size(header.size_wh)
    shrink = jpeg_reduction((width, height), size_wh)
    file.seek(0)
    return simplejpeg.decode_jpeg(
        file.read(), min_width=width // shrink, min_height=height // shrink, strict=strict
    )


def _decode(file: BinaryIO, header: Header) -> NDArray[Any]:
    """Stored pixels as (y, x) or (y, x, RGB); more than 8 bits as float32 with NaN for no data."""
    file.seek(0)
    if header.format == "TIFF":
        return _decode_tiff(file, header)
    if header.high_depth:
        flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
        decoded = cv2.imdecode(np.frombuffer(file.read(), np.uint8), flags)
        if decoded is None:
            raise ValueError("the PNG is damaged")
        return decoded.astype(np.float32)
    return np.asarray(Image.open(file).convert("RGB"))


def _decode_tiff(file: BinaryIO, header: Header) -> NDArray[Any]:
    with tifffile.TiffFile(file, name="image") as tiff:
        page = tiff.pages.first
        plain = page.photometric in (tifffile.PHOTOMETRIC.MINISBLACK, tifffile.PHOTOMETRIC.RGB)
        if not header.high_depth and not (plain and page.bitspersample == 8):
            # Pillow knows palettes, CMYK and YCbCr. It also turns a TIFF upright, which is undone.
            upright = np.asarray(Image.open(file).convert("RGB"))
            return header.orientation.inverse().of_pixels(upright)
        bands = page.asarray()
        if "S" in page.axes:
            bands = np.moveaxis(bands, page.axes.index("S"), -1)
            bands = bands[..., :3] if bands.shape[-1] >= 3 else bands[..., 0]
        if not header.high_depth:
            return np.ascontiguousarray(bands)
        values = bands.astype(np.float32, order="C")
        if "GDAL_NODATA" in page.tags:
            values[bands == page.nodata] = np.nan
        return values


def resize(pixels: Pixels, size_wh: tuple[int, int]) -> Pixels:
    if pixels.shape[1::-1] == size_wh:
        return pixels
    method = cv2.INTER_AREA if size_wh[0] < pixels.shape[1] else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(pixels, size_wh, interpolation=method), dtype=np.uint8)

import numpy as np
import pytest
import tifffile
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from cropscout.curation.images.exif import write_capture
from cropscout.curation.images.load import identify
from tests.helpers import noise, save_image, shot

PIXELS = noise(0, (700, 500))


@pytest.mark.parametrize("ending", ["jpg", "png", "webp", "tif"])
def test_tags_change_nothing_and_pixels_do(tmp_path, ending):
    exif, xmp = write_capture(shot(0, 0), (96, 64))
    (text := PngInfo()).add_text("Comment", "seen")
    tags = {"exif": exif, "xmp": xmp, "comment": "seen", "pnginfo": text, "dpi": (300, 300)}
    tags = {"description": "seen", "dpi": (300, 300)} if ending == "tif" else tags
    repainted = PIXELS.copy()
    repainted[300:316, 400:416] = 0
    plain, tagged, edited = (
        save_image(tmp_path / f"{number}.{ending}", pixels, **options)
        for number, (pixels, options) in enumerate([(PIXELS, {}), (PIXELS, tags), (repainted, {})])
    )
    assert plain.read_bytes() != tagged.read_bytes()
    assert (
        identify(plain).fingerprint == identify(tagged).fingerprint != identify(edited).fingerprint
    )


def test_a_preview_after_the_picture_is_no_part_of_it(tmp_path):
    plain = save_image(tmp_path / "a.jpg", PIXELS)
    preview = Image.fromarray(PIXELS[:50, :50])
    mpo = save_image(tmp_path / "a.mpo", PIXELS, save_all=True, append_images=[preview])
    assert identify(plain).fingerprint == identify(mpo).fingerprint


def test_one_pixel_anywhere_in_an_uncompressed_tiff_counts(tmp_path):
    found = set()
    for row in range(0, 500, 25):
        pixels = PIXELS.astype(np.uint16)
        pixels[row, 333, 1] += 1
        tifffile.imwrite(tmp_path / "a.tif", pixels)
        found.add(identify(tmp_path / "a.tif").fingerprint)
    assert len(found) == 20

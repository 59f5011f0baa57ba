"""Pastes a patch into a DJI frame at known pixels, and compares its spot with plain trigonometry.

    python benchmarks/patches.py datasets/DJI_0018.JPG RUN

RUN is the one that the `usual` row of speed.py trains: it knows these discs.
"""

import math
import re
import sys
import tempfile
from pathlib import Path

from PIL import Image, ImageDraw

import cropscout

original = Image.open(sys.argv[1])
xmp, exif = original.info["xmp"], original.getexif()
gps = exif.get_ifd(0x8825)
latitude, longitude = (
    sign * sum(float(part) / 60**place for place, part in enumerate(gps[tag]))
    for tag, sign in ((2, 1 if gps[1] == "N" else -1), (4, 1 if gps[3] == "E" else -1))
)
height = float(re.search(rb'RelativeAltitude="([^"]+)', xmp)[1])
# The 35 mm figure goes by the diagonal of the 4:3 sensor, whose full width the picture has.
per_pixel = height * 0.8 * math.hypot(36, 24) / exif.get_ifd(0x8769)[0xA405] / original.width

for heading, x, y in [(0, 3500, 400), (45, 300, 1900), (135, 2900, 1500), (-100, 700, 300)]:
    picture = original.copy()
    ImageDraw.Draw(picture).circle((x, y), 70, (190, 170, 40))
    turned = re.sub(rb'(GimbalYawDegree=")[^"]+', rb"\g<1>%+.1f" % heading, xmp)
    with tempfile.TemporaryDirectory() as scratch:
        picture.save(Path(scratch, "a.jpg"), exif=exif, xmp=turned, quality=93)
        spot = cropscout.predict(scratch, Path(scratch, "out"), run=sys.argv[2]).spots[0]
    right, ahead = (x - original.width / 2) * per_pixel, (original.height / 2 - y) * per_pixel
    cos, sin = math.cos(math.radians(heading)), math.sin(math.radians(heading))
    east = (spot.longitude - longitude) * 111_400 * math.cos(math.radians(latitude))
    north = (spot.latitude - latitude) * 111_200
    gap = math.dist((east, north), (right * cos + ahead * sin, ahead * cos - right * sin))
    print(f"heading {heading}: {math.hypot(right, ahead):.1f} m from the camera, {gap:.2f} m off")

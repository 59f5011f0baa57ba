"""Generated data for timing. None of it says anything about accuracy."""

import base64
import io
import json
import shutil

SIZE, DRONES = (8192, 4096), 16


def label(name, size, shapes, **more):
    return json.dumps(
        {
            "shapes": shapes,
            "imagePath": name,
            "imageWidth": size[0],
            "imageHeight": size[1],
            **more,
        },
        indent=2,
    )


def ring(name, centre, radius):
    import numpy as np

    angles = np.linspace(0, 2 * np.pi, 30, endpoint=False)
    points = centre + radius * np.column_stack([np.cos(angles), np.sin(angles)])
    return {"label": name, "shape_type": "polygon", "points": points.tolist()}


def season(folder, frames, embedded):
    """Frames of the usual size with five polygons each, as hard links to 16 distinct pairs."""
    import numpy as np
    from PIL import Image

    random = np.random.default_rng(0)
    for drone in range(DRONES):
        texture = random.integers(70, 190, (SIZE[1] // 4, SIZE[0] // 4, 3), dtype=np.uint8)
        Image.fromarray(texture).resize(SIZE).save(jpeg := io.BytesIO(), "JPEG", quality=78)
        names = ["crop"] * 4 + ["weed" if drone % 2 else "crop"]
        shapes = [ring(name, random.uniform(100, 4000, 2), 60) for name in names]
        data = base64.b64encode(jpeg.getvalue()).decode() if embedded else None
        (first := folder / f"drone-{drone:02}" / "DJI_0000.JPG").parent.mkdir(parents=True)
        first.write_bytes(jpeg.getvalue())
        for number in range(len(range(drone, frames, DRONES))):
            image = first.with_stem(f"DJI_{number:04}")
            if number:
                image.hardlink_to(first)
            if number and embedded:
                image.with_suffix(".json").hardlink_to(first.with_suffix(".json"))
            else:
                image.with_suffix(".json").write_text(
                    label(image.name, SIZE, shapes, imageData=data)
                )
            if not embedded:  # or the shapes would be drawn once, and remembered
                shapes = [ring(name, random.uniform(100, 4000, 2), 60) for name in names]


def repeated(folder, original, times):
    """Each copy's shapes are moved a little, so that none is known from another."""
    for number in range(times):
        for path in shutil.copytree(original, folder / f"copy-{number}").rglob("*.json"):
            content = json.loads(path.read_text())
            for shape in content["shapes"]:
                shape["points"][0][0] += number / 100
            path.chmod(0o644)
            path.write_text(json.dumps(content, indent=2))


def mosaics(folder, original, count):
    """Frames of the usual size from pieces of a photograph. Every third has a painted disc."""
    import cv2
    import numpy as np

    picture, random = cv2.imread(str(original)), np.random.default_rng(count)
    for number in range(count):
        corners = random.integers(np.subtract(picture.shape[:2], 1024), size=(4, 8, 2))
        pixels = np.vstack(
            [np.hstack([picture[y : y + 1024, x : x + 1024] for y, x in row]) for row in corners]
        )
        shapes = [] if number % 3 else [ring("weed", random.uniform(100, 4000, 2), 70)]
        for shape in shapes:
            cv2.fillPoly(pixels, [np.int32(shape["points"])], (40, 170, 190))
        path = folder / (f"flight-{number // 40}" if count > 100 else "") / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(path), pixels, [cv2.IMWRITE_JPEG_QUALITY, 93])
        path.with_suffix(".json").write_text(label(path.name, SIZE, shapes))


def small(folder, count):
    """Distinct frames of 96x64, in flights of 425 over fields of their own. One in 100 is dark."""
    import cv2
    import numpy as np
    from PIL import Image

    from cropscout.curation.coco import Capture
    from cropscout.curation.images.exif import write_capture

    random = np.random.default_rng(0)
    for number in range(count):
        flight, shot = divmod(number, 425)
        line, step = divmod(shot, 25)
        taken = f"2026-{1 + flight // 28:02}-{1 + flight % 28:02}T09:{shot // 30:02}:{shot % 30:02}"
        place = 48 + flight / 100 + step / 1e4, 11 + line / 4e3
        exif, xmp = write_capture(Capture(taken, "generated", *place, 20, 0, -90), (96, 64))
        pixels = random.integers(0, 256 if number % 100 else 40, (32, 48, 3), dtype=np.uint8)
        (path := folder / f"flight-{flight}" / f"{shot}.jpg").parent.mkdir(
            parents=True, exist_ok=True
        )
        Image.fromarray(cv2.resize(pixels, (96, 64))).save(path, exif=exif, xmp=xmp)
        shapes = [] if number % 3 else [ring("weed", random.uniform(20, 40, 2), 9)]
        path.with_suffix(".json").write_text(label(path.name, (96, 64), shapes))

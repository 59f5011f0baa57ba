"""Pillow and timm in eager float32, on a run's weights and tiles: RUN, FOLDER."""

import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from cropscout.model.tiling import SECTION, TILE, cut, stitch, token_grid
from cropscout.pipelines.features.load_run import load_run
from cropscout.pipelines.store.runs import find_run
from cropscout.pipelines.store.workspace import Workspace

run = find_run(Workspace("."), sys.argv[1])
detector = load_run(run, "cpu", "float32").detector
backbone, patch = detector.backbone, detector.backbone.patch


def tokens(pictures):
    """Tiles of one size are batched, as anyone would."""
    found = {}
    for shape in {each.shape for each in pictures}:
        own = [at for at, each in enumerate(pictures) if each.shape == shape]
        batch = (
            torch.tensor(np.stack([pictures[at] for at in own])) - backbone.mean
        ) / backbone.std
        taps = backbone.network.forward_intermediates(
            batch.permute(0, 3, 1, 2), [8, 11], norm=True, intermediates_only=True
        )
        found |= zip(own, torch.cat(taps, 1).permute(0, 2, 3, 1), strict=True)
    return [found[at] for at in range(len(pictures))]


with torch.inference_mode():
    for path in sorted(Path(sys.argv[2]).glob("*.jpg")):
        image = Image.open(path).convert("RGB")
        rows, columns = token_grid(*image.size, run.settings.scale, patch)
        pixels = np.asarray(image.resize((columns * patch, rows * patch), Image.Resampling.BOX))
        sections, logits = cut(rows, columns, SECTION), []
        for section in sections:
            own, tiles = pixels[section.slices(patch)], cut(section.rows, section.columns, TILE)
            fine = stitch(tiles, tokens([own[tile.slices(patch)] for tile in tiles]))
            [coarse] = tokens([np.asarray(Image.fromarray(own).reduce(2))])
            logits.append(detector.mvvt(fine[None], coarse[None]).tokens[0, 0, :, :, 0])
        print(path.name, detector.joined(sections, logits).max().item())

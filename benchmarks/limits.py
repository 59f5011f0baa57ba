"""What the work would take if nothing but its core were done, on all cores."""

import os
import time
from pathlib import Path

from cropscout.curation.common.parallel import attempt_each


def on_all_cores(work, items):
    start = time.perf_counter()
    list(attempt_each(work, items, os.cpu_count()))
    return time.perf_counter() - start


def decoding_seconds(folder):
    """Each JPEG at its smallest scale, which still reads every byte."""
    import simplejpeg

    def decode(path):
        simplejpeg.decode_jpeg(path.read_bytes(), min_width=1, min_height=1)

    return on_all_cores(decode, list(Path(folder).rglob("*.jpg")))


def multiplying_seconds(run, frames):
    """The backbone's weight products for 8192x4096 frames, at ONNX Runtime's int8 rate."""
    import numpy as np
    import torch

    from cropscout.model.backbone.onnx import int8_blocks
    from cropscout.model.tiling import token_grid
    from cropscout.pipelines.store.runs import find_run
    from cropscout.pipelines.store.workspace import Workspace

    tokens = 1.25 * np.prod(
        token_grid(8192, 4096, find_run(Workspace("."), run).settings.scale, 14)
    )
    # A ViT-S has 12 blocks of 12 squares of its width.
    product = torch.nn.Sequential(
        torch.nn.Linear(384, 1536, False), torch.nn.Linear(1536, 384, False)
    )
    multiply, rounds = int8_blocks(lambda: product, 384, "products"), 1000
    seconds = on_all_cores(multiply, [torch.randn(1, 256, 384)] * rounds)
    return frames * tokens * 12 * 12 / 8 * seconds / (256 * rounds)

"""What the work would take if nothing but its core were done, on all cores."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def on_all_cores(work, items):
    start = time.perf_counter()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(work, items))
    return time.perf_counter() - start


def decoding_seconds(folder):
    """Each JPEG at its smallest scale, which still reads every byte."""
    import simplejpeg

    def decode(path):
        simplejpeg.decode_jpeg(path.read_bytes(), min_width=1, min_height=1)

    return on_all_cores(decode, list(Path(folder).rglob("*.jpg")))


def multiplying_seconds(run, frames):
    """The trunk's products with its weights for 8192x4096 frames, at ONNX Runtime's int8 rate."""
    import numpy as np
    import torch

    from model.onnx_graphs import int8_blocks
    from model.tiling import token_grid
    from pipelines.runs import find_run
    from pipelines.workspace import Workspace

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

"""ONNX: the export of a module, and the int8 blocks that make the backbone fast on a CPU."""

import io
import logging
import os
import tempfile
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import huggingface_hub
import torch
from torch import Tensor, nn

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read on import; the default sends usage data

import onnxruntime

onnxruntime.disable_telemetry_events()  # in case it had been imported before

OPSET = 20
MOST_CALLERS = 8


def to_onnx(
    module: nn.Module,
    inputs: Mapping[str, Tensor],
    outputs: Sequence[str],
    dynamic_axes: Mapping[str, Mapping[int, str]] | None = None,
) -> bytes:
    """By tracing: torch's newer exporter takes far longer, and its int8 graph runs slower."""
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        file: Any = io.BytesIO()
        torch.onnx.export(
            module,
            tuple(inputs.values()),
            file,
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes=dynamic_axes,
            opset_version=OPSET,
            dynamo=False,
        )
    return file.getvalue()


def int8_blocks(make: Callable[[], nn.Module], width: int, name: str) -> Callable[[Tensor], Tensor]:
    """Map (picture, token, width) as the module does. Its graph is kept for next time as `name`."""
    try:
        session = _session(_kept(name).read_bytes())
    except Exception:  # not there, or damaged
        session = _session(_quantise(make(), width, name))

    def run(pictures: Tensor) -> Tensor:
        # One at a time, or a picture's rounding would depend on the others in its batch.
        found = (session.run(None, {"tokens": each[None].numpy()})[0] for each in pictures)
        return torch.cat([torch.from_numpy(each) for each in found])

    return run


def _quantise(blocks: nn.Module, width: int, name: str) -> bytes:
    import onnx
    from onnxruntime.quantization import quantize_dynamic

    example = {"tokens": torch.zeros(1, 65, width)}
    graph = to_onnx(blocks, example, ["tapped"], {"tokens": {1: "count"}})
    with tempfile.TemporaryDirectory() as scratch:
        logging.disable(logging.WARNING)  # its advice is for graphs that are not yet optimised
        try:
            quantize_dynamic(
                onnx.load_from_string(graph),
                file := Path(scratch, name),
                ["MatMul"],
                per_channel=True,
            )
        finally:
            logging.disable(logging.NOTSET)
        graph = file.read_bytes()
    with suppress(OSError), tempfile.TemporaryDirectory(dir=_kept(name).parent) as scratch:
        (file := Path(scratch, name)).write_bytes(graph)
        file.replace(_kept(name))
    return graph


def _kept(name: str) -> Path:
    return huggingface_hub.cached_assets_path("cropscout", onnxruntime.__version__) / f"{name}.onnx"


def _session(graph: bytes) -> Any:
    """Each calling thread computes too, so the pool needs only the cores that they leave."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = max(1, torch.get_num_threads() - MOST_CALLERS + 1)
    if not any(map(torch.cpu.get_capabilities().get, ("avx_vnni", "avx512_vnni"))):
        # There, x86's quickest kernel overflows on 8-bit weights. This one is slower, and exact.
        options.add_session_config_entry("session.x64quantprecision", "1")
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])

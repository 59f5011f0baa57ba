"""Where the model runs, and in what precision."""

import os
from dataclasses import dataclass

import torch


@dataclass(frozen=True)
class Device:
    """`floats` is the type that products are computed in; with `int8`, the backbone's are not."""

    kind: str
    floats: torch.dtype = torch.float32
    int8: bool = False

    @property
    def place(self) -> torch.device:
        """Under torchrun, each process of a machine has a GPU of its own."""
        if self.kind != "cuda":
            return torch.device(self.kind)
        return torch.device("cuda", int(os.getenv("LOCAL_RANK", "0")) % torch.cuda.device_count())

    def autocast(self, *, training: bool = False) -> torch.autocast:
        # Gradients underflow in float16.
        reduced = self.floats == torch.bfloat16 or (self.floats == torch.float16 and not training)
        return torch.autocast(self.kind, self.floats if reduced else None, enabled=reduced)

    def __str__(self) -> str:
        return f"{self.kind} {'int8' if self.int8 else str(self.floats).removeprefix('torch.')}"


def available_kinds() -> list[str]:
    """Fastest first."""
    found = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    return [kind for kind, available in found.items() if available] + ["cpu"]


def fastest_on(kind: str) -> Device:
    """bfloat16 only where the hardware has it: emulated, it is slower than float32."""
    if kind == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return Device(kind, torch.bfloat16 if native else torch.float16)
    if kind == "mps":
        return Device(kind, torch.float16)
    capabilities = torch.cpu.get_capabilities()
    native = bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))
    return Device(kind, torch.bfloat16 if native else torch.float32, int8=True)

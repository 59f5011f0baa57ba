"""Where the model runs, and in what precision."""

from dataclasses import dataclass

import torch


@dataclass(frozen=True)
class Device:
    kind: str
    precision: torch.dtype

    def autocast(self) -> torch.autocast:
        reduced = self.precision != torch.float32
        return torch.autocast(self.kind, self.precision if reduced else None, enabled=reduced)

    def __str__(self) -> str:
        return f"{self.kind} {str(self.precision).removeprefix('torch.')}"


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
    return Device(kind, torch.bfloat16 if native else torch.float32)

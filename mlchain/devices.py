"""Devices by the names that users type."""

import torch

from mlchain.errors import InputError


def find_device(name: str) -> torch.device:
    """`auto` is a CUDA GPU if there is one. `gpu`, `cuda`, `cuda:1` and `cpu` name a device."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        return torch.empty(0, device="cuda" if name == "gpu" else name).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"The device {name!r} is not available here. Use auto or cpu.") from error

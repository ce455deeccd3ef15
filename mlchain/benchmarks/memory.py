"""How much memory a call needs beyond what is already held."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

_PROCESS = Path("/proc/self")


def with_peak_memory(call: Callable[[], Any]) -> tuple[Any, int | None]:
    """The call's result and peak bytes: on the GPU if one is in use, else resident (Linux only)."""
    if torch.cuda.is_initialized():
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        return call(), torch.cuda.max_memory_allocated() - before
    try:
        (_PROCESS / "clear_refs").write_text("5")  # resets the high-water mark
    except OSError:
        return call(), None
    before = _high_water_mark()
    return call(), _high_water_mark() - before


def _high_water_mark() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", (_PROCESS / "status").read_text())[0])

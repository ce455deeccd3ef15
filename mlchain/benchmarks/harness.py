"""Check a job's answers, then time it against its peer."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from mlchain.benchmarks.memory import with_peak_memory

_SECONDS_PER_TURN = 0.3


@dataclass(frozen=True)
class Job:
    """`check(our answer, the peer's answer or None)` says whether ours is right."""

    name: str
    ours: Callable[[], Any]
    check: Callable[[Any, Any], bool]
    peer_name: str = ""
    peer: Callable[[], Any] | None = None
    target: float | None = None
    in_process: bool = True


@dataclass(frozen=True)
class Result:
    """Median seconds a call."""

    job: str
    seconds: float
    peer: str
    peer_seconds: float | None
    target: float | None
    peak_bytes: int | None

    @property
    def ratio(self) -> float | None:
        return self.peer_seconds and self.peer_seconds / self.seconds

    def __str__(self) -> str:
        line = f"{self.job:58} {self.seconds * 1e3:10.2f} ms"
        line += "" if self.peak_bytes is None else f" {self.peak_bytes / 1e6:6.0f} MB"
        if self.ratio and self.peer_seconds:
            line += f" {self.ratio:8.4g}x  {self.peer} ({self.peer_seconds * 1e3:,.2f} ms)"
        if self.ratio and self.target:
            line += f", target {self.target:g}x: {'met' if self.ratio >= self.target else 'MISSED'}"
        return line


def measure(job: Job, turns: int) -> Result:
    """The two sides take `turns` turns, so that a change in the machine's load hits both."""
    answer, peak = with_peak_memory(job.ours) if job.in_process else (job.ours(), None)
    if not job.check(answer, job.peer() if job.peer else None):
        raise AssertionError(f"{job.name} gave a wrong answer, so it was not timed.")
    ours, theirs = [], []
    for _ in range(turns):
        ours += _turn(job.ours)
        theirs += _turn(job.peer) if job.peer else []
    peer_seconds = statistics.median(theirs) if theirs else None
    return Result(job.name, statistics.median(ours), job.peer_name, peer_seconds, job.target, peak)


def _turn(call: Callable[[], Any]) -> list[float]:
    times: list[float] = []
    while sum(times) < _SECONDS_PER_TURN:
        start = time.perf_counter()
        call()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return times

"""The losses of a run's epochs, for its learning curves."""

import contextlib
import json
from collections.abc import Mapping
from pathlib import Path

from lightning.pytorch.loggers.logger import DummyLogger


class History(DummyLogger):
    """Appends each record to `path`, so that a resumed run still has its earlier ones."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        with self.path.open("a") as file:
            file.write(f"\n{json.dumps(metrics)}")

    def records(self) -> list[dict[str, float]]:
        """An epoch that was repeated after an interruption counts once."""
        records = {}
        for line in self.path.read_text().splitlines() if self.path.exists() else []:
            with contextlib.suppress(json.JSONDecodeError):  # cut short by that interruption
                record = json.loads(line)
                records[record["stage"], record["epoch"]] = record
        return list(records.values())

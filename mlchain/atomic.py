"""Files and folders that appear whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

_PREFIX = ".staged-mlchain-"


@contextmanager
def staged(destination: Path) -> Iterator[Path]:
    """Yield a path to write to, and move it to `destination` if the block succeeds.

    A file replaces an existing file. A folder replaces an empty folder only.
    """
    destination.parent.mkdir(parents=True, exist_ok=True)
    with _workspace(destination.parent) as folder:
        path = folder / destination.name
        yield path
        for file in filter(Path.is_file, folder.rglob("*")):
            with file.open("rb+") as written:  # some file systems report a full disk only now
                os.fsync(written.fileno())
        path.replace(destination)


def discard(folder: Path) -> None:
    """Remove a folder, so that no part of it is ever seen alone."""
    with _workspace(folder.parent) as workspace:
        folder.replace(workspace / folder.name)


@contextmanager
def _workspace(parent: Path) -> Iterator[Path]:
    # The lock is taken before `work` is made, so work without a lock is a killed process's.
    for work in list(parent.glob(f"{_PREFIX}*/work")):
        with suppress(OSError), FileLock(work.with_name("lock"), timeout=0):
            shutil.rmtree(work.parent)
    with (
        tempfile.TemporaryDirectory(dir=parent, prefix=_PREFIX) as folder,
        FileLock(Path(folder) / "lock"),
    ):
        (work := Path(folder) / "work").mkdir()
        try:
            yield work
        finally:
            shutil.rmtree(work)

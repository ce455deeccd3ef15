"""A training run's claim on its output folder."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path

from mlchain.errors import InputError

_FINGERPRINT = "fingerprint.txt"


@contextlib.contextmanager
def checkpoints_in(folder: Path, fingerprint: str, resume: bool, overwrite: bool) -> Iterator[Path]:
    """Yield the run's folder of checkpoints, which outlives the block only if it is interrupted.

    `fingerprint` stands for the data and settings, which a resumed run must share.
    """
    checkpoints = folder / "checkpoints"
    stamp = checkpoints / _FINGERPRINT
    if resume and stamp.exists():
        if stamp.read_text() != fingerprint:
            raise InputError(
                f"The run in {folder} had other data or settings, so it cannot resume."
            )
    else:
        if stamp.exists() and not overwrite:
            raise InputError(
                f"{folder} holds an unfinished run. Set resume=true to continue it, or "
                "overwrite=true to start again."
            )
        if stamp.exists():
            shutil.rmtree(checkpoints)
        checkpoints.mkdir(parents=True)
        stamp.write_text(fingerprint)
    try:
        yield checkpoints
    except InputError:
        if not resume:
            shutil.rmtree(checkpoints)
            with contextlib.suppress(OSError):
                folder.rmdir()
        raise
    shutil.rmtree(checkpoints)

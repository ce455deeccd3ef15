"""Files and folders that appear whole or not at all."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def staged(destination: Path) -> Iterator[Path]:
    """Yield a path to write to, and move it to `destination` if the block succeeds.

    A file replaces an existing file. A folder replaces an empty folder only.
    """
    destination.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=destination.parent, prefix=".staged-") as folder:
        path = Path(folder) / destination.name
        yield path
        path.replace(destination)

"""A training run's claim on its output folder."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout

from mlchain.atomic import discard, staged
from mlchain.errors import InputError
from mlchain.saving import check_destination
from mlchain.team import Team


@dataclass
class RunFolder:
    """`checkpoints` exists from `begin` until all of the run's results are written."""

    path: Path
    resume: bool
    overwrite: bool
    team: Team
    fingerprint: str | None = field(default=None, init=False)  # set while this run is under way

    def __post_init__(self) -> None:
        self.checkpoints = self.path / "checkpoints"
        self._begun, self._finished = (p / ".fingerprint" for p in (self.checkpoints, self.path))

    @property
    def may_replace(self) -> bool:
        """A resumed run may have written some of its results before it stopped."""
        return self.overwrite or (self.resume and (self._begun.exists() or self._finished.exists()))

    def begin(self, fingerprint: str) -> bool:
        """Whether there is work left. `fingerprint` stands for the data and settings."""
        if not self.team.from_first(self.team.is_first and self._begin(fingerprint)):
            return False
        if _text(self._begun) != fingerprint:
            raise InputError(
                f"Every process must read the same data and see the same folder {self.path}. "
                "Put both on a shared file system."
            )
        return True

    def _begin(self, fingerprint: str) -> bool:
        if not (self.resume and self._begun.exists()):
            if self.resume and _text(self._finished) == fingerprint:
                print(f"The run in {self.path} has finished already.")
                return False
            check_destination(self.path / "model", self.overwrite)
            if self.resume:
                print(f"There is no run to resume in output_dir={self.path}, so one starts.")
            if self._begun.exists():
                discard(self.checkpoints)
            with staged(self.checkpoints) as folder:
                folder.mkdir()
                (folder / self._begun.name).write_text(fingerprint)
        elif _text(self._begun) != fingerprint:
            raise InputError(
                f"The run in {self.path} had other data or settings, so it cannot resume."
            )
        self._finished.unlink(missing_ok=True)
        self.fingerprint = fingerprint
        return True

    def _check(self) -> None:
        """Refuse what can be refused before the data is read."""
        if self._begun.exists() and not (self.resume or self.overwrite):
            raise InputError(
                f"{self.path} holds an unfinished run. Set resume=true to continue it, or "
                "overwrite=true to start again."
            )
        if not self._begun.exists() and any(self.checkpoints.glob("*")):
            raise InputError(f"{self.checkpoints} is not from mlchain. Choose another output_dir.")
        check_destination(self.path / "model", self.may_replace)

    @contextmanager
    def claimed(self) -> Iterator["RunFolder"]:
        """Keep other runs out during the block, whose normal end finishes the run."""
        if not self.team.is_first:
            yield self
            return
        with _locked(self.path):
            self._check()
            try:
                yield self
            except InputError:
                if self.fingerprint and not self.resume:  # it would only fail again
                    discard(self.checkpoints)
                raise
            if self.fingerprint:
                with staged(self._finished) as path:
                    path.write_text(self.fingerprint)
                discard(self.checkpoints)


def _text(path: Path) -> str | None:
    return path.read_text() if path.exists() else None


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """The system frees the lock if the process dies. Folders made in vain are removed."""
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another run is using {folder}. Choose another output_dir.") from None
    try:
        yield
    finally:
        with suppress(OSError):
            Path(lock.lock_file).unlink()
            for path in made:
                path.rmdir()
        lock.release()

"""A file's bytes and text, whether or not it is compressed."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlchain.errors import InputError

MAX_BYTES = 4 << 30
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # in order of preference
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_DAMAGED = (OSError, EOFError, RuntimeError, lzma.LZMAError, zlib.error, zipfile.BadZipFile)


@dataclass(frozen=True)
class Content:
    """`suffix` names the format: that of the file inside, for a compressed one."""

    name: str
    suffix: str
    data: bytes

    def text(self, encoding: str | None = None) -> str:
        """The text, with plain line feeds and no byte order mark."""
        try:
            text = self.data.decode(encoding or self._encoding())
        except (LookupError, UnicodeError) as error:
            raise InputError(f"{self.name}: {error}. Check data.encoding.") from error
        if "\0" in text:
            raise InputError(f"{self.name} is not plain text. If it is, set data.encoding.")
        if "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        return text.removeprefix("\ufeff")

    def _encoding(self) -> str:
        from charset_normalizer import from_bytes

        # Tables look like noise to the library's measure of mess, so any valid decoding passes.
        matches = from_bytes(
            self.data, cp_isolation=_ENCODINGS, threshold=float("inf"), preemptive_behaviour=False
        )
        valid = [name for match in matches for name in match.could_be_from_charset]
        return min(valid, key=_ENCODINGS.index, default="utf_8")


def load(path: str | Path) -> Content:
    path = Path(path).expanduser()
    inner = Path(path.stem) if path.suffix.lower() in _OPENERS else path
    try:
        if path.suffix.lower() == ".zip":
            with zipfile.ZipFile(path) as archive:
                inner = Path(member := _only_member(archive))
                data = _read(archive.open(member), path)
        else:
            data = _read(_OPENERS.get(path.suffix.lower(), open)(path, "rb"), path)
    except _DAMAGED as error:
        raise InputError(
            f"Cannot read {path}: {getattr(error, 'strerror', 0) or error}."
        ) from error
    if not data:
        raise InputError(f"{path} is empty.")
    return Content(str(path), inner.suffix.lower(), data)


def _only_member(archive: zipfile.ZipFile) -> str:
    names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
    if len(names) != 1:
        raise InputError(f"{archive.filename} holds {len(names)} files. Unpack it and name one.")
    return names[0]


def _read(stream: Any, path: Path) -> bytes:
    data = io.BytesIO()
    with stream:
        while block := stream.read(1 << 24):
            data.write(block)
            if max(data.tell(), path.stat().st_size) > MAX_BYTES:
                raise InputError(f"{path} holds over {MAX_BYTES >> 30} GiB. Split it into parts.")
    return data.getvalue()

"""A file's bytes and text, whether or not it is compressed."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from mlchain.errors import InputError

MAX_BYTES, BLOCK = 4 << 30, 1 << 22
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # in order of preference
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_DAMAGED = (OSError, EOFError, RuntimeError, lzma.LZMAError, zlib.error, zipfile.BadZipFile)


@dataclass(frozen=True)
class Content:
    """`suffix` names the format: that of the file inside, for a compressed one."""

    name: str
    suffix: str
    data: bytes
    quotes: bool = True  # false if the rest of the file shows that quotes are plain characters

    def text(self, encoding: str | None = None) -> str:
        """The text, with plain line feeds and no byte order mark."""
        try:
            text = self.data.decode(encoding or _encoding(self.data))
        except (LookupError, UnicodeError) as error:
            raise InputError(f"{self.name}: {error}. Check data.encoding.") from error
        if "\0" in text:
            raise InputError(f"{self.name} is not plain text. If it is, set data.encoding.")
        if "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        return text.removeprefix("\ufeff")


def _encoding(data: bytes) -> str:
    from charset_normalizer import from_bytes

    # Tables look like noise to the library's measure of mess, so any valid decoding passes.
    matches = from_bytes(
        data, cp_isolation=_ENCODINGS, threshold=float("inf"), preemptive_behaviour=False
    )
    valid = [name for match in matches for name in match.could_be_from_charset]
    return min(valid, key=_ENCODINGS.index, default="utf_8")


def load(path: str | Path) -> Content:
    path = Path(path).expanduser()
    with _opened(path) as (stream, suffix):
        data = _read(stream, path)
    if not data:
        raise InputError(f"{path} is empty.")
    return Content(str(path), suffix, data)


def peek(
    path: Path, encoding: str | None, suffixes: Sequence[str]
) -> tuple[Content | None, str | None]:
    """The start of a file in UTF-8, and the encoding of all of it, if it has such a suffix."""
    from charset_normalizer.utils import identify_sig_or_bom

    with _opened(path) as (stream, suffix):
        if suffix not in suffixes:
            return None, None
        block = stream.read(BLOCK)
        encoding = encoding or identify_sig_or_bom(block)[0]
        while block and not encoding:
            more = stream.read(BLOCK)
            whole = block.rstrip(bytes(range(128, 256))) if more else block  # no half character
            if not whole.isascii() and (found := _encoding(whole)) != "utf_8":
                encoding = found
            block = block[len(whole) :] + more
    with open_text(path, encoding := encoding or "utf_8") as text:
        head = text.read(1 << 19).removeprefix("\ufeff")
    return Content(str(path), suffix, head.encode()), encoding


@contextmanager
def open_text(path: Path, encoding: str | None) -> Iterator[TextIO]:
    try:
        with _opened(path) as (stream, _), io.TextIOWrapper(stream, encoding) as text:
            yield text
    except (LookupError, UnicodeError) as error:
        raise InputError(f"{path}: {error}. Check data.encoding.") from error


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, str]]:
    """The uncompressed bytes, and the suffix that names their format."""
    inner = Path(path.stem) if path.suffix.lower() in _OPENERS else path
    try:
        if path.suffix.lower() == ".zip":
            with zipfile.ZipFile(path) as archive, archive.open(_only_member(archive)) as stream:
                yield stream, Path(stream.name).suffix.lower()
        else:
            with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as stream:
                yield stream, inner.suffix.lower()
    except _DAMAGED as error:
        raise InputError(
            f"Cannot read {path}: {getattr(error, 'strerror', 0) or error}."
        ) from error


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
                raise InputError(
                    f"{path} holds over {MAX_BYTES >> 30} GiB. Split it into Parquet shards."
                )
    return data.getvalue()

"""Public data sets by name: found in a folder, or downloaded once."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mlchain.data.checksums import SHA256
from mlchain.data.table import Column, Dataset, Table
from mlchain.errors import InputError

HOST = "https://raw.githubusercontent.com"
TIMEOUT = 5  # seconds without an answer
MULAN = "tsoumakas/mulan/43f6389095ad71984264db4387a8074b22bc7d4a/data"
MEKA = "Waikato/meka/f9ffe231e06ebaa75b4a95c5cdeb737419731621/src/main/data"
PCP = "Zhendong-Wang/Probabilistic-Conformal-Prediction/e6f505beaf07f208cb496f85ac91fd37482677c6"
COMPRESSIONS = ("", ".gz", ".bz2", ".xz")

# The lit segments of each digit, 0 to 9, on a seven-segment display.
SEGMENTS = {
    "top": "1011011111",
    "upper_right": "1111100111",
    "lower_right": "1101111111",
    "bottom": "1011011011",
    "lower_left": "1010001010",
    "upper_left": "1000111011",
    "middle": "0011111011",
}


class NamedFiles(NamedTuple):
    """`labels` is a Mulan XML file, or a count: the first n columns, or the last -n."""

    train: Path
    test: Path | None
    labels: Path | int


class Source(NamedTuple):
    """Where a set is published, and its file names there."""

    address: str
    train: str
    test: str | None
    labels: str | int

    @property
    def files(self) -> list[str]:
        return [file for file in (self.train, self.test, self.labels) if isinstance(file, str)]


def _mulan(name: str, folder: str | None = None) -> Source:
    address = f"{MULAN}/multi-label/{folder or name}"
    return Source(address, f"{name}-train.arff", f"{name}-test.arff", f"{name}.xml")


SOURCES = {
    "emotions": _mulan("emotions"),
    "scene": _mulan("scene"),
    "yeast": _mulan("yeast"),
    "enron": _mulan("enron"),
    "medical": _mulan("medical"),
    "bibtex": _mulan("bibtex"),
    "delicious": _mulan("delicious"),
    "tmc2007-500": _mulan("tmc2007-500", "tmc2007"),
    "meka-music": Source(MEKA, "Music.arff", None, 6),
    "meka-music-missing": Source(MEKA, "Music.arff", "Music_missing_classes.arff", 6),
    "solar_flare": Source(MEKA, "solar_flare.arff", None, 3),
    "thyroid": Source(MEKA, "thyroid-L7.arff", None, 7),
    "imdb": Source(MEKA, "Imdb.arff.bz2", None, 28),
    "atp1d": Source(f"{MULAN}/multi-target", "atp1d.arff", None, -6),
    "enb": Source(f"{MULAN}/multi-target", "enb.arff", None, -2),
    "jura": Source(f"{MULAN}/multi-target", "jura.arff", None, -3),
    "scpf": Source(f"{MULAN}/multi-target", "scpf.arff", None, -3),
    "wq": Source(f"{MULAN}/multi-target", "wq.arff", None, -14),
    "scm20d": Source(f"{PCP}/data", "scm20d.arff", None, -16),
}


def locate(name: str, folder: str | os.PathLike[str] | None = None) -> NamedFiles:
    """The files of a named set.

    They come from `folder` or $MLCHAIN_DATA (itself or a subfolder, plain or compressed). With
    neither, they are downloaded once into the user's cache and checked against their SHA-256.
    """
    if name not in SOURCES:
        raise InputError(f"There is no data set named {name!r}. Choose from {', '.join(SOURCES)}.")
    source = SOURCES[name]
    folder = folder or os.environ.get("MLCHAIN_DATA")

    def get(file: str) -> Path:
        return _find(name, file, Path(folder).expanduser()) if folder else _download(name, file)

    return NamedFiles(
        get(source.train),
        None if source.test is None else get(source.test),
        get(source.labels) if isinstance(source.labels, str) else source.labels,
    )


def digits() -> Dataset:
    """scikit-learn's 1,797 handwritten digits, labelled with the seven display segments."""
    from sklearn.datasets import load_digits

    bunch = load_digits()
    lit = np.array([list(map(int, pattern)) for pattern in SEGMENTS.values()], np.float32)
    pixels = tuple(map(Column, bunch.feature_names))
    return Dataset(
        Table(bunch.data.astype(np.float32), pixels, source="digits"),
        Table(lit.T[bunch.target], tuple(map(Column, SEGMENTS)), source="digits"),
    )


def _find(name: str, file: str, folder: Path) -> Path:
    plain = file.removesuffix(".bz2")
    for place in (folder / name, folder, *sorted(folder.glob("*/"))):
        for suffix in COMPRESSIONS:
            if os.path.isfile(path := place / (plain + suffix)):
                return path
    raise InputError(f"{file} is not in {folder} or a subfolder of it. {_by_hand(name)}")


def _download(name: str, file: str) -> Path:
    import pooch

    url, cache = f"{HOST}/{SOURCES[name].address}/{file}", pooch.os_cache("mlchain") / name
    downloader = pooch.HTTPDownloader(timeout=TIMEOUT)
    try:
        return Path(pooch.retrieve(url, SHA256[file], file, cache, downloader=downloader))
    except OSError as error:  # requests' errors among them
        problem = f"Could not download {file} into {cache} ({type(error).__name__})."
        raise InputError(f"{problem} {_by_hand(name)}") from error
    except ValueError as error:
        problem = f"The download of {file} did not match its checksum and was discarded."
        raise InputError(f"{problem} {_by_hand(name)}") from error


def _by_hand(name: str) -> str:
    source = SOURCES[name]
    return (
        f"Put {', '.join(source.files)} (from {HOST}/{source.address}/) in a folder, and name it "
        "with data.folder=FOLDER or the MLCHAIN_DATA environment variable."
    )

"""The finished fits of a comparison, kept on disk so that it can resume."""

import json
from pathlib import Path

import joblib

from mlchain.atomic import staged
from mlchain.comparison.entries import Fit
from mlchain.errors import InputError

OUTPUTS = ("comparison.txt", "comparison.csv", "comparison.png", "folds.csv")
_FITS = "fits/fit-*.json"


class Journal:
    """One file for each model, seed and fold.

    `problem` stands for the data and folds, and `settings` for each model's. Models and seeds may
    join a comparison later, as that mixes nothing.
    """

    def __init__(
        self, folder: Path, problem: str, settings: dict[str, str], resume: bool, overwrite: bool
    ) -> None:
        self.folder, self.problem, self.settings = folder, problem, settings
        self.fits: dict[tuple[str, int, int], Fit] = {}
        saved = sorted(folder.glob(_FITS))
        outputs = [folder / name for name in OUTPUTS if (folder / name).exists()]
        self.stale: list[Path] = []
        if saved and resume:
            for path in saved:
                self._read(path)
        elif overwrite:
            self.stale = saved + outputs
        elif saved or outputs:
            advice = "resume=true to continue it, or " if saved else ""
            raise InputError(
                f"{folder} already holds a comparison. Set {advice}overwrite=true to start again."
            )
        if any(path.is_file() for path in (folder, *folder.parents)):
            raise InputError(f"{folder} is not a folder. Choose another output_dir.")

    def _read(self, path: Path) -> None:
        try:
            record = json.loads(path.read_text())
            name, problem, settings = record["model"], record["problem"], record["settings"]
            self.fits[name, record["seed"], record["fold"]] = Fit(**record["fit"])
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is damaged. Delete it to repeat that fit.") from error
        if problem != self.problem or settings != self.settings.get(name, settings):
            what = "data or folds" if problem != self.problem else f"settings for {name}"
            raise InputError(
                f"The comparison in {self.folder} had other {what}, so it cannot resume. "
                "Choose another output_dir."
            )

    def add(self, name: str, seed: int, fold: int, fit: Fit) -> None:
        while self.stale:  # only now, so that a mistyped setting loses nothing
            self.stale.pop().unlink()
        record = {"model": name, "seed": seed, "fold": fold, "fit": fit._asdict()}
        record |= {"problem": self.problem, "settings": self.settings[name]}
        with staged(self.folder / _FITS.replace("*", f"{joblib.hash(name)}-{seed}-{fold}")) as path:
            path.write_text(json.dumps(record))
        self.fits[name, seed, fold] = fit

"""Categories and dates as several features each."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

DAY = 86_400
PERIODS = (DAY, 7 * DAY, 31_556_952)  # a day, a week and a mean Gregorian year, in seconds


@dataclass
class OneHot:
    """A 0/1 feature for each category seen in training, and one for gaps if it had any."""

    codes: list[int]
    gaps: bool

    @classmethod
    def fit(cls, cells: np.ndarray) -> "OneHot":
        gap = np.isnan(cells)
        return cls(np.unique(cells[~gap]).astype(int).tolist(), bool(gap.any()))

    @property
    def width(self) -> int:
        return len(self.codes) + self.gaps

    def transform(self, cells: np.ndarray) -> csr_array:
        keys = np.array([*self.codes, np.nan])  # NaN sorts last
        columns = np.searchsorted(keys, cells)
        known = (keys[columns] == cells) | (np.isnan(cells) & self.gaps)
        starts = np.concatenate([[0], known.cumsum()])
        ones = np.ones(starts[-1], np.float32)
        return csr_array((ones, columns[known], starts), shape=(len(cells), self.width))


@dataclass
class Cycles:
    """The sine and cosine of the time of day, week and year, where they varied in training."""

    periods: list[int]

    @classmethod
    def fit(cls, cells: np.ndarray) -> "Cycles":
        seconds = cells[~np.isnan(cells)].astype(np.float64)
        return cls([period for period in PERIODS if len(np.unique(seconds % period)) > 1])

    @property
    def width(self) -> int:
        return 2 * len(self.periods)

    def transform(self, cells: np.ndarray) -> np.ndarray:
        angles = 2 * np.pi * (cells[:, None] / np.array(self.periods, np.float64) % 1)
        return np.nan_to_num(np.hstack([np.sin(angles), np.cos(angles)])).astype(np.float32)

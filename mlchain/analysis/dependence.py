"""Whether labels go together, and whether they still do once the features are known."""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import orth

from mlchain.errors import InputError

MAX_LABELS = 64
_DIRECTIONS = 8
_FLIPS = 199


class Correlations(NamedTuple):
    """`values [L, L]`, and the pairs that are `significant [L, L]` among all those tested."""

    values: np.ndarray
    significant: np.ndarray


class Dependence(NamedTuple):
    """Correlations of the labels, of their residuals, and how much the latter change with x."""

    marginal: Correlations
    conditional: Correlations
    varying: Correlations

    @property
    def marginally_dependent(self) -> np.ndarray:
        return self.marginal.significant

    @property
    def conditionally_dependent(self) -> np.ndarray:
        return self.conditional.significant | self.varying.significant


def label_dependence(y: Any, expected: Any, x: Any, seed: int = 0) -> Dependence:
    """Marginal and conditional dependence of each pair of labels or real targets.

    `y [N, L]` may hold NaN. `expected [N, L]` is E[y | x] from a model that did not see these rows,
    and `x [N, D]` holds numbers, dense or sparse. Labels that are independent given x have
    residuals whose product is 0 on average at every x. That average can also be 0 overall because
    its sign changes with x, so `varying` is the standard deviation of its linear fit on the main
    directions of x. Whatever `expected` misses of the features counts as conditional dependence.

    The chance of any false pair is about 5% for each of the two kinds, by random sign flips.

    >>> x, first = np.hsplit(np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (50, 1)), 2)
    >>> found = label_dependence(np.hstack([first, first ^ x]), np.full((200, 2), 0.5), x)
    >>> bool(found.marginally_dependent[0, 1]), bool(found.conditionally_dependent[0, 1])
    (False, True)
    """
    y, expected = np.asarray(y, float), np.asarray(expected, float)
    x = x if hasattr(x, "tocsr") else np.asarray(x, float)
    if y.ndim != 2 or expected.shape != y.shape or x.ndim != 2 or x.shape[0] != len(y):
        raise InputError(
            "`y` and `expected` must be [rows, labels] and `x` [rows, features], not "
            f"{list(y.shape)}, {list(expected.shape)} and {list(x.shape)}."
        )
    if not len(y) or not 2 <= y.shape[1] <= MAX_LABELS:
        raise InputError(f"Give some rows of 2 to {MAX_LABELS} labels, not shape {list(y.shape)}.")
    random = np.random.default_rng(seed)
    signs = random.choice(np.array([-1, 1], np.float32), (_FLIPS, len(y)))
    constant = np.full((len(y), 1), len(y) ** -0.5)
    labels, residuals = _standardised(y), _standardised(y - expected)
    _, marginal = _fit_products(labels, constant, signs, 0.05)
    _, conditional = _fit_products(residuals, constant, signs, 0.025)
    return Dependence(
        Correlations(_correlations(labels), marginal),
        Correlations(_correlations(residuals), conditional),
        _fit_products(residuals, _directions(x, random), signs, 0.025),
    )


def _standardised(values: np.ndarray) -> np.ndarray:
    """Mean 0 and deviation 1, with NaN for a gap and for a constant column."""
    columns = np.ma.masked_invalid(values)
    deviation = np.ma.masked_less(columns.std(0), 1e-9 * abs(columns).max(0))
    return ((columns - columns.mean(0)) / deviation).filled(np.nan)


def _correlations(standardised: np.ndarray) -> np.ndarray:
    seen, values = np.isfinite(standardised).astype(float), np.nan_to_num(standardised)
    squares = (values**2).T @ seen
    with np.errstate(invalid="ignore"):
        return values.T @ values / np.sqrt(squares * squares.T)


def _directions(x: Any, random: np.random.Generator) -> np.ndarray:
    """Orthonormal, centred columns that roughly span the leading principal components."""
    scores = x @ random.normal(size=(x.shape[1], _DIRECTIONS))
    scores = x @ (x.T @ (scores - scores.mean(0)))
    if not np.isfinite(scores).all():
        raise InputError("`x` must be finite. Fill its gaps first.")
    scores = scores - scores[:1]  # exactly 0 for constant features
    return orth(scores - scores.mean(0), rcond=1e-6)


def _fit_products(
    standardised: np.ndarray, basis: np.ndarray, signs: np.ndarray, level: float
) -> Correlations:
    """The root mean square of each pair's product, as fitted on an orthonormal `basis [N, K]`."""
    rows, count = standardised.shape
    first, second = np.triu_indices(count, 1)
    values = np.nan_to_num(standardised).astype(np.float32)
    products = values[:, first] * values[:, second]
    if basis.shape[1] and np.ptp(basis, axis=0).any():
        products -= products.mean(0)
    signs = np.vstack([np.ones_like(signs[:1]), signs])
    # What each row explains of itself is noise.
    explained = np.tile(-(basis**2).sum(1) @ products**2, (len(signs), 1))
    for column in basis.T.astype(np.float32):
        explained += ((signs * column) @ products) ** 2
    chance = np.quantile(explained[1:].max(1), 1 - level, method="higher")
    squares = np.zeros((count, count))
    squares[first, second] = squares[second, first] = explained[0].clip(0)
    return Correlations(np.sqrt(squares / rows), squares > max(chance, 0) * 1.001 + 1e-6)

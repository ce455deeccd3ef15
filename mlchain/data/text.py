"""Free text as TF-IDF features, in any language."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import chain, pairwise, repeat

import numpy as np
from scipy.sparse import csr_array, hstack

MAX_TERMS = 100_000  # of each kind, for one column
GRAM_SIZES = (2, 3, 4)
HAN = "\u3400-\u9fff"  # each of these characters is a word


@dataclass
class TfIdf:
    """Words and word pairs, then character n-grams within words, each part of unit length.

    A term weighs (1 + log count) * (1 + log((1 + rows) / (1 + rows with the term))).
    `words` and `grams` map each term to its number of training rows.
    """

    words: dict[str, int]
    grams: dict[str, int]
    rows: int

    @classmethod
    def fit(cls, cells: np.ndarray, max_terms: int | None = None, max_share: float = 1) -> "TfIdf":
        """If there are over `max_terms` terms, those in over `max_share` of the rows go first."""
        words: Counter[str] = Counter()
        grams: Counter[str] = Counter()
        spell = cache(_grams)
        for tokens in map(_tokenize, cells):
            words.update(set(_with_pairs(tokens)))
            grams.update(set(chain.from_iterable(map(spell, tokens))))
        rows = len(cells)
        whole = cls(_commonest(words, rows), _commonest(grams, rows), rows)
        if max_terms is None or whole.width <= max_terms:
            return whole
        common_words, common_grams = (
            [(term, count) for term, count in terms.items() if count <= max_share * rows]
            for terms in (whole.words, whole.grams)
        )
        kept = dict(common_words[: max(max_terms // 4, max_terms - len(common_grams))])
        return cls(kept, dict(common_grams[: max_terms - len(kept)]), rows)

    @property
    def width(self) -> int:
        return len(self.words) + len(self.grams)

    def transform(self, cells: np.ndarray) -> csr_array:
        documents = list(map(_tokenize, cells))
        tokens = _positions(set(chain.from_iterable(documents)))
        words, grams = self._columns
        word_counts = _count(list(map(_with_pairs, documents)), words)
        # Each distinct word is cut into n-grams once.
        gram_counts = _count(documents, tokens) @ _count(list(map(_grams, tokens)), grams)
        parts = map(_weigh, (word_counts, gram_counts), self._rarity)
        return hstack(list(parts), format="csr")

    @cached_property
    def _columns(self) -> list[dict[str, int]]:
        return [_positions(self.words), _positions(self.grams)]

    @cached_property
    def _rarity(self) -> list[np.ndarray]:
        counts = (np.array([terms[t] for t in sorted(terms)]) for terms in (self.words, self.grams))
        return [(1 + np.log((1 + self.rows) / (1 + n))).astype(np.float32) for n in counts]


@cache
def _token_pattern() -> re.Pattern[str]:
    # \w leaves out combining marks, which would cut up Hindi, Tamil or Thai words.
    characters = map(chr, range(0x10000))
    marks = "".join(c for c in characters if unicodedata.category(c).startswith("M"))
    return re.compile(rf"(?:[^\W{HAN}]+|[{marks}]+)+|\S")


def _tokenize(text: str) -> list[str]:
    return _token_pattern().findall(unicodedata.normalize("NFKC", text).casefold())


def _with_pairs(tokens: list[str]) -> list[str]:
    return tokens + list(map(" ".join, pairwise(tokens)))


def _grams(token: str) -> list[str]:
    padded = f" {token} "
    return [padded[i : i + size] for size in GRAM_SIZES for i in range(len(padded) - size + 1)]


def _commonest(counts: Counter[str], rows: int) -> dict[str, int]:
    least = 2 if rows >= 100 else 1
    terms = sorted(term for term, count in counts.items() if count >= least)
    terms.sort(key=counts.__getitem__, reverse=True)
    return {term: counts[term] for term in terms[:MAX_TERMS]}


def _positions(terms: Iterable[str]) -> dict[str, int]:
    return {term: position for position, term in enumerate(sorted(terms))}


def _count(documents: list[list[str]], columns: dict[str, int]) -> csr_array:
    found = np.fromiter(map(columns.get, chain.from_iterable(documents), repeat(-1)), np.int32)
    rows = np.repeat(np.arange(len(documents), dtype=np.int32), list(map(len, documents)))
    known = found >= 0
    entries = (np.ones(known.sum(), np.float32), (rows[known], found[known]))
    return csr_array(entries, shape=(len(documents), len(columns)))


def _weigh(counts: csr_array, rarity: np.ndarray) -> csr_array:
    counts.sort_indices()
    counts.data = (1 + np.log(counts.data)) * rarity[counts.indices]
    lengths = np.sqrt(counts.power(2).sum(axis=1))
    counts.data /= np.repeat(lengths, np.diff(counts.indptr))
    return counts

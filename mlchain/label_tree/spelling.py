"""Names that are one slip of typing apart, found in time linear in their number."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

_WORD = re.compile(r"[^\W\d_]+")
_SPACING = re.compile(r"(?<!\d)[\s_-]+|[\s_-]+(?!\d)")  # between two digits it means something


def near_misses(typed: Iterable[str], known: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Pairs that differ in case or spacing, or by a letter lost, added, changed or moved.

    Numbers and very short words tell names apart on purpose, so they must agree.

    >>> list(near_misses(["Sea Bird", "kiten", "cat_1"], ["seabird", "kitten", "cat_2"]))
    [('Sea Bird', 'seabird'), ('kiten', 'kitten')]
    """
    index: dict[str, list[str]] = {}
    for name in typed:
        for form in _forms(name):
            index.setdefault(form, []).append(name)
    for name in known if index else ():
        alike = {other for form in _forms(name) for other in index.get(form, ())}
        yield from ((other, name) for other in sorted(alike))


def _forms(name: str) -> set[str]:
    """`name`, and what is left of it without one letter. Near misses have a form in common."""
    name = unicodedata.normalize("NFKC", name).casefold()
    forms = [name]
    for word in _WORD.finditer(name):
        start, end = word.span()
        if end - start > 3:
            forms += [name[:place] + name[place + 1 :] for place in range(start, end)]
        elif end - start == 3:  # too many such words are a letter apart, so only their order slips
            forms.append(name[:start] + "".join(sorted(word[0])) + name[end:])
    return {_SPACING.sub("", form) for form in forms}

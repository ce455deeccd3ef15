"""Whether a file writes 1.5 or 1,5."""

import pyarrow as pa

from mlchain.data.readers.cells import NUMBER, matches
from mlchain.data.readers.sources import Source, Typed


def find_decimal(source: Source, positions: list[int]) -> str | None:
    """The decimal mark of these columns, or None if no cell settles it."""
    if isinstance(source, Typed):
        return "."
    columns = [source.cells(position) for position in positions]
    columns = [cells for cells in columns if pa.types.is_large_string(cells.type)]
    for rows in (100, len(source.table)):  # the first rows nearly always tell
        votes, marks = {".": 0, ",": 0}, set()
        for cells in columns:
            distinct = cells[:rows].unique()
            fits = {mark: matches(distinct, pattern) for mark, pattern in NUMBER.items()}
            if 2 * (fits["."] | fits[","]).sum() < len(distinct):
                continue
            for mark, other in (".,", ",."):
                votes[mark] += int((fits[mark] & ~fits[other]).sum())
                if (fits[mark] & matches(distinct, f"[{mark}]")).any():
                    marks.add(mark)
        if any(votes.values()):
            return max(votes, key=votes.__getitem__)
    return source.usual_decimal if marks == {source.usual_decimal} else None

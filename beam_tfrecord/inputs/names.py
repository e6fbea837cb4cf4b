"""Column names: one for each column, and not too many."""

from collections.abc import Sequence

from beam_tfrecord import storage
from beam_tfrecord.errors import DataError, show

MOST_COLUMNS = 100_000
_SHOWN = 5


def check_width(columns: int, path: str) -> None:
    if columns > MOST_COLUMNS:
        raise DataError(
            f"{storage.display(path)}: {columns:,} columns are more than the limit of "
            f"{MOST_COLUMNS:,}",
            "store a long vector as one list column",
        )


def numbered(index: int) -> str:
    return f"column_{index + 1}"


def distinct(names: Sequence[str]) -> tuple[tuple[str, ...], list[str]]:
    """`names` with blank and repeated ones replaced, and a note if there were any."""
    taken = set(names)
    last_suffix: dict[str, int] = {}
    result, changes = [], []
    for index, name in enumerate(names):
        new = base = name or numbered(index)
        if not name or name in last_suffix:
            while new in taken:
                last_suffix[base] = last_suffix.get(base, 1) + 1
                new = f"{base}_{last_suffix[base]}"
            taken.add(new)
            old = f"another {show(name)}" if name else "one with no name"
            changes.append(f"{old} is {show(new)}")
        last_suffix.setdefault(name, 1)
        result.append(new)
    more = f", and {len(changes) - _SHOWN:,} more" if len(changes) > _SHOWN else ""
    notes = [f"columns renamed: {', '.join(changes[:_SHOWN])}{more}"] if changes else []
    return tuple(result), notes

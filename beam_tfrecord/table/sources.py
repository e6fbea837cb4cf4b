"""What a job reads of a table, and as what. It is all that this folder knows of features."""

import re
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple, Protocol

from beam_tfrecord.job.feature import Feature
from beam_tfrecord.job.model import Csv

WILDCARD = re.compile(r"[*?\[]")

# What a column is parsed as. "any" is inferred, and "number" inferred among numbers and times.
Parse = Literal["any", "number", "int64", "float", "bytes", "time", "epoch", "strptime"]


class Source(NamedTuple):
    """A column, or the elements that its cells are split into. Each source has one type.

    Attributes:
        depth: Of the column's own lists.
        brackets: Its cells are lists in brackets, of this shape.
        uses: All that it is parsed as.
        may_be_listed: Its cells decide whether they are lists in brackets.
    """

    column: str
    depth: int = 0
    untyped: bool = False
    separator: str | None = None
    brackets: tuple[int, ...] | None = None
    uses: tuple[Parse, ...] = ()
    may_be_listed: bool = False


class Sources(Protocol):
    """Each source by its key, and how values are spelled. A `Spec` is one."""

    @property
    def sources(self) -> Mapping[str, Source]: ...
    @property
    def csv(self) -> Csv: ...


def is_glob(entry: str) -> bool:
    return WILDCARD.search(entry) is not None


def with_parents(path: str) -> Iterator[str]:
    """`a`, `a.b` and `a.b.c`, for `a.b.c`."""
    return (path[:end] for end, mark in enumerate(f"{path}.") if mark == ".")


def packed_entries(feature: Feature) -> tuple[str, ...]:
    """The names and globs in `columns`."""
    return (feature.columns,) if isinstance(feature.columns, str) else feature.columns or ()

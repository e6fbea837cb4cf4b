"""Rows that could not be divided into cells, held as columns, since there can be millions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from beam_tfrecord.table.batch import UnparsedRow


@dataclass(frozen=True, eq=False)
class Unparsed(Sequence[UnparsedRow]):
    """In the order of their lines.

    Attributes:
        causes: Rows with the same number have the same reason.
        texts: As UTF-8.
        explain: Makes a row of its line, its cause and its text.
    """

    lines: npt.NDArray[np.int64]
    causes: npt.NDArray[np.int64]
    texts: pa.Array
    explain: Callable[[int, int, str], UnparsedRow]

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, slice):
            return Unparsed(self.lines[at], self.causes[at], self.texts[at], self.explain)
        line, cause = int(self.lines[at]), int(self.causes[at])
        return self.explain(line, cause, self.texts[at].as_py().decode())

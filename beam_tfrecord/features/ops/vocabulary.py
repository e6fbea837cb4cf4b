"""`vocabulary`: tokens to ids. 0 is padding, 1 is unknown, and tokens start at 2."""

import codecs
import collections
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from beam_tfrecord import storage
from beam_tfrecord.errors import JobError, show
from beam_tfrecord.features.fits.tokens import TokenCounts, Tokens, positions
from beam_tfrecord.features.ops.base import Applied, OpContext
from beam_tfrecord.features.ops.ids import CountingOp, TokenFit, on_distinct
from beam_tfrecord.features.spec import Resolved
from beam_tfrecord.job.feature import Vocabulary

_FIRST_ID = 2  # A token that is not there has the position -1, and so gets the id 1.


class VocabularyOp(CountingOp[Vocabulary]):
    order = 50

    @property
    def is_fitted(self) -> bool:
        return self.setting.file is None

    @property
    def files(self) -> tuple[str, ...]:
        return (self.setting.file,) if self.setting.file else ()

    @property
    def fit_settings(self) -> dict[str, Any]:
        return {"from_file": True} if self.files else self.setting.model_dump(exclude_defaults=True)

    def apply(self, values: pa.Array, context: OpContext) -> Applied:
        known = context.fit.tokens
        return Applied(on_distinct(values, lambda texts: positions(known, texts) + _FIRST_ID))

    def size(self, fit: TokenFit | None) -> int | None:
        return fit.tokens.size + _FIRST_ID if fit else None

    def fit(self, tally: TokenCounts, resolved: Resolved) -> TokenFit:
        common, seen = tally.counted(self.setting.min_count, self.setting.top)
        order = pc.sort_indices(common, [("count", "descending"), ("token", "descending")])
        kept = common["token"].take(order[: self.setting.top])
        return TokenFit(Tokens.of(kept.to_pylist()), seen)

    def read_fit(self) -> TokenFit | None:
        return TokenFit(_read(self.setting.file)) if self.setting.file else None


def _read(path: str) -> Tokens:
    """A user's file with one token a line."""
    where = storage.display(path)
    try:
        data = storage.read_bytes(path)
    except OSError as error:
        raise JobError(f"cannot read the vocabulary {where}: {error.strerror or error}") from None
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise JobError(f"the vocabulary {where} is in UTF-16; save it as UTF-8")
    lines = data.removeprefix(codecs.BOM_UTF8).rstrip(b"\r\n").splitlines()
    if not lines:
        raise JobError(f"the vocabulary {where} is empty")
    if b"" in lines:
        raise JobError(f"{where}, line {lines.index(b'') + 1}: a vocabulary has no empty lines")
    if len(set(lines)) < len(lines):
        token = collections.Counter(lines).most_common(1)[0][0]
        line = lines.index(token, lines.index(token) + 1) + 1
        raise JobError(f"{where}, line {line}: the token {show(token)} is listed twice")
    return Tokens.of(lines)

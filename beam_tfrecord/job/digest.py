"""A name for a value that is the same in every process."""

import dataclasses
import hashlib
import json
from collections.abc import Mapping

import pydantic


def _plain(value: object) -> object:
    if isinstance(value, pydantic.BaseModel):
        return value.model_dump(mode="json", exclude_defaults=True)
    if dataclasses.is_dataclass(value):
        return [getattr(value, f.name) for f in dataclasses.fields(value) if f.compare]
    if isinstance(value, set | frozenset):
        return sorted(map(digest, value))
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, bytes):
        return hashlib.sha256(value).hexdigest()
    return repr(value)


def digest(*values: object) -> str:
    """32 hex digits that stand for `values`. Pickles would not do: they vary with sharing."""
    return hashlib.sha256(json.dumps(values, default=_plain).encode()).hexdigest()[:32]

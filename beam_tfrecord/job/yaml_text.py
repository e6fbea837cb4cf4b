"""Reads YAML without changing what was typed, and remembers the line of each key.

YAML would make `NO` false and `010` eight. Here a scalar stays text unless it is a number that
prints as typed, and the models decide what it means. Building from events also lets us refuse a
document that aliases blow up, before it does.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

from beam_tfrecord.errors import JobError, show

MOST_VALUES = 2_000_000
DEEPEST = 32

KeyPath = tuple[str | int, ...]

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_NULLS = ("", "~", "null")
_NUMBER = re.compile(r"-?[0-9]{1,30}(\.[0-9]+)?")


class Document(NamedTuple):
    value: Any
    lines: dict[KeyPath, int]


def _plain(text: str) -> str | int | float:
    if match := _NUMBER.fullmatch(text):
        number = float(text) if match[1] else int(text)
        if str(number) == text:
            return number
    return text


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


class _Builder:
    def __init__(self, events: Iterator[Any], source: str) -> None:
        self._events = events
        self._source = source
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._values = 0
        self.lines: dict[KeyPath, int] = {}

    def _error(self, event: Any, problem: str) -> JobError:
        return JobError(f"{self._source}, line {_line(event)}: {problem}")

    def document(self) -> Any:
        value = None
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                if value is not None:
                    raise self._error(event, "a second document starts here; a job is one")
                value = self._node(next(self._events), ())
        return value

    def _node(self, event: Any, path: KeyPath) -> Any:
        if len(path) > DEEPEST:
            raise self._error(event, f"nested more than {DEEPEST} deep")
        before = self._values
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(event, f"no anchor {show(event.anchor)}; quote a glob with *")
            value, size = self._anchors[event.anchor]
            self._values += size
        else:
            self._values += 1
            value = self._content(event, path)
            if event.anchor:
                self._anchors[event.anchor] = (value, self._values - before)
        if self._values > MOST_VALUES:
            raise self._error(event, f"more than {MOST_VALUES:,} values, with aliases expanded")
        return value

    def _content(self, event: Any, path: KeyPath) -> Any:
        if event.tag not in (None, "!", "tag:yaml.org,2002:str"):
            raise self._error(event, f"the tag {show(event.tag)} has no meaning in a job")
        if isinstance(event, yaml.MappingStartEvent):
            return self._mapping(path)
        if isinstance(event, yaml.SequenceStartEvent):
            items: list[Any] = []
            while not isinstance(item := next(self._events), yaml.SequenceEndEvent):
                items.append(self._node(item, (*path, len(items))))
            return items
        if event.style or event.tag:
            return event.value
        in_list = bool(path) and isinstance(path[-1], int)
        return None if event.value in _NULLS and not in_list else _plain(event.value)

    def _mapping(self, path: KeyPath) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise self._error(event, "a key must be plain text; quote a pattern with *")
            key = event.value
            if key in own:
                first = self.lines[(*path, key)]
                raise self._error(event, f"{show(key)} is given twice, first on line {first}")
            self.lines[(*path, key)] = _line(event)
            value = self._node(next(self._events), (*path, key))
            if key != "<<" or event.style:
                own[key] = value
                continue
            for part in value if isinstance(value, list) else [value]:
                if not isinstance(part, dict):
                    raise self._error(event, "<< takes a mapping, or a list of them")
                merged = part | merged
        return merged | own


def parse(text: str | bytes, source: str) -> Document:
    """The one document in `text`. `source` names it in errors."""
    try:
        builder = _Builder(yaml.parse(text, Loader=_Loader), source)
        return Document(builder.document(), builder.lines)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        line = f", line {mark.line + 1}" if mark else ""
        start = error.context_mark
        context = f" ({error.context}, from line {start.line + 1})" if start else ""
        hints = ['a pattern that starts with * needs quotes: "*_id"'] * ("alias" in context)
        raise JobError(f"{source}{line}: not YAML: {error.problem}{context}", *hints) from None
    except (yaml.YAMLError, UnicodeError):
        raise JobError(f"{source}: not YAML: it is not UTF-8 text") from None

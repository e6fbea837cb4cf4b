"""Puts what pydantic finds wrong with a job into the words of a job file."""

import contextlib
import re
from collections.abc import Callable, Iterator
from typing import Any

import pydantic

from beam_tfrecord.errors import JobError, Note, show, suggest
from beam_tfrecord.job.base import KeyProblem
from beam_tfrecord.job.yaml_text import KeyPath

_EXPECTED = {
    "bool": "true or false",
    "dict": "keys with values",
    "finite": "a finite number",
    "float": "a number",
    "int": "a whole number",
    "model": "keys with values",
    "string": "text",
    "tuple": "a list",
}
# The steps that pydantic adds to a location for each member of a union.
_MEMBER = re.compile(r"(function-\w+|tuple|dict|literal|json-or-python)\[.*|\[key\]|str|int")


def _path(problem: Any) -> KeyPath:
    path = tuple(step for step in problem["loc"] if not _MEMBER.fullmatch(str(step)))
    cause = problem.get("ctx", {}).get("error")
    return (*path, cause.key) if isinstance(cause, KeyProblem) else path


def _what(problem: Any) -> str:
    kind, value, context = problem["type"], problem["input"], problem.get("ctx", {})
    if "error" in context and kind == "value_error":
        said = context["error"].args[-1]
        return said if isinstance(said, Note) else str(context["error"])
    if kind == "missing":
        return "this is required"
    if kind == "literal_error":
        choices = re.findall(r"'([^']*)'", context["expected"])
        return f"{show(value)} is not one of {', '.join(choices)}{suggest(str(value), choices)}"
    if expected := _EXPECTED.get(kind.split("_")[0] if "too_" not in kind else ""):
        return f"expected {expected}, not {show(value)}"
    return f"{show(value)} " + re.sub(
        r"^(Input|Value|String|Tuple|Dictionary) ", "", problem["msg"]
    )


def _most_telling(problems: list[Any]) -> Any:
    """Of the first key that is wrong, the complaint of the union member that got furthest."""
    first = _path(problems[0])
    related = [problem for problem in problems if _path(problem)[: len(first)] == first]
    return max(related, key=lambda p: (len(_path(p)), p["type"] == "value_error"))


@contextlib.contextmanager
def explained(origin: Callable[[KeyPath], str | None] = lambda path: None) -> Iterator[None]:
    """Turns a failed validation into a `JobError`. `origin` tells where a key was given."""
    try:
        yield
    except pydantic.ValidationError as error:
        problem = _most_telling(error.errors(include_url=False))
        path = _path(problem)
        where = [origin(path), ".".join(map(str, path))]
        raise JobError(Note(*(f"{part}: " for part in where if part), _what(problem))) from None

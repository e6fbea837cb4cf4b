"""Chooses between the C kernel and its Python twins."""

import importlib
import os
from types import ModuleType
from typing import TypeVar, cast

from beam_tfrecord.errors import JobError, show

VARIABLE = "BEAM_TFRECORD_ENCODER"

Twin = TypeVar("Twin")


def _load() -> ModuleType | None:
    try:
        return importlib.import_module("beam_tfrecord.codec._kernel")
    except ImportError:
        return None


KERNEL = _load()


def is_native() -> bool:
    """Whether the C kernel is built and not turned off."""
    choice = os.environ.get(VARIABLE) or "native"
    if choice not in ("native", "python"):
        raise JobError(f"{VARIABLE} is {show(choice)}; it can be native or python")
    return choice == "native" and KERNEL is not None


def pick(twin: Twin) -> Twin:
    """The kernel if it is in use, else `twin`: a module with the same functions in Python."""
    return cast(Twin, KERNEL) if is_native() else twin


def warnings() -> list[str]:
    """What each run must say if it goes without the kernel."""
    if is_native():
        return []
    cause = f"{VARIABLE} asks for it" if KERNEL else "reinstall with a C compiler for the fast one"
    return [f"using the slow Python encoder: {cause}"]

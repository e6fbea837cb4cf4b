"""What fitting found, and how a dataset stores it."""

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from beam_tfrecord.errors import DataError, JobError, suggest
from beam_tfrecord.features.ops.base import Fit
from beam_tfrecord.features.spec import Resolved, Spec


@dataclass(frozen=True)
class Fitted:
    """The fits of a spec, each under the `fit_name` of the features that use it."""

    fits: dict[str, Fit] = field(default_factory=dict)

    @staticmethod
    def from_files(spec: Spec, stored: dict[str, Any], read: Callable[[str], bytes]) -> "Fitted":
        """What another dataset, or an earlier run, fitted for the features of `spec`."""
        fits = {name: _load(each, stored, read) for name, each in spec.fitted.items()}
        for _, each in spec.everything():
            is_stored = each.given_fit is not None and each.name in stored.get(each.section, {})
            if is_stored and _load(each, stored, read) != each.given_fit:
                raise JobError(
                    f"the {each.fitted_op.key} file of {each.title} differs "
                    "from the one in the other dataset"
                )
        return Fitted(fits)


def fit_of(resolved: Resolved, fitted: Fitted | None) -> Fit:
    """None if the feature has no fit, or none yet."""
    own = fitted.fits.get(resolved.fit_name) if fitted else None
    return resolved.given_fit if own is None else own


def _heading(resolved: Resolved) -> dict[str, Any]:
    """The method of a feature's fit, and the keys of the job that the fit depends on."""
    op, keys, time = resolved.fitted_op, resolved.feature.to_dict(), resolved.feature.time
    settings = {earlier.key: keys[earlier.key] for earlier in resolved.ops_before(op)}
    if time and time.unit != "us":
        settings["unit"] = time.unit
    return {"method": op.method, "settings": settings | op.fit_settings}


def _in_words(method: str, settings: dict[str, Any]) -> str:
    listed = ", ".join(f"{key}: {value}" for key, value in settings.items())
    return f"{method} ({listed})" if listed else method


def _load(resolved: Resolved, stored: dict[str, Any], read: Callable[[str], bytes]) -> Fit:
    title, name = resolved.title, resolved.name
    entries, wanted = stored.get(resolved.section, {}), _heading(resolved)
    if name not in entries:
        raise JobError(
            f"{title} is not among those that the other dataset fitted{suggest(name, entries)}"
        )

    def read_own(path: str) -> bytes:
        if not re.fullmatch(r"vocabularies/[A-Za-z0-9_-]+\.txt", path):
            raise ValueError("its file lies outside the vocabularies")
        return read(path)

    try:
        found = {key: entries[name][key] for key in wanted}
        if found == wanted:
            return resolved.fitted_op.load(entries[name], read_own)
    except (KeyError, TypeError, ValueError, IndexError) as error:
        raise DataError(f"what the other dataset fitted for {title} is damaged: {error}") from None
    raise JobError(
        f"{title} asks for {_in_words(**wanted)}, but the other dataset fitted {_in_words(**found)}"
    )


def stored_files(spec: Spec, fitted: Fitted) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The manifest's `fitted`, and files by their name in the dataset's folder."""
    stored: dict[str, Any] = {}
    files: dict[str, bytes] = {}
    taken: set[str] = set()

    def write(name: str, content: bytes) -> str:
        """Under a name that is safe, and distinct also where the file system ignores case."""
        stem = candidate = re.sub(r"[^A-Za-z0-9_-]", "_", name)[:100]
        number = 1
        while candidate.lower() in taken:
            number = max(number + 1, len(taken))
            candidate = f"{stem}-{number}"
        taken.add(candidate.lower())
        files[path := f"vocabularies/{candidate}.txt"] = content
        return path

    for section in ("features", "feature_lists"):
        for name, each in sorted(spec.section(section).items()):
            if (fit := fit_of(each, fitted)) is not None:
                entry = each.fitted_op.store(fit, functools.partial(write, name))
                stored.setdefault(section, {})[name] = _heading(each) | entry
    return stored, files

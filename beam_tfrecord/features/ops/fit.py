"""What fitting found, and how a dataset stores it."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from beam_tfrecord.errors import DataError, JobError, suggest
from beam_tfrecord.features.ops import tokens
from beam_tfrecord.features.ops.tokens import Tokens
from beam_tfrecord.features.spec import Resolved, Spec
from beam_tfrecord.job.feature import Feature

Files = tuple[dict[str, Any], dict[str, bytes]]

_SECTIONS = ("features", "feature_lists")
_MOST_CLASSES_SHOWN = 100


class Fit(NamedTuple):
    """One feature. `settings` has the keys of the job that the result depends on."""

    method: str
    settings: dict[str, Any]
    tokens: Tokens = Tokens()
    values: int = 0
    mean: float = 0.0
    variance: float = 0.0
    least: float = 0.0
    most: float = 0.0


def method_of(feature: Feature) -> str:
    return feature.scale or ("classes" if feature.classes else "vocabulary")


def settings_of(feature: Feature) -> dict[str, Any]:
    keys = feature.to_dict()
    settings: dict[str, Any] = {key: keys[key] for key in ("clip", "log1p") if key in keys}
    if feature.time and feature.time.unit != "us":
        settings["unit"] = feature.time.unit
    vocabulary = keys.get("vocabulary", {})
    return settings | ({"from_file": True} if "file" in vocabulary else vocabulary)


def _file_name(name: str, taken: set[str]) -> str:
    """A name that is safe, and distinct also where the file system ignores case."""
    stem = candidate = re.sub(r"[^A-Za-z0-9_-]", "_", name)[:100]
    number = 1
    while candidate.lower() in taken:
        number = max(number + 1, len(taken))
        candidate = f"{stem}-{number}"
    taken.add(candidate.lower())
    return f"vocabularies/{candidate}.txt"


def _to_json(fit: Fit, file: Callable[[bytes], str]) -> dict[str, Any]:
    entry: dict[str, Any] = {"method": fit.method, "settings": fit.settings}
    if fit.method == "zscore":
        return entry | {"count": fit.values, "mean": fit.mean, "variance": fit.variance}
    if fit.method == "minmax":
        return entry | {"count": fit.values, "min": fit.least, "max": fit.most}
    content, in_hex = tokens.to_file(fit.tokens)
    entry |= {"count": fit.values, "tokens": fit.tokens.size, "file": file(content)}
    if fit.method == "classes" and fit.tokens.size <= _MOST_CLASSES_SHOWN:
        entry["classes"] = [each.decode(errors="replace") for each in fit.tokens.to_list()]
    return entry | ({"in_hex": in_hex} if in_hex else {})


def _from_json(entry: dict[str, Any], read: Callable[[str], bytes]) -> Fit:
    fit = Fit(entry["method"], entry["settings"], values=int(entry["count"]))
    if fit.method == "zscore":
        return fit._replace(mean=float(entry["mean"]), variance=float(entry["variance"]))
    if fit.method == "minmax":
        return fit._replace(least=float(entry["min"]), most=float(entry["max"]))
    if not re.fullmatch(r"vocabularies/[A-Za-z0-9_-]+\.txt", entry["file"]):
        raise ValueError("its file lies outside the vocabularies")
    found = tokens.from_file(read(entry["file"]), entry.get("in_hex", ()))
    if found.size != entry["tokens"]:
        raise ValueError(f"{entry['file']} has {found.size:,} tokens, not {entry['tokens']:,}")
    return fit._replace(tokens=found)


def _describe(method: str, settings: dict[str, Any]) -> str:
    listed = ", ".join(f"{key}: {value}" for key, value in settings.items())
    return f"{method} ({listed})" if listed else method


def _stored_fit(name: str, resolved: Resolved, stored: Any, read: Callable[[str], bytes]) -> Fit:
    title = resolved.title
    entries = stored.get(resolved.section, {})
    if name not in entries:
        raise JobError(
            f"{title} is not among those that the other dataset fitted{suggest(name, entries)}"
        )
    try:
        fit = _from_json(entries[name], read)
    except (KeyError, TypeError, ValueError, IndexError) as error:
        raise DataError(f"what the other dataset fitted for {title} is damaged: {error}") from None
    wanted = (method_of(resolved.feature), settings_of(resolved.feature))
    if fit[:2] != wanted:
        raise JobError(
            f"{title} asks for {_describe(*wanted)}, "
            f"but the other dataset fitted {_describe(*fit[:2])}"
        )
    return fit


@dataclass(frozen=True)
class Fitted:
    """The fit of each feature and feature list that has one."""

    features: dict[str, Fit] = field(default_factory=dict)
    feature_lists: dict[str, Fit] = field(default_factory=dict)

    def section(self, name: str) -> dict[str, Fit]:
        return self.features if name == "features" else self.feature_lists

    def of(self, section: str, name: str) -> Fit:
        return self.section(section)[name]

    def to_files(self) -> Files:
        """The manifest's `fitted`, and files by their name in the dataset's folder."""
        stored: dict[str, Any] = {}
        files: dict[str, bytes] = {}
        taken: set[str] = set()
        for section in _SECTIONS:
            for name, fit in sorted(self.section(section).items()):

                def file(content: bytes, name: str = name) -> str:
                    files[path := _file_name(name, taken)] = content
                    return path

                stored.setdefault(section, {})[name] = _to_json(fit, file)
        return stored, files

    @staticmethod
    def from_files(spec: Spec, stored: dict[str, Any], read: Callable[[str], bytes]) -> "Fitted":
        """What another dataset, or an earlier run, fitted for the features of `spec`."""
        fitted = Fitted()
        for section, name in spec.fitted:
            fitted.section(section)[name] = _stored_fit(
                name, spec.section(section)[name], stored, read
            )
        for name, each in spec.everything():
            is_stored = each.tokens and each.has_values and name in stored.get(each.section, {})
            if is_stored and _stored_fit(name, each, stored, read).tokens != each.tokens:
                raise JobError(
                    f"the vocabulary file of {each.title} differs from the one in the other dataset"
                )
        return fitted


def stored_files(spec: Spec, fitted: Fitted) -> Files:
    """As `Fitted.to_files`, with the vocabularies that the job took from files."""
    whole = Fitted(dict(fitted.features), dict(fitted.feature_lists))
    for name, each in spec.everything():
        if each.tokens and each.has_values:
            whole.section(each.section)[name] = Fit(
                "vocabulary", settings_of(each.feature), each.tokens
            )
    return whole.to_files()

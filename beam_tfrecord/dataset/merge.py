"""The manifest of an append, on top of the dataset's."""

from typing import Any

from beam_tfrecord.dataset.manifest import Manifest, Rows
from beam_tfrecord.errors import DataError, show
from beam_tfrecord.features.description import FeatureInfo
from beam_tfrecord.run.model import Addition

_SECTIONS = ("features", "feature_lists")


def _described(
    old: Manifest, part: Manifest, addition: Addition
) -> dict[str, dict[str, FeatureInfo]]:
    """A feature keeps its description once it has had a value. Ready records may bring others."""
    sections = {
        s: (getattr(old, s) if old.ready_records else {}) | getattr(part, s) for s in _SECTIONS
    }
    for section, name in sorted(old.written_features()):
        info, hints = getattr(old, section)[name], addition.only_empty.get((section, name))
        kind = sections[section][name].type
        if kind != info.type and hints:
            raise DataError(
                f"cannot append: {show(name)} now has {kind} values. It had none before, and was "
                "written as empty lists of bytes; TensorFlow cannot parse the two together",
                *hints,
            )
        if kind != info.type:
            raise DataError(f"the feature {show(name)} is {info.type} in the dataset to append to")
        if not hints:
            sections[section][name] = info
    return sections


def _columns(part: Manifest, addition: Addition) -> dict[str, Any]:
    """Without the decimal mark and the date order that were given for this run alone."""
    columns = {}
    for key, entry in part.columns.items():
        lasting = entry | {way: stored.get(key) for way, stored in addition.spellings.items()}
        columns[key] = {name: value for name, value in lasting.items() if value}
    return columns


def appended(old: Manifest, part: Manifest, addition: Addition) -> Manifest:
    """`part` after `old`, with no splits or files yet."""
    if old.record_type != part.record_type and part.rows.written:
        raise DataError(f"cannot append records of type {part.record_type} to {old.record_type}")
    rows = {key: getattr(old.rows, key) + getattr(part.rows, key) for key in Rows.model_fields}
    inputs = (
        one.model_copy(update={"path": addition.moved[one.path]})
        if one.path in addition.moved
        else one
        for one in old.inputs
    )
    return part.model_copy(
        update={
            **_described(old, part, addition),
            "record_type": old.record_type,
            "rows": Rows(**rows),
            "inputs": (*inputs, *part.inputs),
            "job": old.job | {key: part.job[key] for key in _SECTIONS if key in part.job},
            "columns": _columns(part, addition),
            "runs": old.runs + part.runs,
        }
    )

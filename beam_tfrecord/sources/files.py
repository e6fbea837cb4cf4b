"""Finds a job's input files, and what their names and folders say."""

import os
import re
import urllib.parse

from beam_tfrecord import storage
from beam_tfrecord.errors import JobError, show, show_some, suggest
from beam_tfrecord.job.model import Input
from beam_tfrecord.sources.model import Found
from beam_tfrecord.storage import patterns

_COMPRESSED = r"(\.(gz|gzip|bz2|zst|zstd|xz))?"
_TABLE = re.compile(rf".*\.(csv|tsv|psv|tab|parquet|parq|pq){_COMPRESSED}", re.I | re.S)
_PARQUET = re.compile(r".*\.(parquet|parq|pq)", re.I | re.S)
_NOT_A_TABLE = re.compile(
    r"(readme|licen[cs]e|notice|changelog|copying|citation|authors|(md5|sha\d+)sums)([-_.].*)?"
    r"|makefile|dockerfile|thumbs\.db|.*~|.*\.("
    r"md|rst|pdf|docx?|pptx?|rtf|html?|xml|jsonl?|ya?ml|toml|ini|cfg|names|py|ipynb|r|sh|sql"
    r"|xlsx?|ods|zip|tar|tgz|7z|bak|tmp|part|crdownload|md5|sha\d+|npy|npz|pkl|pt|h5"
    r"|png|jpe?g|gif|bmp|tiff?|webp|svg|wav|mp3|flac|ogg|mp4|tfrecords?|tfrecord\.zz|tfindex"
    rf"){_COMPRESSED}",
    re.I | re.S,
)
_HIVE_FOLDER = re.compile(r"([^=]+)=(.*)", re.S)
_HIVE_MISSING = "__HIVE_DEFAULT_PARTITION__"


def is_named_as_table(path: str) -> bool:
    return _TABLE.fullmatch(storage.name(path)) is not None


def is_named_as_parquet(path: str) -> bool:
    return _PARQUET.fullmatch(storage.name(path)) is not None


class Paths:
    """A job's input paths, to look files up in."""

    def __init__(self, input: Input) -> None:
        self._given = {path for paths in input.paths_by_split().values() for path in paths}
        self._roots = {patterns.fixed_part(path) for path in self._given}
        self._suffixes = {os.path.splitext(path)[1] for path in self._given - self._roots} - {""}

    def is_asked_for(self, path: str) -> bool:
        """Whether the job names the file, or its suffix in a glob."""
        return path in self._given or os.path.splitext(path)[1] in self._suffixes

    def is_bystander(self, path: str) -> bool:
        """Whether a file merely lies among the tables: a README, a script, an image."""
        if storage.name(path).startswith("_"):  # As Spark and Hive do.
            return not any(storage.name(given).startswith("_") for given in self._given)
        if is_named_as_table(path) or self.is_asked_for(path):
            return False
        return _NOT_A_TABLE.fullmatch(storage.name(path)) is not None

    def folder_values(self, path: str) -> dict[str, str | None]:
        """What Hive folders say: those below an input path, and those that it ends in."""
        folders = [path]
        while (above := storage.parent(folders[-1])) != folders[-1] and above:
            folders.append(above)
        root = max((i for i, folder in enumerate(folders) if folder in self._roots), default=0)
        pairs = []
        for index, folder in enumerate(folders[1:], 1):
            if match := _HIVE_FOLDER.fullmatch(storage.name(folder)):
                value = None if match[2] in ("", _HIVE_MISSING) else _unquote(match[2])
                pairs.append((_unquote(match[1]), value))
            elif index >= root:
                break
        return dict(reversed(pairs))


def _unquote(text: str) -> str:
    """Percent-decoded, unless that gives no text, as with `100%ab`."""
    try:
        return urllib.parse.unquote_to_bytes(os.fsencode(text)).decode()
    except UnicodeError:
        return os.fsencode(text).decode("utf-8", "backslashreplace")


def _nothing_at(path: str, others: list[str]) -> JobError:
    shown = storage.display(path)
    if others:
        return JobError(
            f"{shown} has no CSV or Parquet files, only {show_some(map(storage.name, others))}"
        )
    if os.path.isdir(path):
        return JobError(f"{shown} has no files to read; hidden files and the output do not count")
    if os.path.exists(path):
        return JobError(f"{shown} is not a regular file; save the data to one first")
    if patterns.fixed_part(path) != path:
        return JobError(f"no file matches {show(shown)}")
    missing = path
    if storage.is_remote(path):
        nearby = [storage.name(e.path) for e in storage.list_files(storage.parent(path), False)]
    else:
        while not os.path.exists(storage.parent(missing)):
            missing = storage.parent(missing)
        folder = storage.parent(missing)
        nearby = os.listdir(folder) if os.path.isdir(folder) else []
    return JobError(f"{shown}: no such file or folder{suggest(storage.name(missing), nearby)}")


def find_files(input: Input, skip: str | None, missing_ok: bool = False) -> list[Found]:
    """The files that `input` names, sorted by path, but for those under the folder `skip`."""
    paths = Paths(input)
    skipped = storage.join(skip, "") if skip else None
    found: dict[str, Found] = {}
    for split, given in input.paths_by_split().items():
        for path in given:
            entries = [
                e for e in patterns.expand(path) if not (skipped and e.path.startswith(skipped))
            ]
            if not missing_ok and all(paths.is_bystander(entry.path) for entry in entries):
                raise _nothing_at(path, [entry.path for entry in entries])
            for entry in entries:
                first = found.setdefault(entry.path, Found(entry, split))
                if first.split != split and not paths.is_bystander(entry.path):
                    raise JobError(
                        f"{storage.display(entry.path)} is in two splits, {first.split} and {split}"
                    )
    return [found[path] for path in sorted(found)]

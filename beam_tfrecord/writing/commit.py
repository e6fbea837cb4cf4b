"""Publishes staged files as the dataset. The same steps serve create, overwrite and append.

Once the journal is written the commit has happened: whoever finds it rolls it forward. Each step
of that can be repeated, and the folder has no manifest from the first change to the last.
"""

import contextlib
import os
from collections.abc import Mapping, Sequence

import pydantic

from beam_tfrecord import storage
from beam_tfrecord.dataset import manifest
from beam_tfrecord.dataset.manifest import JOURNAL, MANIFEST, STAGING, File, Manifest
from beam_tfrecord.errors import DataError, Error, JobError, show_some
from beam_tfrecord.writing import staging
from beam_tfrecord.writing.digest import digest
from beam_tfrecord.writing.staging import Staged


class _Move(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(defer_build=True)

    source: File  # Below the output folder, like the destination, so the folder can be moved.
    destination: File


class _Journal(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(defer_build=True)

    fingerprint: str
    moves: list[_Move]
    stale: list[File]
    manifest: str


def _journal_path(output: str) -> str:
    return storage.join(output, STAGING, JOURNAL)


def _read_if_there(path: str) -> bytes | None:
    try:
        return storage.read_bytes(path)
    except (FileNotFoundError, NotADirectoryError):
        return None


def _read_journal(output: str) -> _Journal | None:
    path = _journal_path(output)
    data = _read_if_there(path)
    try:
        return None if data is None else _Journal.model_validate_json(data)
    except ValueError:
        raise DataError(f"{path} is damaged, so an unfinished commit cannot be finished") from None


def current(output: str) -> tuple[Manifest | None, str | None]:
    """The folder's manifest and its digest."""
    path = storage.join(output, MANIFEST)
    data = _read_if_there(path)
    return (None, None) if data is None else (manifest.parse(data, path), digest(data))


def _publish(output: str, moves: Sequence[_Move]) -> None:
    waiting = {entry.path for entry in storage.list_files(storage.join(output, STAGING))}
    pending = []
    for move in moves:
        source, destination = (
            storage.join(output, *file.file.split("/")) for file in (move.source, move.destination)
        )
        if source in waiting:
            pending.append((source, destination))
        elif not staging.is_intact(Staged(destination, move.source.bytes, move.source.crc32c)):
            raise DataError(
                f"cannot finish the commit in {output}: the staged file for {destination} is gone",
                "delete the folder and convert again",
            )
    storage.rename(pending)
    for folder in {storage.parent(destination) for _, destination in pending} | {output}:
        storage.sync(folder)


def _remove_stale(output: str, files: Sequence[File]) -> None:
    paths = [storage.join(output, file.file) for file in files]
    storage.delete(paths)
    if not storage.is_remote(output):
        for folder in {storage.parent(path) for path in paths} - {output}:
            with contextlib.suppress(OSError):  # It stays if anything is left in it.
                os.rmdir(folder)


def _roll_forward(output: str, journal: _Journal) -> None:
    path = storage.join(output, MANIFEST)
    storage.delete([path])
    storage.sync(output)
    _publish(output, journal.moves)
    _remove_stale(output, journal.stale)
    draft = staging.write(
        storage.join(output, STAGING), "manifest", journal.manifest.encode(), True
    )
    storage.rename([(draft.path, path)])
    storage.sync(output)
    storage.delete([_journal_path(output)])
    storage.sync(storage.join(output, STAGING))
    clear_staging(output)


def clear_staging(output: str, keep: str | None = None) -> None:
    """Deletes the work of all runs; in a local folder, that of one run can be kept."""
    folder = storage.join(output, STAGING)
    if keep is None or not os.path.isdir(keep):
        storage.delete_tree(folder)
        return
    for child in os.scandir(folder):
        if child.is_dir() and child.path != keep:
            storage.delete_tree(child.path)


def recover(output: str) -> bool:
    """Finishes a commit that was cut short, and says whether there was one."""
    journal = _read_journal(output)
    if journal:
        _roll_forward(output, journal)
    return journal is not None


def tidy(output: str) -> None:
    """Ends a commit that is being tried a second time."""
    if not recover(output):
        clear_staging(output)


def is_pending(output: str) -> bool:
    return storage.stat(_journal_path(output)) is not None


def has_happened(output: str, fingerprint: str) -> bool:
    """Whether the run with this fingerprint is committed, or at least in the journal."""
    if journal := _read_journal(output):
        return journal.fingerprint == fingerprint
    stored = manifest.load(output)
    return bool(stored and stored.runs and stored.runs[-1].fingerprint == fingerprint)


def refuse_foreign(output: str, names: Sequence[str]) -> None:
    if names:
        raise JobError(
            f"{storage.display(output)} holds files that beam-tfrecord did not write: "
            + show_some(names),
            "move them away, or give another output folder",
        )


def may_be_in_already(output: str) -> Error:
    """For rows that have no file by which to tell that a recovered append held them."""
    return Error(
        f"finished the commit of an earlier run into {storage.display(output)}, so its rows are in",
        "nothing else was written; call again only if these are other rows",
    )


def changed_meanwhile(output: str) -> Error:
    return Error(
        f"another run changed {storage.display(output)} while this one was at work",
        "nothing of this run was committed; run it again",
    )


def commit(output: str, new: Manifest, old: Manifest | None, sources: Mapping[str, Staged]) -> None:
    """Replaces `old` with `new`. `sources` has the staged file for each name to publish."""
    files = {file.file: file for file in new.all_files()}
    ours = {file.file: file for file in old.all_files()} if old else {}
    folders = {storage.parent(storage.join(output, name)) for name in sources}
    present = {entry.path for f in folders for entry in storage.list_files(f, recursive=False)}
    refuse_foreign(
        output, [n for n in sources if n not in ours and storage.join(output, n) in present]
    )
    moves = [
        _Move(
            source=File(
                file=source.path[len(output) + 1 :].replace(os.sep, "/"),
                bytes=source.size,
                crc32c=source.crc32c,
            ),
            destination=files[name],
        )
        for name, source in sources.items()
    ]
    journal = _Journal(
        fingerprint=new.runs[-1].fingerprint,
        moves=moves,
        stale=[file for name, file in ours.items() if name not in files],
        manifest=new.to_bytes().decode(),
    )
    for folder in {storage.parent(source.path) for source in sources.values()}:
        storage.sync(folder)
    storage.write_bytes(_journal_path(output), journal.model_dump_json().encode(), durable=True)
    _roll_forward(output, journal)

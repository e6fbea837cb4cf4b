"""A reader gives the rows of the dataset that it opened, or stops before any other."""

import json
import pickle
import shutil

import pyarrow as pa
import pytest

import beam_tfrecord as bt
from beam_tfrecord import storage
from beam_tfrecord.dataset import manifest
from beam_tfrecord.dataset.read import files, parts
from tests.dataset.folders import scalar, write_folder

REPLACED = "the dataset was replaced"
OLD, NEW = range(20_000, 20_120), range(30_000, 30_120)  # Records of one size.


def write(folder, ids, shards=3):
    return write_folder(folder, {"data": {"id": ids}}, {"id": scalar("int64")}, shards=shards)


def publish(source, folder):
    """As a commit does it: the manifest is swapped, and then the files."""
    for file in sorted(source.iterdir(), key=lambda file: file.name != manifest.MANIFEST):
        storage.write_bytes(f"{folder}/{file.name}", file.read_bytes())


def stage(source, folder):
    """The first half of an overwrite: a manifest that lists the staged files."""
    listed = json.loads((source / manifest.MANIFEST).read_bytes())
    for number, shard in enumerate(listed["splits"]["data"]["shards"]):
        data, shard["file"] = (source / shard["file"]).read_bytes(), f".beam-staging/r/p{number}"
        storage.write_bytes(f"{folder}/{shard['file']}", data)
    storage.write_bytes(f"{folder}/{manifest.MANIFEST}", json.dumps(listed).encode())


def unstage(source, folder):
    for file in sorted(source.iterdir(), key=lambda file: file.name == manifest.MANIFEST):
        storage.write_bytes(f"{folder}/{file.name}", file.read_bytes())
    storage.delete_tree(f"{folder}/.beam-staging")


def before_opening(monkeypatch, suffix, act):
    """Calls `act` just before the first file with that suffix is opened."""
    real, waiting = storage.open_read, [act]

    def open_read(path, size=None):
        if path.endswith(suffix) and waiting:
            waiting.pop()()
        return real(path, size)

    monkeypatch.setattr(storage, "open_read", open_read)


def ids(dataset, **options):
    return [int(i) for batch in dataset.batches(7, **options) for i in batch["id"]]


@pytest.fixture
def out(here):
    return write(here / "out", OLD)


@pytest.fixture
def new(here):
    return write(here / "new", NEW)


@pytest.mark.parametrize("path", ["out", "out/*.tfrecord"])
@pytest.mark.parametrize(
    "read",
    [
        lambda dataset: dataset.to_arrow(),
        lambda dataset: next(dataset.batches(1)),
        lambda dataset: next(dataset.batches(1, worker=(0, 7))),
        lambda dataset: next(dataset.batches(1, shuffle=True, epochs=None)),
    ],
)
def test_files_of_the_same_names_and_sizes_give_no_row(out, new, path, read):
    dataset = bt.Dataset(path)
    assert len(dataset) == len(OLD)
    publish(new, out)
    with pytest.raises(bt.DataError, match=REPLACED):
        read(dataset)


def test_a_later_epoch_stops_after_a_real_overwrite(here):
    bt.convert(pa.table({"id": OLD}), "out", workers=1)
    seen = set()
    with pytest.raises(bt.DataError, match=REPLACED):
        for batch in bt.Dataset("out").batches(60, epochs=50, worker=(0, 2)):
            if not seen:
                bt.convert(pa.table({"id": NEW}), "out", mode="overwrite", workers=1)
            seen.update(batch["id"].tolist())
    assert seen == set(OLD[:60])


@pytest.mark.parametrize(
    "line", ["head out --all", "verify out", "stats out", "export out -o rows.jsonl"]
)
def test_a_command_stops_between_two_shards(cli, monkeypatch, out, new, line):
    before_opening(monkeypatch, "00001-of-00003.tfrecord", lambda: publish(new, out))
    ran = cli(line, status=1)
    assert ran.err.startswith(f"error: out: {REPLACED}")
    assert "300" not in ran.out
    assert not (out.parent / "rows.jsonl").exists()


def test_the_parts_that_go_to_workers_stop_too(out, new):
    sent = pickle.loads(pickle.dumps(parts.parts(str(out), None)))
    assert [row["id"] for row in parts.read_dicts(sent[0])] == list(OLD[:40])
    publish(new, out)
    with pytest.raises(bt.DataError, match=REPLACED) as caught:
        next(parts.read_dicts(sent[1]))
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_a_deleted_dataset_is_told_from_a_lost_shard(out):
    dataset = bt.Dataset(out)
    (out / "data-00000-of-00003.tfrecord").unlink()
    with pytest.raises(bt.DataError, match="tfrecord is missing"):
        dataset.to_arrow()
    shutil.rmtree(out)
    with pytest.raises(bt.DataError, match=REPLACED):
        dataset.to_arrow()


def test_an_append_costs_a_reader_one_reload_and_no_row(here, monkeypatch):
    dataset = bt.convert(pa.table({"id": OLD}), "out", num_shards=3, workers=1)
    opened, real = [], storage.open_read
    monkeypatch.setattr(storage, "open_read", lambda *a: opened.append(a[0]) or real(*a))
    assert ids(dataset) == list(OLD)
    assert len(opened) == 3
    bt.convert(pa.table({"id": NEW}), "out", mode="append", workers=1)
    opened.clear()
    assert ids(dataset, epochs=2) == list(OLD) * 2
    assert sum(path.endswith(manifest.MANIFEST) for path in opened) == 1


def test_an_append_is_no_fault_to_verify(cli, monkeypatch):
    bt.convert(pa.table({"id": OLD}), "out", workers=1)
    real = files.read_blocks

    def read_blocks(file):
        bt.convert(pa.table({"id": NEW}), "out", mode="append", workers=1)
        return real(file)

    monkeypatch.setattr("beam_tfrecord.dataset.inspect.verify.read_blocks", read_blocks)
    assert "ok, 120 records" in cli("verify out").out


def test_a_reader_follows_staged_files_to_their_names(monkeypatch, out, new):
    before = bt.Dataset(out)
    stage(new, out)
    during = bt.Dataset(out)
    before_opening(monkeypatch, "p1", lambda: unstage(new, out))
    assert ids(during) == list(NEW)
    with pytest.raises(bt.DataError, match=REPLACED):
        ids(before)


def test_an_overwrite_with_the_same_rows_disturbs_nobody(here, out):
    dataset, same = bt.Dataset(out), write(here / "same", OLD)
    stage(same, out)
    assert ids(dataset) == list(OLD)
    unstage(same, out)
    assert ids(dataset) == list(OLD)


@pytest.mark.parametrize("call", range(1, 8))
def test_a_first_commit_is_never_taken_for_foreign_files(here, monkeypatch, new, call):
    """One shard is in place, and the commit ends before the reader's `call`-th look."""
    out, shard = here / "out", "data-00000-of-00003.tfrecord"
    for name in (shard, ".beam-staging/journal.json"):
        storage.write_bytes(str(out / name), (new / shard).read_bytes())
    calls = []

    def counted(real):
        def look(*arguments, **options):
            calls.append(real)
            if len(calls) == call:
                unstage(new, out)
            return real(*arguments, **options)

        return look

    for name in ("stat", "list_files", "open_read"):
        monkeypatch.setattr(storage, name, counted(getattr(storage, name)))
    try:
        dataset = bt.Dataset(out)
    except bt.DataError as error:
        assert "it is being written" in str(error)
        assert len(calls) < call
    else:
        assert ids(dataset) == list(NEW)


def test_fitted_from_stops_if_its_dataset_is_replaced(here, monkeypatch):
    def fit(tokens, output, **settings):
        features = {"t": {"vocabulary": {}}}
        bt.convert(pa.table({"t": tokens}), output, features=features, workers=1, **settings)

    fit(["a"], "first")
    before_opening(monkeypatch, ".txt", lambda: fit(["b"], "first", mode="overwrite"))
    with pytest.raises(bt.DataError, match=f"first: {REPLACED}"):
        fit(["a"], "second", fitted_from="first")

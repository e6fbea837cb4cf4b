"""Commits that are cut short, that meet, or that find a folder in a bad state."""

import contextlib
import json
import os
import shutil
import time
from pathlib import Path

import apache_beam as beam
import pyarrow as pa
import pytest
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

import beam_tfrecord as bt
from beam_tfrecord import storage
from tests import judge, tables

STAGING = Path("out/.beam-staging")
JOURNAL = STAGING / "journal.json"


@contextlib.contextmanager
def before(call, path_part, action, skip=0):
    """Does `action` once, before a storage call on such a path."""
    real, left = getattr(storage._LOCAL, call), [skip]

    def spied(paths, *rest):
        if path_part in str(paths):
            left[0] -= 1
            if left[0] == -1:
                action()
        return real(paths, *rest)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(storage._LOCAL, call, spied)
        yield
    assert left[0] < 0, "the call was never made"


@contextlib.contextmanager
def cut_before(call, path_part="", skip=0):
    def cut():
        raise RuntimeError("cut short")

    with before(call, path_part, cut, skip), pytest.raises(RuntimeError, match="cut short"):
        yield


def ids():
    judge.assert_whole("out")
    return sorted(judge.column("out", "id"))


def transform(paths, **output):
    """A pipeline that is built, and has yet to run."""
    pipeline = beam.Pipeline(FnApiRunner())
    _ = pipeline | bt.ConvertToTFRecord(bt.Job(input=paths, output={"path": "out", **output}))
    return pipeline


def rows(values, **settings):
    pipeline = beam.Pipeline(FnApiRunner())
    _ = pipeline | beam.Create([{"id": n} for n in values]) | bt.WriteToDataset("out", **settings)
    return pipeline


@pytest.fixture
def two_days(here):
    """`out` holds the ids 0 to 9 of a.csv; b.csv has 10 to 19."""
    bt.convert(tables.numbered(here / "a.csv", 0, 10), "out")
    tables.numbered(here / "b.csv", 10, 20)


def delete_staged_files():
    for folder in STAGING.glob("*/"):
        shutil.rmtree(folder)


@pytest.mark.parametrize("mode", ["append", "overwrite"])
def test_a_journal_whose_staged_files_are_gone_is_given_up(cli, two_days, mode):
    with cut_before("link") if mode == "append" else cut_before("put_if", "manifest"):
        bt.convert("b.csv", "out", mode=mode)
    assert JOURNAL.exists()
    delete_staged_files()
    assert "gave up the commit" in cli("convert a.csv -o out").err
    assert ids() == list(range(10)) and not STAGING.exists()
    cli("convert b.csv -o out --append")
    assert ids() == list(range(20))


def test_the_files_that_a_lost_commit_had_placed_go_with_it(cli, two_days):
    with cut_before("put_if", "manifest"):
        bt.convert("b.csv", "out", mode="append", num_shards=2)
    delete_staged_files()
    judge.shards("out")[-1].unlink()
    cli("convert a.csv -o out")
    assert ids() == list(range(10))


def test_a_commit_whose_files_are_all_placed_needs_no_staging(cli, two_days):
    with cut_before("put_if", "manifest"):
        bt.convert("b.csv", "out", mode="append")
    delete_staged_files()
    assert "finished the commit" in cli("convert b.csv -o out --append").err
    assert ids() == list(range(20))


def test_a_staged_file_that_has_decayed_is_not_published(cli, two_days):
    with cut_before("link"):
        bt.convert("b.csv", "out", mode="append")
    (piece,) = STAGING.rglob("piece-*")
    piece.write_bytes(bytes(piece.stat().st_size))
    cli("convert b.csv -o out --append")
    assert ids() == list(range(20))


def test_an_overwrite_that_is_cut_short_reads_as_the_new_dataset(cli, two_days):
    with cut_before("link"):
        bt.convert("b.csv", "out", mode="overwrite")
    assert bt.Dataset("out").to_arrow()["id"].to_pylist() == list(range(10, 20))
    shutil.copytree("out", "copy")  # Which changes every time stamp.
    cli("convert b.csv -o copy")
    assert judge.column("copy", "id") == list(range(10, 20))
    assert sorted(os.listdir("copy")) == ["data-00000-of-00001.tfrecord", "manifest.json"]


def test_only_an_overwrite_gets_past_an_interim_manifest_that_has_lost_its_files(cli, two_days):
    with cut_before("link"):
        bt.convert("b.csv", "out", mode="overwrite")
    delete_staged_files()
    found = judge.contents("out")
    assert "anew: --overwrite" in cli("convert b.csv -o out --append", status=1).err
    assert judge.contents("out") == found
    cli("convert b.csv -o out --overwrite")
    assert ids() == list(range(10, 20)) and not STAGING.exists()


@pytest.mark.parametrize("moved", [None, 0, 1, 2])
@pytest.mark.parametrize("mode", ["append", "overwrite"])
def test_a_journal_of_1_0_0_is_finished(cli, two_days, mode, moved):
    """That release deleted the manifest, and then renamed the files one by one."""
    with cut_before("link"):
        bt.convert("b.csv", "out", mode=mode, num_shards=2)
    ours = json.loads(JOURNAL.read_text())
    theirs = json.dumps({key: ours[key] for key in ("fingerprint", "moves", "stale", "manifest")})
    (STAGING / ours["run"]).rename(STAGING / ours["fingerprint"])
    JOURNAL.write_text(theirs.replace(ours["run"], ours["fingerprint"]))
    if moved is not None:
        os.unlink("out/manifest.json")
        for move in json.loads(JOURNAL.read_text())["moves"][:moved]:
            os.rename(f"out/{move['source']['file']}", f"out/{move['destination']['file']}")
    assert "no new input" in cli("convert b.csv -o out --append --num-shards 2").out
    assert ids() == list(range(10 * (mode == "overwrite"), 20)) and not STAGING.exists()


@pytest.mark.slow
@pytest.mark.parametrize("call", ["put_if", "link", "delete_if"])
def test_a_command_that_meets_the_commit_of_a_transform(two_days, here, call):
    tables.numbered(here / "c.csv", 20, 30)
    pipeline = transform("b.csv", mode="append")
    with before(call, "out/", lambda: bt.convert("c.csv", "out", mode="append")):
        if call == "put_if":  # Before its journal, so the command is first.
            with pytest.raises(Exception, match="another run changed out"):
                pipeline.run()
            transform("b.csv", mode="append").run()
        else:
            pipeline.run()
    assert ids() == list(range(30)) and not STAGING.exists()


@pytest.mark.slow
def test_a_run_that_is_up_to_date_leaves_a_live_transform_alone(cli, two_days):
    (shard,) = judge.shards("out")
    shard.write_bytes(bytes(shard.stat().st_size))  # What the overwrite is there to mend.
    with before("put_if", "journal", lambda: cli("convert a.csv -o out")):
        transform("a.csv", mode="overwrite").run()
    assert ids() == list(range(10)) and not STAGING.exists()


@pytest.mark.slow
@pytest.mark.parametrize("call", ["sync", "put_if"])
def test_a_run_whose_staging_is_deleted_never_reports_success(two_days, call):
    (shard,) = judge.shards("out")
    shard.write_bytes(bytes(shard.stat().st_size))
    with (
        before(call, ".beam-staging", delete_staged_files),
        pytest.raises(Exception, match="nothing of this run was committed"),
    ):
        transform("a.csv", mode="overwrite").run()


@pytest.mark.slow
def test_the_staging_of_a_run_without_a_lock_goes_after_a_week(cli, two_days, here, monkeypatch):
    with cut_before("put_if", "journal"):
        transform("b.csv", mode="overwrite").run()
    (STAGING / "mine").mkdir()
    for days, folders in ((6, 2), (8, 1)):
        now = time.time() + days * 24 * 3600
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda now=now: now)
            cli("convert a.csv -o out")
        assert len(list(STAGING.glob("*/"))) == folders


@pytest.mark.slow
def test_applying_a_transform_leaves_a_pending_commit_to_its_run(cli, two_days, here):
    with cut_before("link"):
        bt.convert("b.csv", "out", mode="append")
    tables.numbered(here / "c.csv", 20, 30)
    found = judge.contents("out")
    rows([1], mode="overwrite")
    pipeline = transform(["b.csv", "c.csv"], mode="append")
    assert "unfinished commit" in cli("convert b.csv -o out --append --plan", status=1).err
    assert judge.contents("out") == found
    pipeline.run()
    assert ids() == list(range(30)) and not JOURNAL.exists()


@pytest.mark.slow
def test_a_transform_with_nothing_else_to_do_finishes_a_pending_commit(two_days):
    with cut_before("link"):
        bt.convert("b.csv", "out", mode="append")
    transform("b.csv", mode="append").run()
    assert ids() == list(range(20)) and not JOURNAL.exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    "append",
    [
        lambda: bt.convert(pa.table({"id": [2]}), "out", mode="append"),
        lambda: rows([2], mode="append").run(),
    ],
)
def test_rows_from_memory_are_not_appended_again_after_a_cut_commit(here, append):
    bt.convert(pa.table({"id": [1]}), "out")
    with cut_before("link"):
        append()
    with pytest.raises(Exception, match="so its rows are in"):
        append()
    assert ids() == [1, 2]


@pytest.mark.slow
def test_each_launch_of_one_pipeline_appends_its_rows(here):
    pipeline = rows([1], mode="append")
    pipeline.run()
    pipeline.run()
    assert ids() == [1, 1]


@pytest.mark.slow
def test_rows_are_appended_with_the_datasets_shuffle(here):
    rows(range(50), shuffle=True).run()
    rows(range(50, 100), mode="append").run()
    assert ids() == list(range(100)) != judge.column("out", "id")


@pytest.mark.slow
def test_a_summary_is_of_its_own_run_although_another_came_after(cli, two_days, here):
    tables.numbered(here / "c.csv", 20, 23)
    with before("delete_tree", "", lambda: transform("c.csv", mode="append").run()):
        summary = json.loads(cli("convert b.csv -o out --append --json").out)
    assert (summary["rows"]["read"], summary["records"], ids()) == (10, 10, list(range(23)))


def test_an_overwrite_deletes_nothing_behind_a_link(cli, two_days, here):
    (here / "elsewhere").mkdir()
    (here / "elsewhere/x").write_text("mine")
    (here / "out/link").symlink_to("../elsewhere")
    stored = judge.manifest("out")
    stored["files"].append({"file": "link/x", "bytes": 4, "crc32c": 0})
    (here / "out/manifest.json").write_text(json.dumps(stored))
    cli("convert b.csv -o out --overwrite")
    assert (here / "elsewhere/x").read_text() == "mine" and ids() == list(range(10, 20))


def test_an_overwrite_replaces_nothing_behind_a_link(cli, two_days, here):
    command = "convert a.csv -o out --overwrite --feature 'user={vocabulary: {}}'"
    cli(command)
    (here / "out/vocabularies").rename(here / "elsewhere")
    (here / "out/vocabularies").symlink_to("../elsewhere")
    found = judge.contents("elsewhere")
    assert "vocabularies/user.txt" in cli(command.replace("a.csv", "b.csv"), status=2).err
    assert judge.contents("elsewhere") == found


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[: len(data) // 2],
        lambda data: b"",
        lambda data: bytes(len(data)),
        lambda data: data.replace(b'"splits"', b'"spilts"'),
    ],
)
def test_an_overwrite_gets_past_a_damaged_manifest(cli, two_days, here, damage):
    features = "--feature 'user={vocabulary: {}}'"
    cli(f"convert a.csv -o out --overwrite --num-shards 3 {features}")
    path = here / "out/manifest.json"
    path.write_bytes(damage(path.read_bytes()))
    (here / "out/notes.txt").write_text("mine")
    assert "anew: --overwrite" in cli("convert b.csv -o out --append", status=1).err
    assert "is damaged" in cli(f"convert b.csv -o out --overwrite {features}").err
    assert ids() == list(range(10, 20)) and (here / "out/notes.txt").exists()


@pytest.mark.parametrize("change", [lambda m: m | {"format_version": 99}, lambda m: {"name": "x"}])
def test_an_overwrite_stops_at_a_manifest_that_is_not_ours_to_judge(cli, two_days, here, change):
    (here / "out/manifest.json").write_text(json.dumps(change(judge.manifest("out"))))
    found = judge.contents("out")
    cli("convert b.csv -o out --overwrite", status=1)
    assert judge.contents("out") == found


def test_a_disk_without_hard_links_gets_copies(two_days, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "link", refuse)
    bt.convert("b.csv", "out", mode="overwrite")
    assert ids() == list(range(10, 20))

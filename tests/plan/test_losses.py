"""An overwrite, and the advice to make one, say what it loses and how to keep the ids."""

import json
import os
import shutil

import pyarrow as pa
import pytest

import beam_tfrecord as bt
from tests import judge
from tests.plan.nights import edit_manifest, flags_after, ids, write

JOB = "--feature 'word={vocabulary: auto}' --compression gzip --split train=1"
LOSS = '3 of the dataset\'s 5 records: those from 1 file that this input lacks ("in/1.csv")'


@pytest.fixture
def pruned(cli):
    """Two nights, after which the first file was deleted and the second changed."""
    write("in/1.csv", "id,word\n1,a\n2,a\n3,b\n")
    cli(f"convert in -o out --append {JOB}")
    write("in/2.csv", "id,word\n4,b\n5,a\n")
    cli("convert in -o out --append")
    assert judge.column("out", "word") == [2, 2, 3, 3, 2]
    os.remove("in/1.csv")
    write("in/2.csv", "id,word\n4,b\n5,a\n6,b\n")


@pytest.mark.parametrize("job", [JOB, "", "--shard-size 1MB"])
def test_the_advice_says_what_is_lost_and_keeps_the_ids(cli, pruned, job):
    said = cli(f"convert in -o out --append {job}", status=1).err
    assert f"would lose {LOSS}" in said
    assert 'would renumber the ids of "word"' in said
    ran = cli(f"convert in -o out {job} {flags_after('to keep the ids:', said)}")
    assert ran.err == f"warning: this overwrite loses {LOSS}\n"
    assert judge.column("out", "word", "train") == [3, 2, 3]
    assert judge.manifest("out")["compression"] == "gzip"
    write("in/3.csv", "id,word\n7,a\n")
    cli(f"convert in -o out --append {job}")
    assert judge.column("out", "word", "train") == [3, 2, 3, 2]


def test_the_advice_carries_what_the_command_left_to_the_dataset(cli, pruned):
    said = cli("convert in -o out --append", status=1).err
    cli(f"convert in -o out {flags_after('anew from all its input:', said)}")
    assert judge.column("out", "word", "train") == [2, 3, 2]


@pytest.mark.parametrize("job", [JOB, ""])
def test_an_overwrite_and_its_plan_warn(cli, pruned, job):
    command = f"convert in -o out --overwrite {job}"
    planned = cli(f"{command} --plan").err
    assert f"warning: this overwrite loses {LOSS}" in planned
    shutil.copytree("out", "copy")
    ran = cli(f"{command} --json")
    assert ran.err == planned
    assert len(json.loads(ran.out)["warnings"]) == 2
    first = judge.contents("out")
    assert cli(command).err == ""
    assert judge.contents("out") == first
    shutil.rmtree("out")
    os.rename("copy", "out")
    cli(command + flags_after("add:", planned))
    assert judge.column("out", "word", "train") == [3, 2, 3]


@pytest.mark.parametrize("flags", ["", "--append --compression zlib", "--append --set exclude=id"])
def test_every_refusal_that_advises_an_overwrite_says_what_it_loses(cli, pruned, flags):
    assert (
        f"would lose {LOSS}"
        in cli(f"convert in/2.csv -o out {flags}", 1 if "exclude" in flags else 2).err
    )


def test_a_moved_file_is_not_lost_and_part_of_a_run_is_estimated(cli):
    ids("in/1.csv", *range(10, 40))
    ids("in/2.csv", *range(40, 50))
    cli("convert in -o out")
    os.rename("in", "moved")
    assert cli("convert moved -o out --overwrite --plan").err == ""
    os.remove("moved/1.csv")
    assert (
        "loses about 30 of the dataset's 40 records" in cli("convert moved -o out --overwrite").err
    )


def test_rows_that_a_program_appended_are_lost_too(here, caplog):
    ids("a.csv", 1)
    bt.convert("a.csv", "out")
    bt.convert(pa.table({"id": [2, 3]}), "out", mode="append")
    bt.convert("a.csv", "out", mode="overwrite")
    assert caplog.messages == [
        "this overwrite loses 2 of the dataset's 3 records: those that a program handed over"
    ]


def test_a_stored_job_with_unknown_keys_does_not_stop_an_overwrite(cli, pruned):
    edit_manifest(lambda manifest: manifest["request"].update(of_a_later_release=1))
    assert f"loses {LOSS}" in cli("convert in -o out --overwrite").err
    assert judge.column("out", "id") == [4, 5, 6]

"""File names that are not UTF-8, and a standard output that is not."""

import io
import json
import os
import shlex
import sys

import apache_beam as beam
import pytest
import yaml
from apache_beam.testing.util import assert_that, equal_to
from apache_beam.transforms.error_handling import ErrorHandler

import beam_tfrecord as bt
from beam_tfrecord.cli.main import main
from tests.dataset.folders import write_ids

CAFE = os.fsdecode(b"caf\xe9")
TEXT = "Zoë 😀"


@pytest.fixture
def odd(here):
    try:
        (here / CAFE).mkdir()
    except OSError:
        pytest.skip("this file system takes only UTF-8 names")
    (here / CAFE / f"{CAFE}.csv").write_text("id,b\n1,2\n3\n")
    return here / CAFE


@pytest.fixture
def run(monkeypatch, here):
    """Runs a command with the streams of a process in some locale, and gives its output."""

    def run(line, encoding="utf-8", status=0):
        out, err = (io.TextIOWrapper(io.BytesIO(), encoding, "backslashreplace") for _ in "12")
        with monkeypatch.context() as patch:
            patch.setattr(sys, "stdout", out)
            patch.setattr(sys, "stderr", err)
            ended = main(shlex.split(line))
        err.flush()
        assert ended == status, err.buffer.getvalue()
        return (err if status else out).buffer.getvalue()

    return run


def test_names_that_are_not_utf8_are_converted_appended_and_read(run, odd):
    out = f"{CAFE}.out"
    convert = f"convert {CAFE} -o out --max-bad-rows 1 --workers 1 --json"
    assert json.loads(run(convert))["records"] == 1
    assert json.loads(run(convert))["status"] == "up_to_date"
    (rejected,) = (odd.parent / "out/rejected").iterdir()
    assert json.loads(rejected.read_bytes())["file"] == str(odd / f"{CAFE}.csv")
    (odd / f"{CAFE}2.csv").write_text("id,b\n4,5\n")
    run(f"{convert} --append")
    os.rename("out", out)
    assert bt.Dataset(out).to_arrow()["id"].to_pylist() == [1, 4]
    assert json.loads(run(f"info {out} --json"))["records"] == 2
    for line in ("verify", f"stats --html {CAFE}.html", f"export -o {CAFE}.parquet"):
        run(f"{line} {out}")


@pytest.mark.slow
@pytest.mark.parametrize(
    "transform",
    [bt.ReadFromTabularFiles, lambda path: bt.ConvertToTFRecord(bt.Job(input=path, output="o"))],
)
def test_an_error_handler_is_told_of_such_a_file(odd, transform):
    told = odd.parent / "told"
    tell = beam.Map(lambda bad: told.write_text(bad[1][1]))
    with beam.Pipeline("FnApiRunner") as pipeline, ErrorHandler(tell) as handler:
        _ = pipeline | transform(CAFE).with_error_handler(handler)
    assert told.read_text().startswith("caf\\udce9/caf\\udce9.csv, line 3")


def test_such_an_output_is_refused_before_anything_is_written(run, odd):
    assert b"not a UTF-8 name" in run(f"convert {CAFE} -o {CAFE}/out", status=2)
    assert len(list(odd.iterdir())) == 1


def test_infer_refuses_only_a_path_that_it_would_have_to_print(run, odd):
    assert b"caf\\udce9 is not a UTF-8 name" in run(f"infer {CAFE}", status=2)
    (odd.parent / "link").symlink_to(odd)
    (odd.parent / "job.yaml").write_bytes(run("infer link --max-bad-rows 1 --workers 1"))
    run("convert -c job.yaml -o out --workers 1")


@pytest.mark.parametrize("encoding", ["ascii", "latin-1", "utf-8"])
def test_json_and_yaml_are_valid_in_any_locale(run, here, encoding):
    (here / "in.csv").write_bytes(f"{TEXT},n\n{TEXT},1\n".encode())

    def printed(line):
        return run(line, encoding).decode()

    assert TEXT in json.loads(printed("convert in.csv -o out --workers 1 --json"))["features"]
    head, job = printed("head out --json"), printed("infer in.csv --workers 1")
    assert json.loads(head) == {TEXT: TEXT, "n": 1}
    assert (TEXT in head) == (encoding == "utf-8")
    for command in ("info", "stats"):
        assert TEXT in json.loads(printed(f"{command} out --json"))["features"]
    assert TEXT in yaml.safe_load(job)["features"]
    (here / "job.yaml").write_bytes(job.encode())
    run("convert -c job.yaml -o again --workers 1")
    assert bt.Dataset("again").to_arrow() == bt.Dataset("out").to_arrow()


@pytest.mark.slow
def test_a_pipeline_reads_a_dataset_in_such_a_folder(odd):
    folder = write_ids(odd / "dataset", 2)
    with beam.Pipeline("FnApiRunner") as pipeline:
        assert_that(pipeline | bt.ReadFromDataset(folder), equal_to([{"id": 0}, {"id": 1}]))

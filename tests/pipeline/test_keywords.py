"""Each way in from Python gets hints in its own keyword arguments."""

import hashlib
import logging
import os
import pickle

import apache_beam as beam
import pytest

import beam_tfrecord as bt
from beam_tfrecord.errors import Flag, Hint, Note, Remarks
from beam_tfrecord.run.model import unpickled
from tests import judge

BAD = "a;b\n1;x\nn.a;y\n"
JOB = {"csv": {"delimiter": ";"}, "features": {"a": "int64"}}
HINTS = (
    'to read it as missing:  csv={"delimiter": ";", "null_values": ["n.a"]}',
    "to set such rows aside: max_bad_rows=100",
)
OTHER_PROCESSES = ["--runner=FnApiRunner", "--direct_running_mode=multi_processing"]


def failure_of(build):
    with pytest.raises(Exception) as caught, beam.Pipeline("FnApiRunner") as pipeline:
        build(pipeline)
    return str(caught.value)


@pytest.mark.parametrize("options", [None, OTHER_PROCESSES])
def test_a_workers_error_has_keywords(here, options):
    (here / "a.csv").write_text(BAD)
    with pytest.raises(bt.DataError) as caught:
        bt.convert("a.csv", "out", options=options, **JOB)
    assert caught.value.hints == HINTS
    assert pickle.loads(pickle.dumps(caught.value)).hints == HINTS


def test_the_command_line_has_flags_from_other_processes(cli, here):
    (here / "a.csv").write_text(BAD)
    ran = cli(f"convert a.csv -o out --feature a=int64 {' '.join(OTHER_PROCESSES)}", status=1)
    assert ran.err.endswith("  to set such rows aside: --max-bad-rows 100\n")


@pytest.mark.parametrize("options", [None, OTHER_PROCESSES])
def test_a_workers_warning_has_keywords_and_the_manifest_flags(here, caplog, options):
    (here / "a.csv").write_text("a\n0.5\n16777217\n")
    bt.convert("a.csv", "out", options=options)
    assert caplog.messages[-1].endswith('digits: features={"*": {}, "a": {"raw": "float64"}}')
    stored = judge.manifest("out")["runs"][0]["warnings"]
    assert stored[0].endswith("""digits: --feature 'a={"raw": "float64"}'""")


def test_a_transform_of_a_job_has_the_keywords_of_a_job(here):
    (here / "a.csv").write_text(BAD)
    job = bt.Job(input="a.csv", output="out", features={"a": "int64"})
    source = f'input={{"paths": ["{here}/a.csv"], "csv": {{"null_values": ["n.a"]}}}}'
    assert source in failure_of(lambda p: p | bt.ConvertToTFRecord(job))
    bt.convert("a.csv", "out")
    output = f'output={{"path": "{here}/out", "mode": "overwrite"}}'
    assert output in failure_of(lambda p: p | bt.ConvertToTFRecord(job))


def test_no_stage_repeats_a_long_list_of_paths(here):
    (here / "in").mkdir()
    paths = [f"in/{hashlib.sha256(bytes([n])).hexdigest()}.csv" for n in range(100)]
    for path in paths:
        (here / path).write_text(BAD)
    jobs = [bt.Job(input=given, output="out", features={"a": "int64"}) for given in ("in", paths)]
    sizes = []
    for job in jobs:
        pipeline = beam.Pipeline("FnApiRunner")
        _ = pipeline | bt.ConvertToTFRecord(job)
        sizes.append(pipeline.to_runner_api().ByteSize())
    assert sizes[1] - sizes[0] < 2 * len("".join(paths))  # The plan has them.
    told = failure_of(lambda p: p | bt.ConvertToTFRecord(jobs[1]))
    assert 'input={"paths": ..., "csv": {"null_values": ["n.a"]}}' in told


def test_stored_remarks_keep_their_hints_and_run_no_code(here):
    hint = Hint("if it is data:", "input.csv.header", False)
    stored = pickle.dumps(Remarks((Note("odd; ", hint, Flag("workers")),)))
    (note,) = unpickled(stored, Remarks).notes
    assert note == "odd; if it is data: --set input.csv.header=false--workers"
    assert (note.parts[1].settings, note.parts[2].keyword) == (hint.settings, "workers")

    class Foreign:
        def __reduce__(self):
            return os.mkdir, ("made",)

    assert unpickled(pickle.dumps(Remarks((Foreign(),))), Remarks) is None
    assert not (here / "made").exists()
    assert unpickled(b"", Remarks) is None


def test_writing_rows_has_its_own_keywords(here):
    write = bt.WriteToDataset("out", features={"a": "int64"})
    told = failure_of(lambda p: p | beam.Create([{"a": "1"}, {"a": "x"}]) | write)
    assert "to set such rows aside: max_bad_rows=100" in told


def test_reading_files_offers_only_the_keywords_that_it_takes(here, caplog):
    (here / "a.csv").write_text("a,b\n" + "1,x\n" * 200 + "n.a,y\n")
    with caplog.at_level(logging.WARNING), beam.Pipeline("FnApiRunner") as pipeline:
        _ = pipeline | bt.ReadFromTabularFiles("a.csv")
    assert caplog.messages[-1].endswith('to read that as missing: csv={"null_values": ["n.a"]}')


def test_encoding_rows_keeps_the_other_features():
    encode = bt.EncodeExamples({"a": {"hash_buckets": 4}, "b": "int64"})
    told = failure_of(lambda p: p | beam.Create([{"a": 1.0, "b": 1}]) | encode)
    assert 'features={"a": {"hash_buckets": 4, "type": "int64"}, "b": {"type": "int64"}}' in told


def test_a_message_names_arguments_as_python_does(here):
    (here / "a.csv").write_text(BAD)
    with pytest.raises(bt.JobError, match=r"^workers is 0"):
        bt.convert("a.csv", "out", workers=0)
    example = '(split={"fractions": {"train": 0.8, "eval": 0.2}})'
    for call in (lambda: bt.Job(split={}), lambda: bt.convert("a.csv", "out", split={})):
        with pytest.raises(bt.JobError) as caught:
            call()
        assert caught.value.message == f"split: give either fractions {example} or column"

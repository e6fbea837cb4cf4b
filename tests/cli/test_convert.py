import json
import shlex
import zlib

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import beam_tfrecord as bt
from tests import judge, tables


@pytest.fixture
def people(here):
    rows = [(1, "00123", 0.5, "x"), (2, "04567", "", "y")]
    return tables.write_csv(here / "a.csv", ["id", "zip", "score", "internal_note"], rows)


def test_the_summary_says_what_was_written_and_how_to_read_it(cli, people):
    lines = cli("convert a.csv -o 'my out'").out.splitlines()
    assert lines[0].startswith("wrote 2 records in 1 shard, ")
    assert "  features  id int64, zip bytes, score float, internal_note bytes" in lines
    look = next(line for line in lines if line.startswith("  look"))
    assert "00123" in cli(look.partition("beam-tfrecord ")[2]).out


def test_the_json_summary(cli, people):
    facts = json.loads(cli("convert a.csv -o out --json --num-shards 2").out)
    size = sum(shard.stat().st_size for shard in judge.shards("out"))
    assert facts["rows"] == {"read": 2, "written": 2, "rejected": 0}
    assert facts["splits"] == {"data": {"records": 2, "shards": 2, "bytes": size}}
    assert (facts["status"], facts["features"]["score"]) == ("converted", "float")


def test_a_plan_writes_nothing(cli, people, here):
    assert "score float" in cli("convert a.csv -o out --plan").out
    assert json.loads(cli("convert a.csv -o out --plan --json").out)["units"] == 1
    assert not (here / "out").exists()


def test_a_job_file_chooses_renames_and_fills(cli, people, here):
    (here / "job.yaml").write_text(
        "input: a.csv\noutput: out\nother_columns: keep\nexclude: [internal_*]\n"
        "features: {code: {column: zip, type: int64}, score: {default: -1}}"
    )
    cli("convert -c job.yaml")
    assert judge.records("out") == [
        {"id": [1], "code": [123], "score": [0.5]},
        {"id": [2], "code": [4567], "score": [-1.0]},
    ]


def test_a_feature_flag_leaves_the_others_alone(cli, people):
    cli("convert --feature id=float --feature 'big={column: score, boundaries: [0]}' a.csv -o out")
    first = {"id": [1.0], "zip": [b"00123"], "score": [0.5], "big": [1], "internal_note": [b"x"]}
    assert judge.records("out")[0] == first
    assert judge.manifest("out")["features"]["id"]["type"] == "float"


def test_infer_pins_what_convert_would_find(cli, here):
    (here / "a.csv").write_text(
        "Report\n\nday;price;ok;none\n31.01.2024;1,5;true;\n01.02.2024;2;false;\n"
    )
    job = cli("infer a.csv --split train=0.5,eval=0.5").out
    assert "price: float" in job and "key: [day, price, ok, none]" in job
    (here / "jobs").mkdir()
    (here / "jobs/job.yaml").write_text(job)
    cli("convert -c jobs/job.yaml -o pinned")
    cli("convert a.csv -o inferred --split train=0.5,eval=0.5")
    assert [p.read_bytes() for p in judge.shards("pinned")] == [
        p.read_bytes() for p in judge.shards("inferred")
    ]
    assert cli("infer -c jobs/job.yaml").out == job


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("convert b.csv -o out", 2, "b.csv"),
        ("convert a.csv", 2, "no output folder is given"),
        ("convert -o out", 2, "no input is given"),
        ("convert a.csv -o a.csv", 2, "the output must be a folder"),
        ("convert a.csv -o out -c none.yaml", 2, "cannot read the job file none.yaml"),
        ("convert a.csv -o out --num-shard 4", 2, 'did you mean "--num-shards"'),
        ("convert a.csv -o out --num-shards four", 2, "--num-shards: output.num_shards: expected a whole"),
        ("convert a.csv -o out --num-shards 2 --shard-size 1MB", 2, "not both"),
        ("convert a.csv -o out --runner=Flnk", 2, "unknown runner"),
        ("convert a.csv -o out --split train", 2, "train=0.8,eval=0.2"),
        ("convert a.csv -o out --split train=1 --split-key idd", 2, 'did you mean "id"'),
        ("convert a.csv -o out --feature scor=float", 2, 'did you mean "score"'),
        ("convert a.csv -o out --feature 'score={vocabulary: {}}'", 2, "vocabulary"),
        ("convert a.csv -o out --feature score=int64", 1, 'a.csv, line 2, column "score": "0.5" is not an int64'),
        ("convert a.csv -o out --feature 'score={required: true}'", 1, 'line 3, column "score"'),
        ("convrt a.csv", 2, 'did you mean "convert"'),
    ],
)  # fmt: skip
def test_a_mistake_gets_a_clear_error_and_no_dataset(cli, people, here, command, status, message):
    ran = cli(command, status)
    assert ran.err.startswith("error: ") and message in ran.err and not ran.out
    assert not (here / "out").exists()


@pytest.mark.slow
@pytest.mark.parametrize("flags", ["--runner DirectRunner", "--no_auth", "--direct_num_workers=1"])
def test_beams_flags_pass_through_wherever_they_stand(cli, people, flags):
    cli(f"convert {flags} a.csv -o out")
    assert len(judge.records("out")) == 2


def test_bad_rows_have_true_lines_in_a_file_that_was_cut(cli, here):
    rows = [(n, "n.a" if n % 5000 == 4999 else n, "two\nlines") for n in range(20_000)]
    tables.write_csv(here / "a.csv", ["id", "age", "text"], rows)
    command = "convert a.csv -o out --num-shards 8 --feature age=int64"
    error = cli(command, status=1).err
    assert 'a.csv, line 10000, column "age": "n.a" is not an int64' in error
    assert "max_bad_rows is 3" in cli(f"{command} --max-bad-rows 3", status=1).err
    cli(f"{command} --max-bad-rows 0.01%", status=1)
    cli(f"{command} --max-bad-rows 0.02%")
    assert [bad["line"] for bad in judge.rejected("out")] == [10_000, 20_000, 30_000, 40_000]
    assert judge.rejected("out")[0] == {
        "file": str(here / "a.csv"),
        "line": 10_000,
        "column": "age",
        "reason": '"n.a" is not an int64',
        "row": {"id": "4999", "age": "n.a", "text": "two\nlines"},
    }
    assert judge.manifest("out")["rows"] == {"read": 20_000, "written": 19_996, "rejected": 4}
    for hint in error.splitlines()[1:]:
        if flag := hint.partition(" --")[2]:
            cli(f"{command} --overwrite --{flag}")


def test_a_record_past_the_limit_is_a_bad_row(cli, here):
    pq.write_table(pa.table({"text": ["a", "b" * 5000, "c"]}), "a.parquet")
    command = "convert a.parquet -o out --set max_record_size=1kB"
    assert "a.parquet, row 2: the record has 5,0" in cli(command, status=1).err
    cli(f"{command} --max-bad-rows 1")
    assert judge.column("out", "text") == [b"a", b"c"]


@pytest.mark.parametrize("content", ["", "a,b\n"])
def test_no_rows_at_all_is_an_error(cli, here, content):
    (here / "a.csv").write_text(content)
    assert "no rows" in cli("convert a.csv -o out", status=1).err
    assert not (here / "out").exists()


def test_text_from_the_data_never_reaches_the_terminal_raw(cli, here):
    name = "a\x1b[2J$(x)'"
    tables.write_csv(here / "a.csv", ["id", name], [(1, 2), (2, name)])
    ran = cli("convert a.csv -o out")
    failed = cli(
        f"convert a.csv -o other --feature {shlex.quote(json.dumps(name))}=int64", status=1
    )
    assert "\x1b" not in ran.out + ran.err + failed.err
    fix = next(line for line in failed.err.splitlines() if "null_values" in line).partition(" --")[
        2
    ]
    cli(f"convert a.csv -o other --feature {shlex.quote(json.dumps(name))}=int64 --{fix}")
    assert judge.column("other", name) == [2, None]


def test_the_slow_encoder_is_announced(cli, people, monkeypatch):
    assert "encoder: native" in cli("--version").out
    monkeypatch.setenv("BEAM_TFRECORD_ENCODER", "python")
    assert "encoder: python" in cli("--version").out
    assert "slow Python encoder" in cli("convert a.csv -o out").err


def test_files_are_sized_by_what_is_written(here):
    for number in range(40):
        (here / f"{number}.bin").write_bytes(zlib.compress(bytes([number])) * 2000)
    tables.write_csv(here / "a.csv", ["path", "n"], [(f"{n}.bin", n) for n in range(40)])
    bt.convert("a.csv", "out", features={"path": {"read_file": {}}}, shard_size="100kB")
    assert judge.column("out", "path") == [(here / f"{n}.bin").read_bytes() for n in range(40)]
    assert max(shard.stat().st_size for shard in judge.shards("out")) <= 150_000

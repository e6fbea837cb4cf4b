import pickle

import pytest

from beam_tfrecord.errors import JobError
from beam_tfrecord.job import render
from beam_tfrecord.job.draft import LARGEST_FILE_BYTES, Draft
from beam_tfrecord.job.model import Job


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(text, name="job.yaml"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
        return Job.load(name)

    return load


def test_text_stays_as_typed(load):
    job = load(
        "input: {csv: {null_values: [NO, 010, null, 1.10, 7], header: no}}\n"
        "features:\n  NO: {classes: [yes, 1e3, ~]}\n  010: {default: 007}\n"
        "  x: {clip: [0, null]}\n  y:\n"
        "split: {column: ts, before: {train: 2025-01-01}}\n"
    )
    assert job.input.csv.null_values == ("NO", "010", "null", "1.10", "7")
    assert job.input.csv.header is False
    assert list(job.features) == ["NO", "010", "x", "y"]
    assert job.features["NO"].classes == ("yes", "1e3", "~")
    assert job.features["010"].default == "007"
    assert job.features["x"].clip == (0, None)
    assert job.split.before == {"train": "2025-01-01"}


def test_paths_start_at_the_file_and_flags_at_the_working_directory(load, tmp_path):
    job = load("input: {paths: [a.csv, gs://b/c]}\noutput: {path: 2024}\n", "jobs/job.yaml")
    assert job.input.paths == (str(tmp_path / "jobs/a.csv"), "gs://b/c")
    assert job.output.path == str(tmp_path / "jobs/2024")
    assert Draft(job).assign("fitted_from=2023").finish().fitted_from == str(tmp_path / "2023")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("output:\n  num_shard: 3", 'line 2: output.num_shard: unknown key "num_shard"; did you mean "num_shards"?'),
        ("features:\n  a: int64\n  b: flaot", 'line 3: features.b.type: "flaot" is not one of int64, float, bytes; did you mean "float"?'),
        ("features:\n  a: int64\n  a: float", 'line 3: "a" is given twice, first on line 2'),
        ("output: {num_shards: many}", 'line 1: output.num_shards: expected a whole number, not "many"'),
        ("output: {num_shards: 0}", "output.num_shards: 0 should be greater than 0"),
        ("output: {shard_size: 5 parsecs}", '"5 parsecs" is not a size'),
        ("output: {compression: gzip, index: true}", "output.index: the readers of index take only uncompressed"),
        ("split: {fractions: {train: 0.8, eval: 0.3}}", "add up to 1.1, not 1"),
        ("split: {fractions: {a/b: 1}}", '"a/b" cannot name a split'),
        ("input: {paths: {../x: [a.csv]}}", '"../x" cannot name a split'),
        ("input: s3://key:secret@bucket/a.csv", "must not hold credentials"),
        ("group: {order_by: ts}", "line 1: group.key: this is required"),
        ("a: [1, 2\nb: 3", "line 2: not YAML"),
        ("- a", "expected keys with values"),
        ("input: !!python/object:os.system x", "has no meaning in a job"),
        ("exclude: " + "[" * 50 + "]" * 50, "nested more than 32 deep"),
    ],
)  # fmt: skip
def test_a_wrong_job_file_says_where_and_what(load, text, message):
    with pytest.raises(JobError) as caught:
        load(text)
    assert str(caught.value).startswith("job.yaml")
    assert message in str(caught.value)


def test_aliases_work_but_cannot_blow_up(load):
    job = load("features:\n  a: &n {type: float, default: 0}\n  b: *n\n  c: {<<: *n, default: 1}")
    assert [feature.default for feature in job.features.values()] == [0, 0, 1]
    levels = [f"a{i}: &a{i} [{', '.join([f'*a{i - 1}'] * 10)}]" for i in range(1, 12)]
    with pytest.raises(JobError, match="with aliases expanded"):
        load("\n".join(["a0: &a0 [x]", *levels]))


def test_a_huge_job_file_is_refused(load):
    with pytest.raises(JobError, match="at most 16,000,000 bytes"):
        load("#" * (LARGEST_FILE_BYTES + 1))


def test_flags_change_one_key_each(load):
    draft = Draft(load("features: {age: float}\noutput: {shard_size: 1MiB}"))
    draft.assign("features.age.default=0").assign('features."a.b"=bytes')
    job = draft.assign("input.csv.delimiter=|").assign("output.num_shards=3").finish()
    assert job.to_dict() == {
        "input": {"csv": {"delimiter": "|"}},
        "features": {"age": {"type": "float", "default": 0}, "a.b": {"type": "bytes"}},
        "output": {"num_shards": 3},
    }


def test_a_wrong_flag_is_named():
    with pytest.raises(JobError, match=r'--set "output.shufle=true": .*did you mean "shuffle"'):
        Draft().assign("output.shufle=true").finish()


def test_python_gets_job_errors_too():
    with pytest.raises(JobError, match='did you mean "features"') as caught:
        Job(feature={})
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_a_rendered_job_loads_as_itself(load):
    job = Job(
        input={"paths": {"train": ["a b.csv"]}, "csv": {"delimiter": "\t", "quote": ""}},
        features={"null": "bytes", "NO": {"default": "null"}, "\x1b[2J": {"clip": [None, 1e-9]}},
        max_bad_rows="0.1%",
    )
    text = render.to_yaml(job)
    assert "\x1b" not in text
    assert load(text) == job

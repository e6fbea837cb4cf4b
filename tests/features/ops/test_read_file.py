"""`read_file`."""

import dataclasses

import pytest

from beam_tfrecord.errors import BadRow
from beam_tfrecord.features.portions import portions
from beam_tfrecord.job.model import Job
from tests.features.harness import csv, run, spec_of

FEATURES = {"x": {"read_file": {}}}


@pytest.fixture
def folder(tmp_path):
    root = tmp_path / "root"
    (root / "sub").mkdir(parents=True)
    for name, content in {"a": b"\0\xff", "sub/é b": b"x" * 100, "empty": b""}.items():
        (root / name).write_bytes(content)
    (tmp_path / "root-other").write_bytes(b"outside")
    (root / "out").symlink_to(tmp_path / "root-other")
    (root / "in").symlink_to(root / "a")
    (root / "loop").symlink_to(root / "loop")
    return root


def table(folder, *cells):
    return csv(_path=str(folder / "t.csv"), x=cells)


def test_files_are_read_from_the_folder_of_the_table(folder):
    batch = table(folder, "a", "", "sub/é b", "empty", "in", "sub/../a", str(folder / "a"))
    assert run(batch, features=FEATURES)["x"] == [
        b"\0\xff",
        None,
        b"x" * 100,
        b"",
        *[b"\0\xff"] * 3,
    ]


def test_a_root_lists_and_a_default(folder):
    feature = {"read_file": {"root": str(folder)}, "separator": "|", "default": "empty"}
    assert run(csv(x=["a|in", ""]), features={"x": feature})["x"] == [[b"\0\xff"] * 2, [b""]]


@pytest.mark.parametrize(
    ("cell", "problem"),
    [
        *[
            (cell, "names no file in")
            for cell in ("nothing", "sub", "a/b", "loop", "loop/a", "loop/../out")
        ],
        *[(cell, "leads outside") for cell in ("../root-other", "out", "{}-other")],
        ("scheme://bucket/a", "leads outside"),
        ("a\0", "is not a path"),
        ("n" * 300, "is not a path"),
        ("sub/é b", "has 100 bytes; max_record_size is 99"),
    ],
)
def test_bad_paths_are_bad_rows(folder, cell, problem):
    result = run(table(folder, "a", cell.format(folder)), features=FEATURES, max_record_size=99)
    assert result["x"] == [b"\0\xff"]
    assert problem in result.bad[1]


def test_portions_are_bounded_by_the_files(folder):
    unparsed = tuple(BadRow(None, line, None, "") for line in (-1, 3, 9))
    batch = table(folder, "a", "sub/é b", "sub/é b", "nothing", "a", "sub/é b")
    batch = dataclasses.replace(batch, unparsed=unparsed, done=0.5)
    spec = spec_of(Job(features=FEATURES), batch)
    parts = list(portions(spec, batch, 102))
    assert [part.lines().tolist() for part in parts] == [[0, 1], [2, 3, 4], [5]]
    assert [[row.line for row in part.unparsed] for part in parts] == [[-1], [3], [9]]
    assert parts[0].done < parts[1].done < parts[2].done == 0.5
    assert [part.rows for part in portions(spec, batch, 1)] == [1] * 6
    assert list(portions(spec, batch, 1000)) == [batch]

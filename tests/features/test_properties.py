"""A random table gives the same records as text and as types, however it is cut."""

import datetime
import itertools
import random

import pyarrow as pa
import pytest

from beam_tfrecord.job.model import Job
from tests.features.harness import csv, parquet, run

START = datetime.datetime(1950, 1, 1)


def number_speller(chance):
    marks = chance.choice([".", ".,", ",", ",.", ", ", ".'"])
    table = str.maketrans({".": marks[0], ",": marks[1:]})
    return lambda value: (repr(value) if "e" in repr(value) else f"{value:,}").translate(table)


def random_table(chance):
    """Each column's values, and the same as cells. The last row settles every ambiguity."""
    spell = number_speller(chance)
    layout = chance.choice(["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d %b %Y"])
    kinds = {
        "whole": (
            lambda: chance.randrange(-(2**63), 2**63) >> chance.randrange(64),
            spell,
            1234567,
        ),
        "real": (lambda: round(chance.gauss(0, 3000), chance.randrange(6)), spell, 0.5),
        "ids": (lambda: float(chance.randrange(2**20)), spell, 2.0**40 + 1),
        "truth": (
            lambda: chance.random() < 0.5,
            chance.choice([str, lambda v: str(v).upper()]),
            True,
        ),
        "text": (lambda: chance.choice(["NA", "007", "1.50", "true", "é"]), str, "word"),
        "day": (
            lambda: START.date() + datetime.timedelta(chance.randrange(40_000)),
            lambda value: value.strftime(layout),
            datetime.date(2024, 1, 31),
        ),
        "time": (
            lambda: START + datetime.timedelta(chance.uniform(0, 40_000)),
            lambda value: value.strftime(layout + " %H:%M:%S.%f"),
            datetime.datetime(2024, 1, 31),
        ),
    }
    rows, values, cells = chance.randrange(1, 40), {}, {}
    for name, (make, write, last) in kinds.items():
        values[name] = [make() if chance.random() < 0.7 else None for _ in range(rows)] + [last]
        blanks = [""] if name == "text" else ["", "NA", "null"]
        cells[name] = [chance.choice(blanks) if v is None else write(v) for v in values[name]]
    return values, cells


def cut(chance, columns, make):
    rows = len(next(iter(columns.values())))
    edges = sorted({0, rows, *(chance.randrange(rows) for _ in range(4))})
    return [
        make(**{name: column[start:end] for name, column in columns.items()})
        for start, end in itertools.pairwise(edges)
    ]


OPTIONS = {
    "*": {},
    "pair": {"columns": ["real", "ids"], "default": 0, "raw": "float64"},
    "band": {"column": "real", "boundaries": [-1, 0.5, 100]},
    "unit": {"column": "whole", "clip": [-1000, 1000], "scale": "minmax"},
    "word": {"column": "text", "type": "bytes", "vocabulary": {"top": 3}},
    "hash": {"column": "whole", "hash_buckets": 97, "default": 0},
    "class": {"column": "truth", "classes": "auto"},
    "hour": {"column": "time", "time": {"unit": "s", "zone": "Asia/Kolkata"}},
}


@pytest.mark.slow
@pytest.mark.parametrize("features", [None, OPTIONS], ids=["inferred", "options"])
@pytest.mark.parametrize("seed", range(40))
def test_text_and_types_give_the_same_records(seed, features):
    chance = random.Random(seed)
    values, cells = random_table(chance)
    typed = {name: pa.array(column) for name, column in values.items()}
    expected = run(parquet(**typed), features=features)
    assert expected.bad == {}
    assert run(*cut(chance, typed, parquet), features=features).records == expected.records
    batches = cut(chance, cells, csv)
    found = run(*batches, features=features)
    assert (found.records, found.info) == (expected.records, expected.info)
    pinned = run(*batches, job=Job.model_validate(found.pinned.to_dict()))
    assert (pinned.records, pinned.info) == (expected.records, expected.info)
    assert pinned.pinned.to_dict() == found.pinned.to_dict()


def test_a_pinned_job_names_every_type_and_spelling():
    batch = csv(
        ";", a=["1.234,5"], b=["31.01.2024"], c=["007"], d=["true"], e=[""], p1=["1"], p2=["2"]
    )
    result = run(batch, features={"p": {"columns": "p*"}}, other_columns="keep")
    assert result.pinned.to_dict() == {
        "input": {"csv": {"decimal": ",", "thousands": ".", "date_order": "dmy"}},
        "features": {
            "p": {"type": "int64", "columns": ["p1", "p2"]},
            "a": {"type": "float"},
            "b": {"time": {}},
            "c": {"type": "bytes"},
            "d": {"type": "int64"},
            "e": {},
        },
    }


def test_spellings_that_differ_between_columns_are_not_pinned():
    batch = csv(";", a=["0,5"], b=["0.5"], c=["31/01/2024"], d=["01/31/2024"])
    result = run(batch)
    assert "input" not in result.pinned.to_dict()
    assert run(batch, job=result.pinned).records == result.records

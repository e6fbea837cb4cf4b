"""Each kind of job gives the bytes, the manifest and the messages that are on record."""

import pytest

from tests.golden.cases import CASES
from tests.golden.record import RECORDS, record_of

# One of each kind runs on Beam, and the others on the serial driver.
ON_BEAM = {
    "append",
    "bad-rows-shuffled",
    "csv-cuts-inside-quotes",
    "error-too-many-bad-rows",
    "fitted-several-units",
    "infer-csv",
    "python-table",
    "sequence-groups",
    "widen-late-to-text",
}


def marked(name):
    has_runner = name in ON_BEAM or name.startswith("transform-") or "--workers" in str(CASES[name])
    return pytest.param(name, marks=[pytest.mark.slow] * has_runner)


@pytest.mark.parametrize("name", list(map(marked, CASES)))
def test_a_case_gives_what_is_on_record(name, here, request):
    if name in ON_BEAM:
        request.getfixturevalue("on_beam")
    recorded = (RECORDS / f"{name}.txt").read_text("utf-8")
    assert record_of(name) == recorded, f"if that is meant: python -m tests.golden.record {name}"


def test_each_record_has_its_case():
    assert {path.stem for path in RECORDS.iterdir()} == set(CASES) > ON_BEAM

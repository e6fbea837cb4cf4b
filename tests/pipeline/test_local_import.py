"""A local run from the command line starts without the parts of Beam that it cannot use."""

import subprocess
import sys

_PROGRAM = """
import sys
from beam_tfrecord.cli.main import main

assert main(["convert", "a.csv", "-o", "out"], owns_process=True) == 0
assert not {"pandas", "pymongo", "google.cloud.bigquery"} & set(sys.modules)

import pandas
from apache_beam.io.filesystems import FileSystems

assert [FileSystems.get_filesystem(f"{s}://b/o").scheme() for s in ("gs", "s3")] == ["gs", "s3"]
"""


def test_extras_are_left_out_but_buckets_and_later_imports_work(here):
    (here / "a.csv").write_text("a\n1\n")
    ran = subprocess.run([sys.executable, "-c", _PROGRAM], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert "bson" not in ran.stderr

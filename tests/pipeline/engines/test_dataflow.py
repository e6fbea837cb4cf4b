"""Jobs are built for Dataflow, and never sent."""

import io
import json
import zipfile

import pytest

import beam_tfrecord as bt
from tests.storage.buckets import jobs


@pytest.fixture
def staged(new_bucket):
    """A bucket with the table, and Dataflow's flags, which name only our own server."""
    bucket = new_bucket("gs")
    for name, data in map(jobs.table_file, range(4)):
        bucket.put(f"in/{name}", data)
    return bucket, [
        "--runner=DataflowRunner",
        "--project=made-up",
        "--region=nowhere",
        "--no_auth",
        f"--dataflow_endpoint={bucket.proxy.url.replace('127.0.0.1', 'localhost')}",
        f"--temp_location={bucket / 'tmp'}",
        f"--staging_location={bucket / 'staging'}",
        "--experiments=disable_logging_submission_environment",  # Saves a `pip freeze`.
    ]


@pytest.mark.parametrize("kind", jobs.KINDS)
def test_each_kind_of_job_builds_in_a_dry_run(staged, kind):
    bucket, flags = staged
    assert jobs.convert(kind, bucket / "in", bucket / "out", [*flags, "--dry_run=True"]) is None
    assert {call.method for call in bucket.proxy.calls} == {"GET"}


def test_a_template_holds_our_package(staged):
    bucket, flags = staged
    flags.append(f"--template_location={bucket / 'template'}")
    assert jobs.convert("plain", bucket / "in", bucket / "out", flags) is None
    files = bucket.contents()
    (pool,) = json.loads(files["template"])["environment"]["workerPools"]
    (ours,) = [one for one in pool["packages"] if one["name"].startswith("beam_tfrecord-")]
    wheel = files[ours["location"].partition(f"{bucket.name}/")[2]]
    with zipfile.ZipFile(io.BytesIO(wheel)) as archive:
        names = archive.namelist()
        (metadata,) = [archive.read(name) for name in names if name.endswith("/METADATA")]
    assert {"beam_tfrecord/api.py", "beam_tfrecord/codec/_kernel.abi3.so"} < set(names)
    assert b"Requires-Dist: crc32c" in metadata and b"tensorflow" not in metadata


def test_a_local_path_is_caught_before_anything_is_staged(staged, tmp_path):
    bucket, flags = staged
    with pytest.raises(bt.JobError, match="is on this machine, and the workers of DataflowRunner"):
        jobs.convert("plain", bucket / "in", tmp_path, [*flags, "--dry_run=True"])
    assert list(tmp_path.iterdir()) == []

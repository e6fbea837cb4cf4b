"""Plans 100,000 files of 100 MB in a simulated bucket, and builds the job for Dataflow.

Nothing is sent anywhere. `make bench-plan` prints a Markdown table; each row is a new process.
"""

import argparse
import collections
import io
import multiprocessing
import os
import re
import threading
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from beam_tfrecord import storage
from beam_tfrecord.job.model import Job
from beam_tfrecord.pipeline.quiet import import_beam
from beam_tfrecord.storage.objects import ObjectStore
from beam_tfrecord.storage.service import Fetched, StoreFault
from benchmarks import workloads

ROWS_IN_100_MB = {"parquet": 1_200_000, "csv": 408_000}
PAGE = 1000
DATAFLOW = [
    "--runner=DataflowRunner",
    "--project=made-up",
    "--region=nowhere",
    "--temp_location=gs://simulated/tmp",
    "--dry_run=True",
    "--no_auth",
    "--experiments=disable_logging_submission_environment",
]


class SimulatedService:
    """A bucket whose input files are all the same bytes. It counts requests, and has no latency."""

    def __init__(self, content, files, suffix):
        self._content, self._files, self._suffix = content, files, suffix
        self._written = {}
        self._lock = threading.Lock()
        self.counts = collections.Counter()

    def _count(self, **amounts):
        with self._lock:
            self.counts.update(amounts)

    def _bytes(self, address):
        is_input = address.key.startswith("in/") and address.key.endswith(self._suffix)
        return self._content if is_input else self._written[address.key]

    def fault(self, error):
        return StoreFault.MISSING if isinstance(error, KeyError) else StoreFault.OTHER

    credentials_advice = ""

    def head(self, address):
        self._count(head=1)
        return storage.Entry(str(address), len(self._bytes(address)), "1")

    def list(self, prefix, recursive):
        self._count(list=1)
        for number in range(self._files if prefix.key == "in/" else 0):
            self._count(list=number > 0 and number % PAGE == 0)
            name = f"{prefix}day-{number // PAGE:03}/part-{number:06}.{self._suffix}"
            yield storage.Entry(name, len(self._content), str(1_700_000_000_000_000 + number))

    def get(self, address, start, end):
        self._count(get=1)
        data = self._bytes(address)[start:end]
        self._count(fetched=len(data))
        return Fetched(data, frozenset())

    def put(self, address, data):
        self._count(put=1, stored=len(data))
        self._written[address.key] = data

    def begin_upload(self, address):
        return _Upload(self, address)


class _Upload(io.BytesIO):
    def __init__(self, service, address):
        self._service, self._address = service, address

    send = io.BytesIO.write

    def finish(self):
        self._service.put(self._address, self.getvalue())


def make_file(suffix):
    rows, sink = ROWS_IN_100_MB[suffix], io.BytesIO()
    table = pa.table(workloads.clicks(np.random.default_rng(0), 0, rows, rows))
    if suffix == "csv":
        pyarrow.csv.write_csv(table, sink, pyarrow.csv.WriteOptions(quoting_style="none"))
    else:
        pyarrow.parquet.write_table(table, sink, row_group_size=rows // 4)
    return sink.getvalue()


def peak_mb():
    """Since the last call."""
    peak_kib = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    Path("/proc/self/clear_refs").write_text("5")
    return int(peak_kib) * 1024 / 1e6


def plan(content, files, suffix, shuffle):
    import_beam()
    from beam_tfrecord.pipeline import runners
    from beam_tfrecord.pipeline.convert import ConvertToTFRecord
    from beam_tfrecord.pipeline.options import parse_options
    from beam_tfrecord.plan.planner import plan_conversion
    from beam_tfrecord.storage import objects

    service = SimulatedService(content, files, suffix)
    objects.store_for = lambda path, options: ObjectStore(service)
    job = Job(
        input={"paths": ["gs://simulated/in"]},
        output={"path": "gs://simulated/out", "shuffle": shuffle},
    )
    peak_mb()  # Forgets what it took to receive the file.
    before, start, cpu = peak_mb(), time.perf_counter(), time.process_time()
    with runners.open_pipeline(parse_options(DATAFLOW), None) as pipeline:
        planned = plan_conversion(job)
        _ = pipeline | ConvertToTFRecord._planned(planned)
        graph = pipeline.run().job.proto_pipeline
    counts = service.counts
    return [
        f"{files:,} {suffix}, {files * len(content) / 1e12:.1f} TB",
        "shuffled" if shuffle else "plain",
        f"{len(planned.units):,}",
        f"{time.perf_counter() - start:.0f} s ({time.process_time() - cpu:.0f} s of CPU)",
        f"{peak_mb() - before:,.0f} MB",
        ", ".join(f"{counts[call]:,} {call}" for call in ("list", "head", "get", "put")),
        f"{counts['fetched'] / 1e6:,.0f} MB",
        f"{counts['stored'] / 1e6:,.1f} MB",
        f"{graph.ByteSize() / 1e3:,.0f} kB",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=100_000)
    parser.add_argument("--formats", nargs="+", choices=ROWS_IN_100_MB, default=["parquet"])
    arguments = parser.parse_args()
    # Should any of Google's code look for its services after all, it finds none.
    os.environ.update(STORAGE_EMULATOR_HOST="http://127.0.0.1:0", NO_GCE_CHECK="true")
    header = "input|job|units|time|memory added|storage calls|fetched|plan stored|job graph"
    for cells in (header.split("|"), ["---"] * 9):
        print("| " + " | ".join(cells) + " |")
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for suffix in arguments.formats:
            content = pool.apply(make_file, [suffix])
            for shuffle in (False, True):
                cells = pool.apply(plan, [content, arguments.files, suffix, shuffle])
                print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()

"""Peak memory on lopsided inputs, each at one size and at ten times that.

`make bench-memory` prints a Markdown table. Inputs are made, and jobs run, in processes of their
own, since a child inherits the peak memory of its parent.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from benchmarks.measure import measure

LIMIT_MB = 500
COMMAND = [sys.executable, "-m", "beam_tfrecord"]
BATCHES = """
import sys
from beam_tfrecord import Dataset
for _ in Dataset(sys.argv[1]).batches(256, shuffle=sys.argv[2] == "shuffled", fill={"*": 0}): pass
"""
VECTORS = {"features": {"vector": {"type": "float", "shape": [1024], "default": 0}}}
STEPS = {"feature_lists": {"item": "int64", "price": "float"}}
GROUP = {"key": ["user"], "order_by": ["time"]}


class Case(NamedTuple):
    """Converts an input of `benchmarks.lopsided`; or, with `reader`, measures that on the result.

    Attributes:
        refusal: What the error must say, if the job is to fail.
    """

    title: str
    input: str
    job: dict | None = None
    reader: tuple[str, ...] = ()
    refusal: str | None = None


CASES = {
    "export": Case(
        "`export` of 200,000 rows with one value among 1,000 columns",
        "sparse",
        reader=(*COMMAND, "export", "out", "-o", "table.parquet"),
    ),
    "batches": Case(
        "`batches` of the same", "sparse", reader=(sys.executable, "-c", BATCHES, "out", "plain")
    ),
    "shuffled": Case(
        "`batches` of the same, shuffled",
        "sparse",
        reader=(sys.executable, "-c", BATCHES, "out", "shuffled"),
    ),
    "stats": Case("`stats` of the same", "sparse", reader=(*COMMAND, "stats", "out")),
    "vectors": Case("120,000 null vectors, `{shape: [1024], default: 0}`", "vectors", VECTORS),
    "fixed": Case("the same as fixed-size lists", "fixed_vectors", VECTORS),
    "csv": Case("the same from CSV", "csv_vectors", VECTORS),
    "lists": Case("500,000 empty lists, then 1,000 of 50,000 values", "late_lists"),
    "texts": Case("500,000 short strings, then 1,000 of 400 kB", "late_texts"),
    "group": Case(
        "one group of 3M rows, `max_steps: 100`",
        "one_group",
        {**STEPS, "group": {**GROUP, "max_steps": 100}},
    ),
    "refused": Case(
        "the same with no `max_steps`, refused at a `max_record_size` of 32MB",
        "one_group",
        {**STEPS, "group": GROUP, "max_record_size": "32MB"},
        refusal='the group "user" = 7',
    ),
}


def _command(case, scale, environment):
    """Makes what the case needs in the current folder, unless the case before left it there."""
    source = Path(f"{case.input}-{scale}")
    if not source.exists():
        for old in Path().iterdir():
            shutil.rmtree(old) if old.is_dir() else old.unlink()
        make = [sys.executable, "-m", "benchmarks.lopsided", case.input, str(scale), source]
        subprocess.run(make, check=True, env=environment)
    if case.reader:
        if not Path("out").exists():
            shutil.copytree(source, "out")
        return case.reader
    shutil.rmtree("out", ignore_errors=True)
    Path("job.yaml").write_text(json.dumps(case.job or {}))
    return [*COMMAND, "convert", source, "--config", "job.yaml", "-o", "out"]


def _peak_mb(case, scale, environment):
    command = _command(case, scale, environment)
    if case.refusal:  # The shell turns the error that is due into success.
        command = ["sh", "-c", '! "$@" 2>&1', "sh", *command]
    try:
        usage = measure(command, sorted(os.sched_getaffinity(0))[:2], environment)
    except subprocess.CalledProcessError as error:
        sys.exit(f"{case.title}: exit code {error.returncode}\n{error.stderr}")
    if case.refusal and case.refusal not in usage.printed:
        sys.exit(f"{case.title}: failed in another way\n{usage.printed}")
    print(f"{case.title}, {scale}x: {usage.peak_mb:.0f} MB, {usage.cpu:.1f} s", file=sys.stderr)
    return usage.peak_mb


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--scales", nargs="+", type=int, default=[1, 10])
    args = parser.parse_args()
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).resolve().parent.parent)}
    peaks = {name: [] for name in args.only}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for scale in args.scales:
            for name, found in peaks.items():
                found.append(_peak_mb(CASES[name], scale, environment))
    print("| case |", *(f"{scale}x |" for scale in args.scales), f"under {LIMIT_MB} MB |")
    print("| --- " * (len(args.scales) + 2) + "|")
    for name, found in peaks.items():
        verdict = "yes" if max(found) < LIMIT_MB else "**no**"
        print(f"| {CASES[name].title} |", *(f"{peak:,.0f} MB |" for peak in found), f"{verdict} |")


if __name__ == "__main__":
    main()

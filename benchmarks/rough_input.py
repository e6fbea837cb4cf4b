"""What rough input costs, as ratios of CPU time in one run: `python -m benchmarks.rough_input`.

Bad rows against good ones, a run whose limit is lost against one that reads everything, and files
that each add a column against fewer such files.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import measure

FILES = 4
FEW, MANY = 100, 1000
ALLOW_ALL = ("--feature", "*={}", "--feature", "I1=int64", "--max-bad-rows", "100%")
WIDENING_JOBS = {
    "plain": (),
    "with defaults and a split": (
        *("--feature", "id=int64", "--feature", "c*={default: 0}"),
        *("--set", "split.fractions={train: 0.8, eval: 0.2}"),
    ),
}


def write_inputs(folder, rows):
    """In the spoilt tables every second row is bad, and no two bad cells are alike."""
    # Imported here, as the measuring process must stay small.
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.csv
    import pyarrow.parquet

    from benchmarks.workloads import clicks

    def write(name, number, table):
        (folder / name).mkdir(exist_ok=True)
        suffix = name.rpartition("-")[2]
        path = folder / name / f"part-{number:04}.{suffix}"
        if suffix == "parquet":
            pyarrow.parquet.write_table(table, path)
        else:
            options = pyarrow.csv.WriteOptions(quoting_style="none", quoting_header="none")
            pyarrow.csv.write_csv(table, path, options)
        return path

    each = rows // FILES
    for number in range(FILES):
        columns = clicks(np.random.default_rng(number), number * each, each, rows)
        # The first rows are sound, so that the dialect is detected as for the good table.
        is_bad = (np.arange(each) % 2 == 1) & (np.arange(each) > 1000)
        junk = pc.binary_join_element_wise("x", pa.array(np.arange(each)).cast(pa.string()), "")
        spoilt = columns | {"I1": pc.if_else(is_bad, junk, columns["I1"].cast(pa.string()))}
        for suffix in ("csv", "parquet"):
            write(f"good-{suffix}", number, pa.table(columns))
            write(f"cell-{suffix}", number, pa.table(spoilt))
            if not number:
                write(f"tiny-{suffix}", number, pa.table(columns).slice(0, 100))
        marked = columns | {"C1": pc.if_else(is_bad, "a@b", columns["C1"])}
        path = write("width-csv", number, pa.table(marked))
        path.write_bytes(path.read_bytes().replace(b"@", b","))
    for files in (FEW, MANY):
        for number in range(files):
            table = pa.table({"id": np.arange(10) + 10 * number, f"c{number}": np.arange(10)})
            for suffix in ("csv", "parquet"):
                write(f"{files}-{suffix}", number, table)


def report(folder):
    def cpu(name, *flags, fails=False):
        command = [sys.executable, "-m", "beam_tfrecord", "convert", folder / name]
        command += ["-o", folder / "out", *flags]
        if fails:
            command = ["sh", "-c", '"$@" 2>&1 | grep -q "this is the first of"', "sh", *command]
        usage = measure(command, sorted(os.sched_getaffinity(0))[:2], os.environ)
        shutil.rmtree(folder / "out", ignore_errors=True)
        return usage.cpu

    for suffix, faults in {"csv": ("cell", "width"), "parquet": ("cell",)}.items():
        start = min(cpu(f"tiny-{suffix}", *ALLOW_ALL) for _ in range(2))
        good = cpu(f"good-{suffix}", *ALLOW_ALL) - start
        print(f"{suffix}: {start:.1f} s to start, which is left out below; good rows {good:.1f} s")
        for fault in faults:
            half_bad = cpu(f"{fault}-{suffix}", *ALLOW_ALL) - start
            print(f"  a row with a bad {fault}: {2 * half_bad / good - 1:.1f} x a good row")
        lost = cpu(f"cell-{suffix}", *ALLOW_ALL[:-1], "1%", fails=True) - start
        print(f"  failing on a limit of 1%: {lost / good:.2f} x converting the good rows")
        for job, flags in WIDENING_JOBS.items():
            few, many = (cpu(f"{files}-{suffix}", *flags) for files in (FEW, MANY))
            print(
                f"  {MANY:,} files that each add a column, {job}: {many / few:.1f} x {FEW} files "
                f"({many:.1f} s and {few:.1f} s, with the start)"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--write", type=Path, help="only write the inputs, into this folder")
    given = parser.parse_args()
    if given.write:
        write_inputs(given.write, given.rows)
        return
    with tempfile.TemporaryDirectory() as folder:
        writer = [sys.executable, "-m", __spec__.name, "--rows", str(given.rows), "--write", folder]
        subprocess.run(writer, check=True)
        report(Path(folder))


if __name__ == "__main__":
    main()

"""Measures us beside the peers and the floor, and prints Markdown tables. Run by `make bench`."""

import argparse
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.bench import HOME, OURS, PEERS_PYTHON, Bench, DifferentValues, untimed
from benchmarks.figures import FIGURES, USUAL

_VERSIONS = (
    "import sys, importlib.metadata as m;"
    "print(*(f'{name} {m.version(name)}' for name in sys.argv[1:]), sep=', ')"
)


def parse_arguments():
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
    add = parser.add_argument
    usual = [figure.__name__ for figure in USUAL]
    add("--only", nargs="+", choices=FIGURES, default=usual, help="the figures to measure")
    add("--scale", type=float, default=1, help="multiplies all row counts")
    add("--repeats", type=int, default=3, help="runs of ours and of the floor (3)")
    add(
        "--peer-repeats",
        type=int,
        default=1,
        help="runs of 1.0.0 and the peers, at most --repeats (1)",
    )
    add("--whole-peers", action="store_true", help="give slow peers all the rows, not a slice")
    add("--cores", type=int, default=2, help="how many cores everything runs on (2)")
    add("--fresh-data", action="store_true", help="generate the data again; it is kept otherwise")
    return parser.parse_args()


def print_table(header, rows):
    for cells in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(cells) + " |")
    print()


def print_setting(bench):
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    ours = untimed(sys.executable, "-c", _VERSIONS, "apache-beam", "pyarrow")
    theirs = untimed(
        PEERS_PYTHON,
        "-c",
        _VERSIONS,
        "tensorflow-transform",
        "tfx-bsl",
        "apache-beam",
        "tensorflow",
        "pandas",
    )
    print(f"- Machine: {len(bench.cores)} cores of {model[1] if model else platform.machine()}")
    print(
        f"- Python {platform.python_version()}, {untimed(*OURS, '--version').strip()}, {ours}",
        end="",
    )
    print(f"- Peers: {theirs}", end="")
    print(f"- Scale: {bench.scale:g}\n")


def report(bench, rows):
    print_table(["figure", "ours", "against", "ratio"], rows)
    print_table(
        ["input", "run", "runs", "wall s", "CPU s", "peak MB", "output MB"],
        [
            [
                *(data, who, str(len(run.samples)), f"{run.wall:.2f}", f"{run.cpu:.2f}"),
                f"{run.peak_mb:,.0f}",
                f"{run.output_bytes / 1e6:,.0f}" if run.shards else "",
            ]
            for (data, who), run in sorted(bench.results.items())
            if run.samples
        ],
    )
    if bench.checked:
        print("The same values as ours:\n", *(f"- {what}" for what in bench.checked), sep="\n")


def measure_figures(bench, names, repeats):
    """The rows of each figure that could be measured. A round runs everything once, in turn."""
    rows = dict.fromkeys(names)
    for bench.round in range(1, repeats + 1):
        for name in list(rows):
            try:
                rows[name] = list(FIGURES[name](bench))
                continue
            except subprocess.CalledProcessError as error:
                problem = f"{shlex.join(error.cmd)}\n{error.stderr[-2000:]}"
            except DifferentValues as error:
                problem = str(error)
            print(f"{name} failed: {problem}", file=sys.stderr)
            shutil.rmtree(bench.output, ignore_errors=True)
            del rows[name]
    return rows


def main():
    arguments = parse_arguments()
    if arguments.fresh_data:
        shutil.rmtree(HOME / "data", ignore_errors=True)
    cores = sorted(os.sched_getaffinity(0))[: arguments.cores]
    bench = Bench(cores, arguments.scale, arguments.peer_repeats, arguments.whole_peers)
    bench.scratch.mkdir(parents=True)
    try:
        bench.warm_up()
        rows = measure_figures(bench, arguments.only, arguments.repeats)
    finally:
        shutil.rmtree(bench.scratch)
    print_setting(bench)
    report(bench, [row for figure in rows.values() for row in figure])
    if "transform" in rows:
        print(f"\nThe chart is {HOME / 'speed.svg'}")
    if failed := [name for name in arguments.only if name not in rows]:
        sys.exit(f"not measured: {', '.join(failed)}")


if __name__ == "__main__":
    main()

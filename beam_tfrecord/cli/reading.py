"""The arguments of the commands that read records. Their code is loaded when one runs."""

import argparse
import importlib
from typing import Any

_PATH_HELP = "a dataset folder, or any TFRecord file, folder or glob"
_SHOWN_RECORDS = 5


def _count(text: str) -> int:
    if not (text.isascii() and text.isdigit()):
        raise argparse.ArgumentTypeError(f"expected a number of records, not {text!r}")
    return int(text)


def _add(subparsers: Any, name: str, summary: str) -> argparse.ArgumentParser:
    def run(args: argparse.Namespace) -> int:
        return int(getattr(importlib.import_module("beam_tfrecord.cli.reports"), name)(args))

    parser: argparse.ArgumentParser = subparsers.add_parser(
        name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.", allow_abbrev=False
    )
    parser.add_argument("path", metavar="PATH", help=_PATH_HELP)
    parser.set_defaults(run=run)
    return parser


def add_commands(subparsers: Any) -> None:
    head = _add(subparsers, "head", "show the first records")
    amount = head.add_mutually_exclusive_group()
    amount.add_argument("-n", type=_count, help=f"how many (default {_SHOWN_RECORDS})")
    amount.add_argument("--all", action="store_true", help="show every record")
    head.add_argument("--json", action="store_true", help="one object a line, with nothing cut")
    head.set_defaults(default_n=_SHOWN_RECORDS)

    info = _add(subparsers, "info", "show the splits, shards, counts and features")
    info.add_argument("--json", action="store_true", help="print JSON, which also lists the shards")

    _add(subparsers, "verify", "check every CRC, count and checksum")

    stats = _add(subparsers, "stats", "compute statistics by feature and split")
    stats.add_argument("--json", action="store_true", help="print every figure as JSON")
    stats.add_argument("--html", metavar="FILE", help="write a self-contained page with charts")

    export = _add(subparsers, "export", "turn the records back into a table")
    export.add_argument("-o", "--output", metavar="FILE", required=True, help=".parquet or .jsonl")

    for parser in (head, stats, export):
        parser.add_argument("--split", metavar="NAME", help="read only this split")

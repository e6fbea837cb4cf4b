"""Runs a case of the corpus, and writes down all that a user could see of it.

`python -m tests.golden.record NAME...` records those cases again; a name can be a pattern.
"""

import base64
import contextlib
import fnmatch
import hashlib
import io
import json
import logging
import re
import shlex
import sys
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import beam_tfrecord as bt
from beam_tfrecord.cli.main import main
from tests import judge
from tests.golden.cases import CASES

RECORDS = Path(__file__).with_name("records")
WIDTH = 160
SHOWN_BYTES = 1500
COMPRESSED = (".tfrecord.gz", ".tfrecord.zz")
# What differs between machines, runs and releases.
VARYING = {
    r" in [0-9.]+ s$": " in * s",
    r'"seconds": [0-9.]+': '"seconds": *',
    r'"encoder": "[^"]*"': '"encoder": *',
}
# What differs between versions of the compressor.
COMPRESSED_SIZES = {r"(shards?), [0-9.,]+ (bytes|kB|MB)": r"\1, * bytes"}


def digest(data):
    return f"{len(data)} bytes, sha256 {hashlib.sha256(data).hexdigest()[:16]}"


def indented(lines, mark=""):
    return [f"  {mark}{line}".rstrip() for line in lines]


def folded(value, label=""):
    """JSON, with each part on one line if it fits."""
    line = label + json.dumps(value, ensure_ascii=False)
    if len(line) <= WIDTH or not isinstance(value, dict | list):
        return [line]
    parts = value.items() if isinstance(value, dict) else enumerate(value)
    return [label.rstrip(), *indented(x for key, part in parts for x in folded(part, f"{key}: "))]


def manifest_lines(folder):
    manifest = judge.manifest(folder)
    for run in manifest["runs"]:
        run.update(version="*", fingerprint="*")
    for entry in manifest["inputs"]:
        entry.update(stamp="*")
    shards = [shard for split in manifest["splits"].values() for shard in split["shards"]]
    for entry in [*shards, *manifest["files"]]:
        if entry["file"].endswith(COMPRESSED) or entry["file"].startswith("rejected/"):
            entry.update(bytes="*", crc32c="*")  # Rejected rows hold their file's full path.
    if manifest.get("source_schema"):
        schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(manifest["source_schema"])))
        notes = {key.decode(): note.decode() for key, note in (schema.metadata or {}).items()}
        manifest["source_schema"] = [", ".join(f"{f.name} {f.type}" for f in schema), notes]
    placed = json.loads(placeless(json.dumps(manifest, ensure_ascii=False)))
    return [line for key, value in placed.items() for line in folded(value, f"{key}: ")]


def placeless(text):
    return text.replace(str(Path.cwd()), "$HERE")


def file_lines(path):
    if path.name == "manifest.json":
        return [f"{path}:", *indented(manifest_lines(path.parent))]
    if path.name.endswith(COMPRESSED):
        records = judge.payloads(path)
        joined = b"".join(len(record).to_bytes(8) + record for record in records)
        return [f"{path}: {len(records)} records, inflated {digest(joined)}"]
    if path.suffix == ".parquet":
        table = pq.read_table(path)
        rows = table.to_pylist()
        types = [f"{field.name} {field.type}" for field in table.schema]
        values = json.dumps(rows, default=str).encode()
        return [f"{path}: {len(rows)} rows, as JSON {digest(values)}", *indented(types)]
    if path.suffix == ".tfrecord":
        return [f"{path}: {digest(path.read_bytes())}"]
    text = placeless(path.read_bytes().decode())
    is_shown = len(text) < SHOWN_BYTES and path.parent.name != "vocabularies"
    return [f"{path}: {digest(text.encode())}", *indented(text.splitlines() if is_shown else [])]


def write(files):
    for name, content in files.items():
        path, data = Path(name), content() if callable(content) else content
        path.parent.mkdir(parents=True, exist_ok=True)
        if data is None:
            path.unlink()
        else:
            path.write_bytes(data.encode() if isinstance(data, str) else data)
    return [f"# files: {', '.join(files)}"]


def command(line):
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main(shlex.split(line))
    printed, told = (stream.buffer.getvalue().decode().splitlines() for stream in (out, err))
    return [f"$ {line}", *indented(printed, "| "), *indented(told, "! "), f"  exit {status}"]


def call(function):
    lines, logger, handler = [], logging.getLogger("beam_tfrecord"), logging.Handler()
    handler.emit = lambda entry: lines.append(f"! {entry.levelname}: {entry.getMessage()}")
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        lines.append(f"returns {function()!r}")
    except bt.Error as error:
        lines.extend(f"raises {type(error).__name__}: {error}".splitlines())
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
    return ["$ (Python)", *indented(lines)]


def record_of(name):
    """Runs a case in the working directory, which must be empty."""
    lines, given = [], set()
    for step in CASES[name]:
        if isinstance(step, dict):
            given.update(map(Path, step))
            lines += write(step)
        else:
            lines += command(step) if isinstance(step, str) else call(step)
    made = sorted(path for path in Path().rglob("*") if path.is_file() and path not in given)
    lines += ["", *(line for path in made for line in file_lines(path))]
    text = placeless("\n".join(lines).rstrip() + "\n")
    is_compressed = any(path.name.endswith(COMPRESSED) for path in made)
    for pattern, stand_in in (VARYING | (COMPRESSED_SIZES if is_compressed else {})).items():
        text = re.sub(pattern, stand_in, text, flags=re.MULTILINE)
    return text


def record_again(patterns):
    for pattern in patterns:
        for name in fnmatch.filter(CASES, pattern) or sys.exit(f"no case is named {pattern}"):
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                text = record_of(name)
            (RECORDS / f"{name}.txt").write_text(text, "utf-8")


if __name__ == "__main__":
    record_again(sys.argv[1:] or sys.exit(__doc__))

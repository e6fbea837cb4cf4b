"""The corpus: for each name, its input files and then its steps.

A step is a command line, files to write (None deletes one), or a function that calls the Python API.
"""

from pathlib import Path

import pandas as pd
import pyarrow as pa

import beam_tfrecord as bt
from beam_tfrecord.protos import Example
from tests.golden import inputs

PEOPLE = {"in.csv": inputs.PEOPLE}
OPTIONS = {"in.csv": inputs.OPTIONS}
FEW = {"in.csv": inputs.events(400)}
MANY = {"in.csv": inputs.events(100_000)}
NESTED = {"in.parquet": inputs.NESTED}
TYPED = {"in.parquet": inputs.TYPED}
CLICKS = {"in.parquet": inputs.CLICKS}
CLICKS_CSV = {"in.csv": lambda: inputs.csv(inputs.click_columns())}
CONVERT = "convert in.csv -o out"
HEAD = "head out --json"
REAL_JOB = """
features: {label: int64, "i*": {default: 0, scale: zscore}, "c*": {default: "", vocabulary: {top: 150}}}
split: {fractions: {train: 0.8, eval: 0.2}}
output: {shuffle: true, compression: gzip}
"""
FITTED = "features: {id: int64, price: {scale: zscore}, item: {scale: minmax}, user: {vocabulary: {top: 50}}, part: {classes: auto}}\n"
SESSIONS = "feature_lists: {item: int64, price: {type: float, default: 0}}\ngroup: {key: [user], order_by: [-day], max_steps: 10}\n"


def text(content, flags=""):
    """One small CSV file, and the values that it gives."""
    return [{"in.csv": content}, f"{CONVERT} {flags}".strip(), HEAD]


def job(files, yaml, *then, flags=""):
    source = next(iter(files))
    return [
        files | {"job.yaml": yaml},
        f"convert {source} -c job.yaml -o out {flags}".strip(),
        *then,
    ]


def options(features, **files):
    return job(OPTIONS | files, f"features: {features}", HEAD)


def refused(content, flags=""):
    return text(content, flags)[:2]


def run_pipeline(build):
    import apache_beam as beam

    with beam.Pipeline(argv=["--runner=FnApiRunner"]) as pipeline:
        build(beam, pipeline)


def collected(build):
    """What a transform gives, in sorted order."""

    def keep(elements):
        Path("collected.txt").write_text("".join(sorted(f"{e!a}\n" for e in elements)))

    run_pipeline(lambda beam, p: build(beam, p) | beam.combiners.ToList() | beam.Map(keep))


def frame():
    return pd.DataFrame({"n": [1, 2, 3], "x": [0.5, None, 2.0], "word": ["a", None, "é"], "kind": pd.Categorical(["p", "q", "p"])})  # fmt: skip


def batches(**settings):
    found = bt.Dataset("out").batches(64, split="train", fill={"price": -1}, **settings)
    return [(len(b["id"]), b["id"][:4].tolist(), b["price"][:2].tolist()) for b in found]


def ready_record(number):
    record = Example()
    record.features.feature["n"].int64_list.value.append(number)
    return record


ROWS = [{"n": 1, "x": 0.5, "tags": ["a", "b"], "at": {"city": "Oslo"}}, {"n": 2, "tags": []}]

# fmt: off
CASES = {
    # CSV
    "csv-plain": text(inputs.PEOPLE),
    "csv-semicolons": text("ort;preis;tag\r\nKöln;1.234,5;31.01.2024\r\nBonn;0,5;01.02.2024\r\n"),
    "csv-tabs": text('a\tb\n5" nail\t1\n"x\t2\n'),
    "csv-pipes-padded": text("a | b\n1 | x y\n2 | z\n"),
    "csv-quotes": text('a,b\n1,"two\nlines"\n2,"say ""hi"""\n\n3,""\n'),
    "csv-escapes": text('a,b\n1,"say \\"hi\\", then"\n2,C:\\temp\n'),
    "csv-title": text("Sales report\nmade on Monday\n\nshop,sold,left\nA,1,2\nB,3,4\nTotal,4,6\n"),
    "csv-no-header": text("1,2.5\n3,4.5\n5,6\n"),
    "csv-odd-names": text(" a ,,a,é.b\n1,2,3,4\n"),
    "csv-declared-dialect": text("#c\n1:'a:b'\n-:c\n", "--set 'input.csv={delimiter: \":\", quote: \"\\x27\", comment: \"#\", header: false, column_names: [n, s], null_values: [\"-\"]}'"),
    "csv-utf8-mark": text(inputs.PEOPLE.encode("utf-8-sig")),
    "csv-utf16": text(b"\xff\xfe" + inputs.PEOPLE.encode("utf-16-le")),
    "csv-windows-1252": text("city,n\nSão Paulo,1\nZürich,2\n".encode("cp1252")),
    "csv-gbk": text("城市,n\n北京,1\n上海,2\n".encode("gbk"), "--set input.csv.encoding=gbk"),
    "csv-numbers": text('a,b,c,d,e,f\n+3,18446744073709551615,1e-3,"1,234,567",007,16777217.5\n−3,0,inf,12,0x10,NULL\n'),
    "csv-times": text("a,b,c,d\n2024-01-31T09:30:15.123+01:00,31 Jan 2024,9:30 PM,1/31/24\n2024-02-01 00:00Z,1 Feb 1970,09:30:15,2/1/69\n"),
    "csv-compressed": [{"in/a.csv.gz": inputs.GZIP, "in/b.csv.bz2": inputs.BZ2, "in/c.csv.xz": inputs.XZ, "in/d.csv.zst": inputs.ZSTD}, "convert in -o out"],
    "csv-cuts-inside-quotes": [{"in.csv": lambda: "n,s\n" + "".join(f'{n},"{n},x\n{n + 1},y\n"\n' for n in range(20_000))}, f"{CONVERT} --num-shards 5"],
    # Parquet and folders
    "parquet-types": [TYPED, "convert in.parquet -o out", HEAD],
    "parquet-nested": [NESTED, "convert in.parquet -o out", HEAD],
    "parquet-row-groups": [CLICKS, "convert in.parquet -o out --num-shards 3"],
    "parquet-with-csv": [{"in/a.parquet": inputs.EVENTS, "in/b.csv": inputs.events(400)}, "convert in -o out"],
    "folder-hive": [{"in/day=2025-01-01/hour=07/a.csv": "n\n1\n", "in/day=2025-01-02/hour=__HIVE_DEFAULT_PARTITION__/a.csv": "n\n2\n", "in/_SUCCESS": ""}, "convert in -o out", HEAD],
    "folder-mixed-columns": [{"in/a.csv": "a,b\n1,x\n", "in/b.csv": "c,a\ntrue,2.5\n", "in/empty.csv": ""}, "convert 'in/*.csv' -o out", HEAD],
    "folder-skipped-files": [{"in/a.csv": "a,b\n1,x\n", "in/README.md": "# Data\n", "in/_old.csv": "a,b\n2,y\n"}, "convert in -o out"],
    # Features
    "feature-types": options("{n: float, x: bytes, label: {column: p1, type: int64, required: true}}"),
    "feature-defaults": options("{n: {default: -1}, x: {default: 0.5}, word: {default: none}, tags: {separator: '|', default: []}}"),
    "feature-patterns": job(OPTIONS, "features: {'p*': float}\nother_columns: keep\nexclude: [p4, v*, at]", HEAD),
    "feature-packed": options("{pixels: {columns: 'p*', shape: [2, 2], raw: uint8}, pair: {columns: [n, x], default: [0, 9]}}"),
    "feature-vectors": options("{vector: {shape: [2]}, half: {column: vector, raw: float16}, exact: {column: x, raw: float64}}"),
    "feature-time": options("{at: {time: {format: '%d.%m.%Y %H:%M', zone: Europe/Berlin, unit: s}}, p1: {time: {format: epoch_s, unit: ms}}}"),
    "feature-numbers": options("{n: {clip: [5, 20]}, x: {log1p: true}, p1: {boundaries: [1, 9]}}"),
    "feature-scale": options("{n: {scale: zscore, default: 0}, x: {scale: minmax, clip: [0, null]}, all: {columns: 'p*', scale: zscore}}"),
    "feature-ids": options("{word: {classes: [dog, cat]}, n: {classes: auto}, tags: {separator: '|', vocabulary: {min_count: 2}}, p1: {hash_buckets: 97}, at: {type: bytes, hash_buckets: 4096}}"),
    "feature-vocabulary-file": options("{word: {vocabulary: {file: words.txt}}}", **{"words.txt": "bird\ndog\n"}),
    "feature-read-file": job({"in.csv": "path,n\na.bin,1\nb.bin,2\n", "images/a.bin": b"\x89PNG", "images/b.bin": b""}, "features: {image: {column: path, read_file: {root: images}}}", HEAD),
    "feature-hashed-clicks": job(CLICKS, "features: {'i*': {default: 0, log1p: true}, 'c*': {default: '', hash_buckets: 4096}}"),
    "fitted-several-units": job(MANY, FITTED + "split: {fractions: {train: 0.9, eval: 0.1}}", flags="--num-shards 7"),
    "fitted-several-batches": job(MANY, FITTED),
    "fitted-from": job(FEW | {"new.csv": inputs.events(400, seed=1)}, FITTED, "convert new.csv -c job.yaml -o new --set fitted_from=out"),
    "widen-late-to-float": [{"in.csv": inputs.events(40_000, last="1,u1,2025-01-01 09:30,1,2.5,test\n")}, f"{CONVERT} --num-shards 4"],
    "widen-late-to-text": [{"in.csv": lambda: "a,b\n" + "".join(f"{'12 kg' if n == 41_234 else n},{n}\n" for n in range(60_000))}, f"{CONVERT} --num-shards 4 --shuffle"],
    "real-job-parquet": job(CLICKS, REAL_JOB),
    "real-job-csv": job(CLICKS_CSV, REAL_JOB),
    "real-job-several-units": job(CLICKS, REAL_JOB, flags="--num-shards 3"),
    # Splits, shards and order
    "split-fractions": [FEW, f"{CONVERT} --split train=0.7,eval=0.2,test=0.1"],
    "split-key": [FEW, f"{CONVERT} --split train=0.5,eval=0.5,none=0 --split-key user --set split.seed=7"],
    "split-column": job(FEW, "split: {column: part}"),
    "split-time": job(FEW, "split: {column: day, before: {train: 2025-07-01, eval: 2025-10-01}, rest: test}"),
    "split-files": [{"a.csv": inputs.events(400), "b.parquet": inputs.EVENTS, "job.yaml": "input: {paths: {train: [a.csv], test: [b.parquet]}}\nsplit: {fractions: {train: 0.8, eval: 0.2}}\noutput: out"}, "convert -c job.yaml"],
    "shards-default": [{f"in/{n}.parquet": inputs.CLICKS for n in range(4)}, "convert in -o out"],
    "shards-count": [MANY, f"{CONVERT} --num-shards 2 --split train=0.8,eval=0.2"],
    "shards-size": [MANY, f"{CONVERT} --shard-size 1500kB"],
    "shards-tiny": [FEW, f"{CONVERT} --shard-size 8kB"],
    "shards-more-than-rows": [PEOPLE, f"{CONVERT} --num-shards 5"],
    "shards-gzip": [MANY, f"{CONVERT} --compression gzip --num-shards 3"],
    "shards-zlib": [FEW, f"{CONVERT} --compression zlib --set output.compression_level=6 --num-shards 2"],
    "shards-index-tfds": [FEW, f"{CONVERT} --num-shards 2 --set output.index=true --set output.tfds=true"],
    "shuffle-small": [FEW, f"{CONVERT} --shuffle", HEAD],
    "shuffle-several-units": [MANY, f"{CONVERT} --shuffle --shuffle-seed 5 --num-shards 5 --workers 3"],
    # Sequences
    "sequence-lists": job(NESTED, "features: {id: int64}\nfeature_lists: {tags: {vocabulary: {}}, grid: int64, vector: float}", HEAD),
    "sequence-groups": job({"in.csv": inputs.events(40_000)}, SESSIONS, "head out --json -n 2", flags="--num-shards 3"),
    "sequence-groups-split": job(FEW, SESSIONS + "features: {user: {}, part: {take: last}}\nsplit: {fractions: {train: 0.5, eval: 0.5}}", flags="--shuffle --set group.keep=first"),
    # Bad rows
    "bad-rows-kinds": text('n,s\n1,a\nx,b\n2\n3,c,d\n4,\n5,"e"f\n1.5,g\n6,h\n', "--feature n=int64 --feature 's={required: true}' --max-bad-rows 10"),
    "bad-rows-shuffled": [{"in.csv": inputs.spoiled_events}, f"{CONVERT} --feature item=int64 --max-bad-rows 0.1% --shuffle --num-shards 3"],
    "bad-rows-fitted": job({"in.csv": inputs.spoiled_events}, "features: {item: {type: int64, scale: zscore}, price: {scale: zscore}}\nmax_bad_rows: 7", flags="--num-shards 3"),
    "bad-rows-parquet": job(NESTED, "features: {id: {}, tags: {shape: [2]}}\nmax_bad_rows: 2"),
    # An existing dataset
    "rerun": [PEOPLE, CONVERT, CONVERT, f"{CONVERT} --json", f"{CONVERT} --shuffle", {"in.csv": inputs.PEOPLE + "Bo,1,1,true,,1\n"}, CONVERT],
    "overwrite": [FEW, f"{CONVERT} --num-shards 3", f"{CONVERT} --overwrite --num-shards 2 --feature id=float"],
    "append": [{"in/a.csv": inputs.events(400), "job.yaml": FITTED}, "convert in -c job.yaml -o out --append --split train=0.8,eval=0.2", {"in/b.parquet": inputs.EVENTS}, "convert in -o out --append --shuffle", "convert in -o out --append"],
    "append-new-columns": [{"a.csv": "a,b\n1,\n", "b.csv": "a,b,c\n2,0.5,x\n"}, "convert a.csv -o out", "convert b.csv -o out --append --json", HEAD],
    "append-refused": [{"a.csv": "a,b\n1,x\n", "b.csv": "a,b\n1.5,y\n"}, "convert a.csv -o out", "convert b.csv -o out --append", "convert b.csv -o out --append --feature a=float"],
    "append-changed-file": [PEOPLE, CONVERT, {"in.csv": inputs.PEOPLE + "Bo,1,1,true,,1\n"}, f"{CONVERT} --append"],
    # The other commands
    "infer-csv": [{"in.csv": "ort;preis;tag;leer\nKöln;1.234,5;31.01.2024;\nBonn;0,5;01.02.2024;\n"}, "infer in.csv"],
    "infer-parquet": [NESTED, "infer in.parquet"],
    "plan": [MANY | {"job.yaml": FITTED}, f"{CONVERT} --plan", f"{CONVERT} -c job.yaml --plan --json --num-shards 7 --shuffle"],
    "summary-json": [FEW, f"{CONVERT} --json --split train=0.8,eval=0.2"],
    "read-commands": [PEOPLE, CONVERT, "head out", "info out", "info out --json", "verify out", "stats out", "stats out --json", "export out -o rows.jsonl"],
    "read-types": [TYPED, "convert in.parquet -o out", "head out -n 1", "info out", "export out -o rows.jsonl", "export out -o rows.parquet"],
    "read-sequences": job(FEW, SESSIONS + "split: {column: part}", "head out -n 1 --split test", "info out", "stats out", "export out -o rows.parquet"),
    "read-bare-files": [PEOPLE, CONVERT, {"out/manifest.json": None}, HEAD, "info out", "verify out"],
    "read-damaged": [PEOPLE, f"{CONVERT} --num-shards 3", {"out/data-00000-of-00003.tfrecord": b"\x01" * 40, "out/data-00001-of-00003.tfrecord": None}, "verify out", "head out"],
    # Python
    "python-paths": [FEW, lambda: bt.convert("in.csv", "out", features={"id": "int64", "price": {}}, split={"fractions": {"train": 0.8, "eval": 0.2}}, num_shards=3).splits, batches, lambda: batches(shuffle=True, seed=3), lambda: batches(worker=(1, 2))],
    "python-job": [{"in.csv": "a\n1\n2\nx\n", "job.yaml": "input: in.csv\noutput: out"}, lambda: bt.convert(job=bt.Job.load("job.yaml")).to_arrow().to_pylist()],
    "python-table": [lambda: bt.convert(inputs.nested_table(), "out").to_arrow().to_pylist()],
    "python-table-shuffled": [lambda: len(bt.convert(pa.table(inputs.event_columns(400)), "out", shuffle=True, features={"price": {"scale": "zscore"}}))],
    "python-frame": [lambda: bt.convert(frame(), "out").to_arrow().to_pylist()],
    "python-errors": [PEOPLE, lambda: bt.convert("in.csv", "out", shards=2), lambda: bt.convert("in.csv", "out", features={"name": "int64"}), lambda: bt.Dataset("nowhere"), lambda: bt.Job(output={"num_shards": 0})],
    "transform-convert": [FEW, lambda: run_pipeline(lambda beam, p: p | bt.ConvertToTFRecord(bt.Job(input="in.csv", output={"path": "out", "num_shards": 2})))],
    "transform-write-rows": [lambda: run_pipeline(lambda beam, p: p | beam.Create([ROWS]) | beam.FlatMap(list) | bt.WriteToDataset("out")), HEAD],
    "transform-write-records": [lambda: run_pipeline(lambda beam, p: p | beam.Create([3]) | beam.FlatMap(lambda n: range(n)) | beam.Map(ready_record) | bt.WriteToDataset("out")), HEAD],
    "transform-encode": [lambda: collected(lambda beam, p: p | beam.Create(ROWS) | bt.EncodeExamples({"n": "int64", "x": {"type": "float", "default": 0}, "tags": "bytes"}))],
    "transform-read-files": [PEOPLE, lambda: collected(lambda beam, p: p | bt.ReadFromTabularFiles("in.csv") | beam.FlatMap(lambda batch: batch.to_pylist()))],
    "transform-read-dataset": [PEOPLE, CONVERT, lambda: collected(lambda beam, p: p | bt.ReadFromDataset("out"))],
    # Errors
    "error-calls": [PEOPLE, "conver in.csv", "convert in.csv", "convert -o out", "convert nowhere.csv -o out", "convert '*.tsv' -o out", f"{CONVERT} --num-shard 2", "head nowhere"],
    "error-settings": [PEOPLE, f"{CONVERT} --split train=0.8,eval=0.3", f"{CONVERT} --num-shards 2 --shard-size 1MB", f"{CONVERT} --set output.shufle=true", f"{CONVERT} --max-bad-rows some", f"{CONVERT} --compression gzip --set output.index=true"],
    "error-features": [PEOPLE, f"{CONVERT} --feature agee=int64", f"{CONVERT} --feature age=int32", f"{CONVERT} --feature 'height={{hash_buckets: 8}}'", f"{CONVERT} --feature 'age={{scale: zscore, classes: auto}}'", f"{CONVERT} --feature 'age={{type: int64, default: x}}'"],
    "error-job-file": job(PEOPLE, "features:\n  age: {typ: int64}\n"),
    "error-value": refused("age\n1\nn.a\n", "--feature age=int64"),
    "error-class": refused("pet,n\ncat,1\nemu,2\n", "--feature 'pet={classes: [cat, dog]}'"),
    "error-cells": refused("a,b\n1,2\n3,4\n5,6,7\n8,9\n"),
    "error-open-quote": refused('a,b\n1,x\n2,"y\n3,z\n'),
    "error-date-order": refused("day,n\n01/02/2024,1\n03/04/2024,2\n"),
    "error-decimal-mark": refused("a;b\n1.234;x\n2.345;y\n"),
    "error-encoding": refused("city,n\n東京、大阪,1\n京都,2\n".encode("cp932")),
    "error-too-many-bad-rows": refused("a\n1\nx\ny\n", "--feature a=int64 --max-bad-rows 1"),
    "error-record-size": refused(f"a,b\n1,{'x' * 300}\n", "--set max_record_size=100"),
    "error-no-rows": refused("a,b\n"),
    "error-cut-gzip": [{"in.csv.gz": lambda: inputs.GZIP()[:-12]}, "convert in.csv.gz -o out"],
    "error-cut-parquet": [{"in.parquet": lambda: inputs.TYPED()[:-12]}, "convert in.parquet -o out"],
    "error-context-varies": job({"in.csv": "user,item,part\nu,1,a\nu,2,b\n"}, "features: {part: {}}\nfeature_lists: {item: {}}\ngroup: {key: [user]}"),
    "error-foreign-shards": [PEOPLE | {"out/old.tfrecord": b""}, CONVERT],
}
# fmt: on

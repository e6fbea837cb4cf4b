"""Records back to a table: Parquet or JSON lines."""

import functools
from collections.abc import Iterator, Sequence
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from beam_tfrecord import storage
from beam_tfrecord.codec.decode import Decoded
from beam_tfrecord.dataset.inspect import plain
from beam_tfrecord.dataset.manifest import MANIFEST
from beam_tfrecord.dataset.read import tables
from beam_tfrecord.dataset.read.catalog import Catalog
from beam_tfrecord.dataset.read.decoding import Decoding
from beam_tfrecord.dataset.read.fields import Field
from beam_tfrecord.errors import DataError, JobError
from beam_tfrecord.table.arrays import from_numpy, from_offsets, offsets_of, to_numpy

_ROW_GROUP_BYTES = (64 << 20, 128 << 20)
# Arrow keeps over 1 kB for each column of each row group until the end, so wide tables need fewer.
_ROW_GROUP_BYTES_A_COLUMN = 1 << 17


def _repeated(text: str, times: int) -> pa.Array:
    data = text.encode()
    return from_offsets(np.arange(times + 1) * len(data), data * times).cast(pa.string())


def _loosened(array: pa.Array) -> pa.Array:
    """The array with lists of any length for those of a fixed size, of which pyarrow can write a
    null to Parquet but cannot read it back."""
    if not isinstance(array, pa.ListArray | pa.FixedSizeListArray):
        return array
    lengths = pc.coalesce(array.value_lengths(), from_numpy(np.zeros(1, np.int32))[0])
    offsets = from_numpy(offsets_of(to_numpy(lengths))).cast(pa.int32())
    return pa.ListArray.from_arrays(offsets, _loosened(array.flatten()), mask=array.is_null())


def _write_row_groups(writer: pq.ParquetWriter, batches: Iterator[pa.RecordBatch]) -> None:
    least, most = _ROW_GROUP_BYTES
    wanted_bytes = min(max(least, _ROW_GROUP_BYTES_A_COLUMN * len(writer.schema)), most)
    held, held_bytes = [], 0
    for batch in batches:
        held.append(batch)
        held_bytes += batch.nbytes
        del batch  # Or it would outlive its row group.
        if held_bytes >= wanted_bytes:
            writer.write_table(pa.Table.from_batches(held))
            held, held_bytes = [], 0
    if held:
        writer.write_table(pa.Table.from_batches(held))


def _write_parquet(
    out: BinaryIO, catalog: Catalog, splits: Sequence[str], fields: Sequence[Field], tag: str | None
) -> None:
    whole = [{f.name for f in catalog.split(name).fields if not f.missing} for name in splits]
    has_gaps = {f.name for f in fields if f.info.shape and any(f.name not in w for w in whole)}

    def convert(split: str, decoded: Decoded) -> pa.RecordBatch:
        columns = {field.name: tables.to_column(field, decoded) for field in fields}
        columns |= {name: _loosened(columns[name]) for name in has_gaps}
        columns |= {tag: _repeated(split, decoded.records)} if tag else {}
        return pa.RecordBatch.from_arrays(list(columns.values()), list(columns))

    with pq.ParquetWriter(out, convert("", Decoded(0, False, {}, {})).schema) as writer:
        for name in splits:
            own = Decoding(catalog.split(name).files, fields, functools.partial(convert, name))
            _write_row_groups(writer, own.in_order())


def _write_json_lines(
    out: BinaryIO, catalog: Catalog, splits: Sequence[str], fields: Sequence[Field], tag: str | None
) -> None:
    for name in splits:
        extra = {tag: name} if tag else {}
        for rows in plain.as_rows(catalog.split(name).files, fields).in_order():
            out.write("".join(plain.to_json(row | extra) + "\n" for row in rows).encode())


def check_destination(catalog: Catalog, path: str) -> None:
    """Refuses to write over a file that is being read."""
    own = [file.path for files in catalog.files.values() for file in files]
    if catalog.manifest:
        names = [MANIFEST, *(file.file for file in catalog.manifest.files)]
        own += [storage.join(catalog.path, name) for name in names]
    if path in own:
        raise JobError(f"{storage.display(path)} is part of the dataset; name another file")


def export(catalog: Catalog, split: str | None, path: str) -> int:
    """Writes a split, or all with a last column that names each row's. Returns the row count."""
    writers = {"parquet": _write_parquet, "jsonl": _write_json_lines}
    write = writers.get(path.rpartition(".")[2].lower())
    if write is None:
        raise JobError(f"{storage.display(path)} must end in .parquet or .jsonl")
    check_destination(catalog, path)
    splits = catalog.select(split)
    fields = catalog.contents.fields if split is None else catalog.split(split).fields
    if not fields:
        raise DataError(f"{storage.display(catalog.path)} has no features to export")
    tag = "split" if len(splits) > 1 else None
    while tag and tag in {field.name for field in fields}:
        tag = f"_{tag}"
    with storage.create(path) as out:
        write(out, catalog, splits, fields, tag)
    return sum(catalog.split(name).records for name in splits)

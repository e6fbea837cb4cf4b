"""Has Arrow decode some leaves of some row groups, and works round what it gets wrong."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from beam_tfrecord.inputs.parquet import footer, int96
from beam_tfrecord.table import leaves
from beam_tfrecord.table.leaves import Leaf

_SMALL_DICTIONARY_BYTES = 1 << 18  # At 90 kB reading took half the time; at 550 kB, the same.
_INDEX_BYTES = 2.1  # At most, for a value of a small dictionary.


class OpenFile(NamedTuple):
    source: Any
    tail: bytes
    metadata: pq.FileMetaData
    buffer_bytes: int  # For each column.


class DecodedRows(NamedTuple):
    """Decoded rows. `out_of_range` has the column of each row with an impossible time."""

    columns: dict[str, pa.Array]
    size: int
    out_of_range: dict[int, str]


def _is_small_dictionary(chunk: pq.ColumnChunkMetaData) -> bool:
    """Whether text is best kept as a dictionary, which Arrow builds anew for each batch."""
    if chunk.physical_type != "BYTE_ARRAY" or not chunk.has_dictionary_page:
        return False
    dictionary_bytes = chunk.data_page_offset - chunk.dictionary_page_offset
    only_indices = chunk.total_compressed_size - dictionary_bytes <= _INDEX_BYTES * chunk.num_values
    repeats = 4 * chunk.total_uncompressed_size <= 3 * footer.decoded_bytes(chunk)
    return bool(0 < dictionary_bytes <= _SMALL_DICTIONARY_BYTES and only_indices and repeats)


def _may_have_nulls(chunk: pq.ColumnChunkMetaData) -> bool:
    return not (chunk.is_stats_set and chunk.statistics.null_count == 0)


class Decoder:
    """Arrow's readers for the chosen leaves, by Parquet column, kept in step.

    Attributes:
        chunks: The leaves' chunks in the largest row group, which has `rows` rows.
        dictionaries: The leaves that are read as dictionaries.
    """

    def __init__(
        self, file: OpenFile, groups: list[int], chosen: Mapping[int, Leaf], threads: bool = False
    ) -> None:
        self._threads = threads
        self._decoded: Iterator[DecodedRows] | None = None
        self._file = file
        self._groups = groups
        self._chosen = chosen
        self._readers: list[pq.ParquetReader] = []
        found = [file.metadata.row_group(index) for index in groups]
        largest = max(found, key=lambda group: group.total_byte_size)
        self.rows = int(largest.num_rows)
        self.chunks = {index: largest.column(index) for index in chosen}
        self.dictionaries = [
            index
            for index, chunk in self.chunks.items()
            if len(groups) == 1 and not chosen[index].type.num_fields
            if _is_small_dictionary(chunk)
        ]
        self._times = [i for i, chunk in self.chunks.items() if chunk.physical_type == "INT96"]
        # Arrow fails on a missing fixed-size list, so such columns are read as plain lists.
        self._loose = [
            index
            for index, leaf in chosen.items()
            if leaf.declared and any(_may_have_nulls(group.column(index)) for group in found)
        ]

    def take(self, step: int) -> DecodedRows | None:
        """The next `step` rows, or those that are left; None at the end."""
        for reader in self._readers:
            reader.set_batch_size(step)
        self._decoded = self._decoded or self._decode(step, self._threads)
        return next((rows for rows in self._decoded if rows.size), None)

    def close(self) -> None:
        """Frees the readers' buffers, which would else wait for the garbage collector."""
        self._decoded, self._readers = iter(()), []

    def _decode(self, step: int, threads: bool) -> Iterator[DecodedRows]:
        metadata = plain = self._file.metadata
        if self._loose:
            plain = footer.without_arrow_types(self._file.tail)
        usual = sorted(set(self._chosen) - set(self._loose))
        parts = {
            "usual": (metadata, usual, "us"),
            "loose": (plain, self._loose, "us"),
            "millis": (plain, self._times, "ms"),
        }
        streams = {
            name: self._stream(*part, step, threads) for name, part in parts.items() if part[1]
        }
        for batches in zip(*streams.values(), strict=True):
            yield self._join(**dict(zip(streams, batches, strict=True)))

    def _stream(
        self, metadata: pq.FileMetaData, indices: list[int], unit: str, step: int, threads: bool
    ) -> Iterator[dict[int, pa.Array]]:
        reader = pq.ParquetReader()
        reader.open(
            self._file.source,
            metadata=metadata,
            pre_buffer=False,
            buffer_size=self._file.buffer_bytes,
            read_dictionary=self.dictionaries,
            coerce_int96_timestamp_unit=unit,
            page_checksum_verification=True,
            arrow_extensions_enabled=True,
        )
        self._readers.append(reader)
        for batch in reader.iter_batches(step, self._groups, indices, threads):
            arrays = (leaf for column in batch.columns for leaf in leaves.of_array(column))
            yield dict(zip(indices, arrays, strict=True))

    def _join(self, **parts: dict[int, pa.Array]) -> DecodedRows:
        arrays = parts.get("usual", {})
        for index, lists in parts.get("loose", {}).items():
            (arrays[index],) = leaves.of_array(lists.cast(self._chosen[index].declared))
        out_of_range: dict[int, str] = {}
        for index, millis in parts.get("millis", {}).items():
            from_spark = any(b"spark" in key for key in self._file.metadata.metadata or ())
            arrays[index], rows = int96.checked(arrays[index], millis, from_spark)
            out_of_range |= dict.fromkeys(rows.tolist(), self._chosen[index].name)
        columns = {leaf.name: arrays[index] for index, leaf in self._chosen.items()}
        return DecodedRows(columns, len(next(iter(arrays.values()))), out_of_range)

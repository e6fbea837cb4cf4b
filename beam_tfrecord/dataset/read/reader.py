"""`Dataset`: reading records back in Python."""

import functools
import os
from collections.abc import Generator, Mapping
from typing import Any

import pyarrow as pa

from beam_tfrecord import storage
from beam_tfrecord.dataset.read import arrays, tables, tensors
from beam_tfrecord.dataset.read.batching import Batching
from beam_tfrecord.dataset.read.catalog import open_catalog
from beam_tfrecord.dataset.read.decoding import Decoding
from beam_tfrecord.features.description import FeatureInfo


class Dataset:
    """A dataset folder, or any TFRecord file, folder or glob; local, `gs://` or `s3://`.

    Our own folders are described by their manifest. Other files are read through once, on first
    use, to count their records and learn their features.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._catalog = open_catalog(path, keeps_options=True)

    def __repr__(self) -> str:
        return f"Dataset({storage.display(self._catalog.path)!r})"

    def __len__(self) -> int:
        """The number of records in all splits."""
        return sum(self.splits.values())

    @property
    def splits(self) -> dict[str, int]:
        """The number of records in each split. Without splits there is one, named `data`."""
        return {name: split.records for name, split in self._catalog.contents.splits.items()}

    @property
    def features(self) -> dict[str, FeatureInfo]:
        """The type and shape of each feature, and of one step of each feature list."""
        return {field.name: field.info for field in self._catalog.contents.fields}

    def batches(
        self,
        batch_size: int,
        *,
        split: str | None = None,
        epochs: int | None = 1,
        shuffle: bool = False,
        seed: int = 0,
        worker: tuple[int, int] | None = None,
        label: str | None = None,
        fill: Mapping[str, Any] | None = None,
    ) -> Generator[Any, None, None]:
        """Dicts of NumPy arrays, read ahead by threads that stop when the loop is left.

        A feature with a shape is dense. Any other list has `.values`, `.lengths` and `.padded()`.

        Args:
            batch_size: Records in a batch. The last of an epoch may have fewer.
            split: Required if there are several.
            epochs: How often to go through the records; None for ever.
            shuffle: Whether to shuffle files and records, anew in each epoch.
            seed: Of the shuffle.
            worker: `(i, n)` reads the i-th of n even shares, which together hold each record once.
            label: A feature to take out, which makes each element `(features, label)`.
            fill: What stands in for a missing value, by name or by a pattern such as `"C*"`.
                Required for each dense feature that has missing values.
        """
        return self._batching(
            batch_size, split, epochs, shuffle, seed, worker, label, fill
        ).elements()

    def to_tf(
        self,
        batch_size: int,
        *,
        split: str | None = None,
        epochs: int | None = 1,
        shuffle: bool = False,
        seed: int = 0,
        worker: tuple[int, int] | None = None,
        label: str | None = None,
        fill: Mapping[str, Any] | None = None,
    ) -> Any:
        """The same as `batches`, as a `tf.data.Dataset` of dense and ragged tensors."""
        batching = self._batching(batch_size, split, epochs, shuffle, seed, worker, label, fill)
        return tensors.to_dataset(batching)

    def to_arrow(self, split: str | None = None) -> pa.Table:
        """A whole split, with times, booleans and shapes restored, and null for what is missing."""
        chosen = self._catalog.split(split)
        convert = functools.partial(tables.to_batch, chosen.fields)
        batches = Decoding(chosen.files, (), convert).in_order()
        return pa.Table.from_batches(batches, tables.schema_of(chosen.fields))

    def feature_spec(
        self, split: str | None = None, *, fill: Mapping[str, Any] | None = None
    ) -> Any:
        """The `features` of `tf.io.parse_example`, with `fill` as their default values.

        For SequenceExamples, the pair of specs that `tf.io.parse_sequence_example` takes.
        """
        fields, contents = self._catalog.split(split).fields, self._catalog.contents
        context = [field for field in fields if not field.is_list]
        spec = tensors.parsing_specs(context, arrays.resolve_fill(context, contents.fields, fill))
        if contents.record_type == "example":
            return spec
        return spec, tensors.parsing_specs([field for field in fields if field.is_list], {})

    def _batching(
        self,
        batch_size: int,
        split: str | None,
        epochs: int | None,
        shuffle: bool,
        seed: int,
        worker: tuple[int, int] | None,
        label: str | None,
        fill: Mapping[str, Any] | None,
    ) -> Batching:
        chosen = self._catalog.split(split)
        values = arrays.resolve_fill(chosen.fields, self._catalog.contents.fields, fill)
        share = (0, 1) if worker is None else worker
        return Batching(chosen, batch_size, epochs, shuffle, seed, share, label, values)

"""Reads a unit, hands its good rows to their destination, and gives its receipt."""

import contextlib
from collections.abc import Hashable, Iterator, Mapping

from beam_tfrecord.features.build import portions
from beam_tfrecord.sources import table
from beam_tfrecord.sources.model import Batch
from beam_tfrecord.writing import staging
from beam_tfrecord.writing.conversion import PORTION_BYTES, convert
from beam_tfrecord.writing.destinations import destination_for
from beam_tfrecord.writing.model import Receipt, Recipe, Site, Unit
from beam_tfrecord.writing.rejects import Rejects
from beam_tfrecord.writing.watch import Watch


class Walk:
    """The batches of a unit, each with its segment's number and the share of the unit read."""

    def __init__(self, recipe: Recipe, unit: Unit, spare_cores: bool) -> None:
        self._recipe = recipe
        self._unit = unit
        self._spare_cores = spare_cores
        self.reports: list[table.Report | None] = [None] * len(unit.segments)

    def batches(self) -> Iterator[tuple[int, Batch, float]]:
        recipe, before, whole = self._recipe, 0, max(self._unit.weight, 1)
        for number, segment in enumerate(self._unit.segments):
            reading = table.read(
                segment, recipe.columns, recipe.sizes.batch_bytes, self._spare_cores
            )
            try:
                for read in reading:
                    for batch in portions(recipe.spec, read, PORTION_BYTES):
                        yield number, batch, (before + batch.done * segment.weight) / whole
            finally:
                reading.close()
                self.reports[number] = reading.report
            before += segment.weight


class _Readings:
    """How each column that mattered was read, or None once one was read in two ways."""

    def __init__(self) -> None:
        self.used: dict[str, Hashable] | None = {}
        self._last: Mapping[str, Hashable] | None = None

    def add(self, used: Mapping[str, Hashable]) -> None:
        if self.used is not None and used is not self._last:
            agrees = all(self.used.setdefault(name, way) == way for name, way in used.items())
            self.used, self._last = self.used if agrees else None, used


def read_unit(site: Site, recipe: Recipe, unit: Unit, key: str, watch: Watch) -> Receipt:
    """Reads on for evidence when what it writes can no longer be used, and stops when nothing
    that it could find would save the run."""
    limit, folder = recipe.job.max_bad_rows, site.staging or ""
    allowed = limit if isinstance(limit, int) and recipe.writes else float("inf")
    stores_rejects = recipe.writes and recipe.fitted is not None
    walk, readings = Walk(recipe, unit, site.spare_cores), _Readings()
    types, rows, done, whole = recipe.types, 0, 0.0, True
    with contextlib.ExitStack() as files:
        destination = destination_for(recipe)(recipe, unit, folder, files)
        rejects = Rejects(lambda: files.enter_context(staging.create(folder, "rejects")))
        with contextlib.closing(walk.batches()) as batches:  # type: ignore[type-var]
            for segment, batch, share in batches:
                if rejects.firm > allowed or unit.index > watch.hopeless_after:
                    whole = False
                    break
                file_split = unit.segments[segment].split
                converted = convert(recipe, types, batch, file_split, destination.offset())
                types = converted.built.types
                readings.add(converted.built.used)
                has_bad_rows = bool(converted.faults or batch.unparsed)
                if has_bad_rows:
                    rejects.note(segment, batch, converted.faults)
                if readings.used is not None and rejects.count <= allowed:
                    destination.add(converted, done, share)
                    if has_bad_rows and stores_rejects:
                        rejects.store(segment, batch, converted.faults)
                read = batch.rows + len(batch.unparsed)
                watch.advance((share - done) * unit.weight, read)
                rows, done = rows + read, share
                del batch, converted  # Or two batches would be in memory at once.
        kept = destination.finish()
    if rejects.firm > allowed:
        watch.hopeless_after = min(watch.hopeless_after, unit.index)
    return Receipt(
        key=key,
        reports=tuple(walk.reports),
        types=None if types is recipe.types else types,
        used=readings.used,
        whole=whole,
        rows=rows,
        rejected=rejects.count,
        firm=rejects.firm,
        first_bad=rejects.first,
        first_firm=rejects.first_firm,
        rejects=rejects.sink.staged() if rejects.sink else None,
        **kept,
    )

"""Reads a unit, hands its good rows to their destination, and gives its receipt."""

import contextlib
from collections.abc import Hashable, Iterator, Mapping

from beam_tfrecord.features.build import portions
from beam_tfrecord.inputs import bounds, table
from beam_tfrecord.run import limit
from beam_tfrecord.run.batches import PORTION_BYTES, convert
from beam_tfrecord.run.model import Receipt, Recipe, Site, Unit
from beam_tfrecord.run.progress import Watch
from beam_tfrecord.run.rejects import Rejects
from beam_tfrecord.run.sinks import destination_for
from beam_tfrecord.storage import staged
from beam_tfrecord.table.batch import Batch


class Walk:
    """The batches of a unit, each with its segment's number and the share of the unit read.

    Attributes:
        most_rows: The bound of `bounds.most_rows` on the whole unit, after what has been read.
    """

    def __init__(self, recipe: Recipe, unit: Unit, spare_cores: bool) -> None:
        self._recipe = recipe
        self._unit = unit
        self._spare_cores = spare_cores
        self.reports: list[table.Report | None] = [None] * len(unit.segments)
        self.most_rows = unit.most_good_rows

    def batches(self) -> Iterator[tuple[int, Batch, float]]:
        recipe, before, whole = self._recipe, 0, max(self._unit.weight, 1)
        for number, segment in enumerate(self._unit.segments):
            reading = table.read(
                segment, recipe.columns, recipe.sizes.batch_bytes, self._spare_cores
            )
            others = self.most_rows - bounds.most_rows(segment)
            try:
                for read in reading:
                    self.most_rows = others + bounds.most_rows(segment, reading.report, read.done)
                    for batch in portions(recipe.spec, read, PORTION_BYTES):
                        yield number, batch, (before + batch.done * segment.weight) / whole
            finally:
                reading.close()
                self.reports[number] = reading.report
            if reading.report.complete:
                self.most_rows = others + bounds.most_rows(segment, reading.report)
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


class _Lookout:
    """Shares a unit's standing with the other workers of this process, and looks at theirs."""

    def __init__(self, recipe: Recipe, unit: Unit, watch: Watch, most_good_rows: int) -> None:
        self._recipe, self._index, self._standings = recipe, unit.index, watch.standings
        self._most_in_all, self._most_here = most_good_rows, unit.most_good_rows
        self.standing = limit.Standing(is_exact=all(segment.exact for segment in unit.segments))

    def tell(self, rejects: Rejects, walk: Walk) -> None:
        spared = max(self._most_here - walk.most_rows + rejects.certain, self.standing.spared)
        self.standing = self._standings[self._index] = self.standing._replace(
            bad=rejects.certain, is_first_certain=rejects.is_first_certain, spared=spared
        )

    def is_lost(self) -> bool:
        job, standings = self._recipe.job, self._standings.copy()
        return self._recipe.writes and limit.is_lost(job, self._most_in_all, standings, self._index)


def read_unit(
    site: Site, recipe: Recipe, unit: Unit, key: str, watch: Watch, most_good_rows: int
) -> Receipt:
    """Reads on for evidence when what it writes can no longer be used, and stops when nothing
    that it could find would save the run."""
    most_bad, folder = recipe.job.max_bad_rows, site.staging or ""
    allowed = most_bad if isinstance(most_bad, int) and recipe.writes else float("inf")
    stores_rejects = recipe.writes and recipe.fitted is not None
    walk, readings = Walk(recipe, unit, site.spare_cores), _Readings()
    types, rows, done = recipe.types, 0, 0.0
    with contextlib.ExitStack() as files:
        destination = destination_for(recipe)(recipe, unit, folder, files)
        rejects = Rejects(lambda: files.enter_context(staged.create(folder, "rejects")))
        lookout = _Lookout(recipe, unit, watch, most_good_rows)

        def is_futile() -> bool:
            return rejects.firm > allowed or unit.index > watch.hopeless_after or lookout.is_lost()

        whole = not is_futile()
        with contextlib.closing(walk.batches()) as batches:  # type: ignore[type-var]
            for segment, batch, share in batches if whole else ():
                if is_futile():
                    whole = False
                    break
                file_split = unit.segments[segment].split
                converted = convert(recipe, types, batch, file_split, destination.offset())
                types = converted.built.types
                readings.add(converted.built.used)
                has_bad_rows = bool(converted.faults or batch.unparsed)
                if has_bad_rows:
                    certain = limit.certain(unit.segments[segment], batch, converted.faults)
                    rejects.note(segment, batch, converted.faults, certain)
                lookout.tell(rejects, walk)
                if readings.used is not None and rejects.count <= allowed:
                    destination.add(converted, done, share)
                    if has_bad_rows and stores_rejects:
                        rejects.store(segment, batch, converted.faults)
                read = batch.rows + len(batch.unparsed)
                watch.advance((share - done) * unit.weight, read)
                rows, done = rows + read, share
                del batch, converted  # Or two batches would be in memory at once.
        if whole:
            lookout.tell(rejects, walk)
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
        standing=lookout.standing,
        **kept,
    )

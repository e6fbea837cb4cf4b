"""The steps of a run. Each takes the state and the last results, and deals the next tasks."""

import dataclasses
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from beam_tfrecord import storage
from beam_tfrecord.codec.deflate import Packing
from beam_tfrecord.codec.index import index_name
from beam_tfrecord.dataset import commit
from beam_tfrecord.dataset.manifest import Manifest
from beam_tfrecord.errors import DataError, Error, show
from beam_tfrecord.features.fits.tally import Tally
from beam_tfrecord.job.digest import digest
from beam_tfrecord.job.model import TRAIN, Job, Output
from beam_tfrecord.run import finish, rejected_lines, unchanged
from beam_tfrecord.run import progress as watch
from beam_tfrecord.run.driver import Deal, Work
from beam_tfrecord.run.finish import Made
from beam_tfrecord.run.model import Plan, Receipt, Recipe, Site, Spill, Unit, Written
from beam_tfrecord.run.passes import spill
from beam_tfrecord.run.passes.buckets import write_bucket
from beam_tfrecord.run.passes.settle import Progress, review
from beam_tfrecord.run.shards import assemble, layout
from beam_tfrecord.run.units import read_unit
from beam_tfrecord.storage import staged
from beam_tfrecord.storage.staged import Staged
from beam_tfrecord.version import VERSION

_MOST_ROUNDS = 20


class _Context(NamedTuple):
    recipe: Recipe
    key: str  # Stands for the recipe and our version.
    most_good_rows: int = 0  # Of the whole input.


def _context(recipe: Recipe, *more: object) -> _Context:
    return _Context(recipe, digest(VERSION, recipe, *more))


def _folder(site: Site) -> str:
    assert site.staging is not None
    return site.staging


def _read(site: Site, context: _Context, unit: Unit) -> tuple[int, Receipt]:
    key, eye = digest(context.key, unit), watch.of(site.staging)
    if not context.recipe.writes:
        return unit.index, read_unit(site, context.recipe, unit, key, eye, context.most_good_rows)
    if receipt := staged.recall([_folder(site), *site.adopted], key, Receipt):
        eye.advance(unit.weight, receipt.rows, reused=1)
        eye.standings[unit.index] = receipt.standing
        return unit.index, receipt
    receipt = read_unit(site, context.recipe, unit, key, eye, context.most_good_rows)
    if receipt.whole:
        staged.remember(_folder(site), key, receipt)
    return unit.index, receipt


def _deal_units(progress: Progress, stage: str) -> Deal:
    units = progress.to_do()
    if not units:
        return Deal(progress)
    eye = watch.of(progress.plan.site.staging)
    eye.begin(stage, sum(unit.weight for unit in units))
    eye.standings = {index: receipt.standing for index, receipt in progress.receipts.items()}
    context = _context(progress.recipe)._replace(most_good_rows=progress.most_good_rows())
    return Deal(progress, [Work(_read, unit) for unit in units], context)


def start(plan: Plan, _: Sequence[Any]) -> Deal:
    surveys = plan.recipe.fitted is None or not plan.recipe.writes
    return _deal_units(
        Progress(plan, plan.recipe, plan.units), "scanning" if surveys else "writing"
    )


def redo(progress: Progress, receipts: Sequence[tuple[int, Receipt]]) -> Deal:
    return _deal_units(review(progress, dict(receipts)), "redoing")


def settled(progress: Progress, receipts: Sequence[tuple[int, Receipt]]) -> Progress:
    """Ends a pass. If the redoing made yet more units stale, which is rare, it does them here."""
    for _ in range(_MOST_ROUNDS):
        progress = review(progress, dict(receipts))
        deal = _deal_units(progress, "redoing")
        if not deal.work:
            return progress
        receipts = [_read(progress.plan.site, deal.context, work.argument) for work in deal.work]
    raise Error("the input reads differently each time", "is something writing to it?")


def _merged(recipe: Recipe, tallies: Iterable[Staged]) -> Tally:
    merged = Tally(recipe.spec)
    for tally in tallies:
        merged.merge(storage.read_bytes(tally.path))
    return merged


def _merge(site: Site, recipe: Recipe, tallies: Sequence[Staged]) -> Staged:
    watch.of(site.staging).advance(len(tallies))
    return staged.write(_folder(site), "tally", _merged(recipe, tallies).to_bytes())


def merge_tallies(progress: Progress, receipts: Sequence[tuple[int, Receipt]]) -> Deal:
    progress = settled(progress, receipts)
    if progress.recipe.fitted is not None:
        return Deal(progress)
    if not any(receipt.written.census for receipt in progress.in_order()):
        raise DataError(
            f"there is nothing to fit on: the split {show(TRAIN)} has no rows",
            f"the training rows must be in a split named {TRAIN}",
        )
    tallies = [receipt.tally for receipt in progress.in_order() if receipt.tally]
    watch.of(progress.plan.site.staging).begin("fitting", len(tallies))
    step = math.isqrt(len(tallies)) + 1
    work = [Work(_merge, tallies[first : first + step]) for first in range(0, len(tallies), step)]
    return Deal(progress, work, progress.recipe)


def fit(progress: Progress, tallies: Sequence[Staged]) -> Deal:
    if progress.recipe.fitted is not None:
        return Deal(progress)
    recipe = dataclasses.replace(progress.recipe, fitted=_merged(progress.recipe, tallies).finish())
    return _deal_units(dataclasses.replace(progress, recipe=recipe, receipts={}), "writing")


def _refer(_: Site, __: _Context, stored: Spill) -> Iterator[tuple[str, Any]]:
    return ((f"{split}:{bucket}", blocks) for split, bucket, blocks in spill.references(stored))


def _carry(_: Site, __: _Context, stored: Spill) -> Iterator[tuple[str, Any]]:
    return ((f"{split}:{bucket}", block) for split, bucket, block in spill.contents(stored))


def scatter(progress: Progress, receipts: Sequence[tuple[int, Receipt]], carries: bool) -> Deal:
    """`carries` sends the blocks themselves through GroupByKey, and not references to them."""
    progress = settled(progress, receipts)
    done = progress.in_order()
    stage = "grouping" if progress.recipe.job.group else "shuffling"
    watch.of(progress.plan.site.staging).begin(stage, sum(r.rows - r.rejected for r in done))
    work = [Work(_carry if carries else _refer, r.spill) for r in done if r.spill]
    return Deal(progress, work, _context(progress.recipe, [receipt.key for receipt in done]))


def sort_bucket(
    site: Site, context: _Context, name: str, shares: Iterable[spill.Blocks | bytes]
) -> tuple[int, Written]:
    split, bucket = name.split(":")
    key, eye = digest(context.key, name), watch.of(site.staging)
    if written := staged.recall([_folder(site), *site.adopted], key, Written):
        eye.advance(reused=1)
        return int(bucket), written
    blocks = (
        b for share in shares for b in ([share] if isinstance(share, bytes) else share.read())
    )
    written = write_bucket(context.recipe, split, int(bucket), blocks, _folder(site), eye)
    staged.remember(_folder(site), key, written)
    return int(bucket), written


def _shard(site: Site, _: None, order: tuple[Output, str, list[layout.Span]]) -> list[Made]:
    output, name, spans = order
    eye, folder = watch.of(site.staging), _folder(site)
    file = assemble.assemble(spans, Packing.of(output), folder, eye)
    made = [Made(name, file, spans[0].piece.split, sum(span.stop - span.start for span in spans))]
    if output.index:
        made.append(Made(index_name(name), assemble.write_index(spans, folder, eye)))
    return made


def _rejects(site: Site, _: None, order: tuple[str, Staged, Unit, list[int]]) -> list[Made]:
    name, stored, unit, first_lines = order
    return [Made(name, rejected_lines.publishable(stored, unit, first_lines, _folder(site)))]


class _Ending(NamedTuple):
    job: Job
    run: int
    outcome: finish.Outcome


def lay_out(progress: Progress, results: Sequence[tuple[int, Any]]) -> Deal:
    plan, recipe = progress.plan, progress.recipe
    if recipe.sizes.buckets:
        sorted_buckets = [written for _, written in sorted(results, key=lambda pair: pair[0])]
    else:
        progress, sorted_buckets = settled(progress, results), []
    receipts = progress.in_order()
    written = [*(receipt.written for receipt in receipts), *sorted_buckets]
    outcome = finish.outcome(progress, written)
    by_split = layout.lay_out([piece for w in written for piece in w.pieces], plan.job.output)
    work = [
        Work(_shard, (plan.job.output, name, spans))
        for split, shards in sorted(by_split.items())
        for number, spans in enumerate(shards)
        for name in [finish.shard_name(plan.job, recipe.run, split, number, len(shards))]
    ]
    for unit, receipt, lines in zip(
        progress.units, receipts, progress.findings.first_lines, strict=True
    ):
        if receipt.rejects:
            name = finish.rejects_name(recipe.run, unit.index)
            work.append(Work(_rejects, (name, receipt.rejects, unit, lines)))
    watch.of(plan.site.staging).begin("finishing", sum(c.records for c in outcome.census.values()))
    return Deal(_Ending(plan.job, recipe.run, outcome), work)


def publish(site: Site, ending: _Ending, results: Sequence[list[Made]]) -> None:
    made, read = [file for result in results for file in result], ending.outcome.part.inputs

    def build(old: Manifest | None) -> tuple[Manifest, dict[str, Staged]]:
        unchanged.check_unchanged(read)
        base = old if ending.run > 1 else None
        return finish.complete(ending.outcome, made, base, ending.job, _folder(site))

    # Rows from memory may change their order between tries, but their fingerprint is unique.
    commit.commit(site, build, [one.file for one in made] if read else ())

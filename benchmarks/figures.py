"""Each figure that we hold ourselves to. A function yields rows of the table."""

import sys
from dataclasses import replace
from typing import NamedTuple

from benchmarks.bench import OURS, TINY_ROWS, Data, untimed

TFX = "tfx_bsl_on_beam"
PACKED = """\
features:
  label: int64
  pixels: {type: int64, columns: "pixel*", shape: [28, 28]}
"""
SESSIONS = """\
feature_lists: {ts: int64, item: int64, price: float}
group: {key: [user], order_by: [ts]}
"""


class Row(NamedTuple):
    figure: str
    ours: str
    against: str
    result: str
    target: str
    met: bool | None  # None for a row that only informs.


def faster(figure, ours, theirs, least=None, note=""):
    target, met = (f"{least}× or more", theirs / ours >= least) if least else ("", None)
    times = f"{theirs / ours:.2f}× as fast"
    return Row(figure, f"{ours:.2f} s", f"{theirs:.2f} s{note}", times, target, met)


def within(figure, ours, theirs, most):
    times = ours / theirs
    cells = (f"{ours:.2f} s", f"{theirs:.2f} s", f"{times:.2f}× as long", f"{most}× or less")
    return Row(figure, *cells, times <= most)


def memory_under(figure, result, most_mb):
    peak = result.peak_mb
    return Row(figure, f"{peak:.0f} MB", "", "", f"under {most_mb:,} MB", peak < most_mb)


def _clicks(bench, format="parquet", millions=4):
    return bench.data("clicks", millions * 1_000_000, format)


def clicks(bench):
    data = _clicks(bench)
    peers = {
        "Beam with tfx_bsl": bench.peer(TFX, data),
        "Beam with a protobuf a row": bench.peer("protobuf_on_beam", data, share=1 / 20),
        "pandas with TFRecordWriter": bench.peer("pandas_writer", data, share=1 / 20),
    }
    ours = bench.ours(data)
    for kind, name, least in (("cpu", "CPU", 10), ("wall", "wall", 7)):
        best = min(getattr(peer, kind) for peer in peers.values())
        for who, peer in peers.items():
            seconds = getattr(peer, kind)
            figure = f"`clicks` from Parquet, {name} time, against {who}"
            target = least if seconds == best else None
            yield faster(figure, getattr(ours, kind), seconds, target, peer.note)
    yield within("`clicks` from Parquet against the floor", ours.wall, bench.floor(data).wall, 1.4)


def million(bench):
    data = _clicks(bench, millions=1)
    peer = bench.peer(TFX, data)
    yield faster("1M rows of `clicks` against tfx_bsl", bench.ours(data).wall, peer.wall, 5)


def csv(bench):
    data = _clicks(bench, "csv")
    peer, ours = bench.peer(TFX, data, share=1 / 4), bench.ours(data)
    yield faster("`clicks` from CSV against tfx_bsl", ours.wall, peer.wall, 7, peer.note)
    yield within("`clicks` from CSV against the floor", ours.wall, bench.floor(data).wall, 1.4)


def gzip(bench):
    data, flags = _clicks(bench), ("--compression", "gzip")
    peer, ours = bench.peer(TFX, data, "gzip", share=1 / 4, flags=flags), bench.ours(data, *flags)
    yield faster("`clicks` with gzip against tfx_bsl", ours.wall, peer.wall, 7, peer.note)
    sizes = (f"{ours.output_bytes / 1e6:,.0f} MB", f"{peer.output_bytes / 1e6:,.0f} MB{peer.note}")
    times = f"{ours.output_bytes / peer.output_bytes:.2f}× as large"
    yield Row("`clicks` with gzip, size", *sizes, times, "", None)


def _plain(bench, data, share=1):
    peer, ours, floor = bench.peer(TFX, data, share=share), bench.ours(data), bench.floor(data)
    row = faster(f"`{data.name}` against tfx_bsl", ours.wall, peer.wall, 3, peer.note)
    near_floor = ours.wall <= 1.3 * floor.wall
    yield row._replace(target="3× or more, or within 1.3× the floor", met=row.met or near_floor)
    yield within(f"`{data.name}` against the floor", ours.wall, floor.wall, 1.6)


def pixels(bench):
    data = bench.data("pixels", 200_000, "csv")
    yield from _plain(bench, data, share=1 / 4)
    packed = bench.ours(data, "-c", bench.job_file("packed", lambda: PACKED), label="packed")
    yield within("`pixels` packed against unpacked", packed.wall, bench.ours(data).wall, 1)


def embeddings(bench):
    yield from _plain(bench, bench.data("embeddings", 1_000_000, "parquet"))


def reviews(bench):
    yield from _plain(bench, bench.data("reviews", 500_000, "csv"))


def cores(bench):
    data, first = _clicks(bench), bench.cores[:1]
    tiny = replace(data, rows=TINY_ROWS)
    both = bench.ours(data).wall - bench.ours(tiny).wall
    one, start = (bench.ours(each, label="on one core", cores=first).wall for each in (data, tiny))
    yield faster(f"{len(bench.cores)} cores against one, after start-up", both, one - start, 1.7)


def inferred(bench):
    data = _clicks(bench, "csv")
    job = bench.job_file("pinned", lambda: untimed(*OURS, "infer", data.folder()))
    pinned = bench.ours(data, "-c", job, label="pinned")
    figure = "`clicks` from CSV, inferred against pinned"
    yield within(figure, bench.ours(data).wall, pinned.wall, 1.1)


def memory(bench):
    small, large = (bench.ours(_clicks(bench, millions=millions)) for millions in (1, 10))
    yield memory_under("peak memory, 1M rows of `clicks`", small, 400)
    yield memory_under("peak memory, 10M rows of `clicks`", large, 400)
    apart = max(small.peak_mb, large.peak_mb) / min(small.peak_mb, large.peak_mb) - 1
    peaks = (f"{large.peak_mb:.0f} MB", f"{small.peak_mb:.0f} MB", f"{apart:.0%} apart")
    yield Row("peak memory, 10M rows against 1M", *peaks, "20% or less", apart <= 0.2)
    data = _clicks(bench)
    usual, more = bench.ours(data), bench.ours(data, "--workers", str(len(bench.cores) + 2))
    each = (more.peak_mb - usual.peak_mb) / 2
    peaks = (f"{more.peak_mb:.0f} MB", f"{usual.peak_mb:.0f} MB", f"{each:.0f} MB each")
    yield Row("peak memory with two further workers", *peaks, "75 MB or less", each <= 75)


def startup(bench):
    ours = bench.ours(Data("clicks", TINY_ROWS, "csv")).wall
    beam = bench.run("no input", "import apache_beam", [sys.executable, "-c", "import apache_beam"])
    cells = (f"{ours:.2f} s", f"{beam.wall:.2f} s", f"{ours - beam.wall:.2f} s more", "1 s or less")
    yield Row("a 100-row CSV against `import apache_beam`", *cells, ours - beam.wall <= 1)


def shuffle(bench):
    data = _clicks(bench)
    plain, shuffled = bench.ours(data), bench.ours(data, "--shuffle")
    yield within("`clicks` shuffled against plain", shuffled.wall, plain.wall, 2.5)
    yield memory_under("`clicks` shuffled, peak memory", shuffled, 1000)


def join(bench):
    data = _clicks(bench)
    plain, joined = bench.ours(data), bench.ours(data, "--num-shards", "1")
    yield within("`clicks` in one shard against plain", joined.wall, plain.wall, 2)


def sessions(bench):
    data = bench.data("sessions", 10_000_000, "parquet")
    flags = ("-c", bench.job_file("sessions", lambda: SESSIONS))
    peer = bench.peer("group_on_beam", data, share=1 / 10, flags=flags, label="grouped")
    ours = bench.ours(data, *flags, label="grouped")
    yield faster("`sessions` against Beam's GroupByKey", ours.wall, peer.wall, 5, peer.note)
    yield memory_under("`sessions`, peak memory", ours, 1000)


def batches(bench):
    seconds = bench.reading_seconds(_clicks(bench, millions=1))
    yield faster("reading 1M rows of `clicks`, `batches` against `tf.data`", *seconds, 4)


FIGURES = {
    figure.__name__: figure
    for figure in (
        *(clicks, million, csv, gzip, pixels, embeddings, reviews, cores, inferred, memory),
        *(startup, shuffle, join, sessions, batches),
    )
}

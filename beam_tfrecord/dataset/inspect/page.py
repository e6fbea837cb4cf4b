"""The statistics as one self-contained page, with no script."""

import html
from collections.abc import Iterator, Sequence
from importlib import resources

from beam_tfrecord.dataset.inspect import wording
from beam_tfrecord.dataset.inspect.sketches import TRACKED_VALUES
from beam_tfrecord.dataset.inspect.stats import COMPARED_BYTES, Figures
from beam_tfrecord.dataset.read.fields import Field
from beam_tfrecord.errors import count, printable

_COLOURS = 4
_TOP_ROWS = 5
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


class _Markup(str):
    """HTML of our own. Every other string is text, and is escaped."""


def _escape(text: str) -> str:
    return text if isinstance(text, _Markup) else html.escape(printable(text))


def _tag(name: str, *children: str, **attributes: str) -> _Markup:
    pairs = "".join(f' {key.rstrip("_")}="{_escape(text)}"' for key, text in attributes.items())
    return _Markup(f"<{name}{pairs}>{''.join(map(_escape, children))}</{name}>")


def _bin_label(field: Field, low: float, high: float) -> str:
    if isinstance(low, int) and high - low == 1:
        return wording.quantity(field, low)
    return f"{wording.quantity(field, low)} to under {wording.quantity(field, high)}"


def _histogram(field: Field, figures: Figures, tallest: float) -> _Markup:
    edges, counts = figures["histogram"]["edges"], figures["histogram"]["counts"]
    total, bars = sum(counts), []
    for low, high, number in zip(edges, edges[1:], counts, strict=False):
        bar = _tag("i", style=f"height:{100 * number / total / tallest:.1f}%") if number else ""
        title = f"{_bin_label(field, low, high)}: {number:,} ({wording.share(number, total)})"
        bars.append(_tag("span", bar, title=title))
    last = edges[-1] - 1 if isinstance(edges[-1], int) else edges[-1]
    axis = (_tag("span", wording.quantity(field, edge)) for edge in (edges[0], last))
    return _tag("div", _tag("div", *bars, class_="bars"), _tag("div", *axis, class_="axis"))


def _top_values(field: Field, figures: Figures, tallest: float) -> _Markup:
    mark = "≈ " if figures["approximate"] else ""
    rows = [
        _tag(
            "li",
            _tag("i", style=f"width:{100 * entry['count'] / figures['values'] / tallest:.1f}%"),
            _tag("bdi", wording.top_value(field, entry, 80)),
            _tag("span", mark + wording.share(entry["count"], figures["values"])),
            title=f"{wording.top_value(field, entry, COMPARED_BYTES)}: {mark}{entry['count']:,}",
        )
        for entry in figures["top"][:_TOP_ROWS]
    ]
    return _tag("ol", *rows, class_="top")


def _facts(field: Field, figures: Figures) -> Iterator[tuple[str, str]]:
    yield "missing", wording.share(figures["missing"], figures["missing"] + figures["present"])
    if "distinct" in figures:
        yield "distinct", f"{'≥ ' if figures['approximate'] else ''}{figures['distinct']:,}"
    if "mean" in figures:
        yield from ((key, wording.quantity(field, figures[key])) for key in ("min", "max", "mean"))
        if field.info.meaning not in wording.TIMES:
            yield "deviation", wording.number(figures["deviation"])
    for key, label in (("zeros", "zeros"), ("nan", "NaN"), ("infinite", "infinite")):
        if figures.get(key):
            yield label, wording.share(figures[key], figures["values"])
    if figures.get("value_bytes"):
        yield "bytes", wording.span(figures["value_bytes"])
    if field.is_list or field.info.shape is None:
        yield "steps" if field.is_list else "length", wording.span(figures["lengths"])


def _tallest(figures: Figures) -> float:
    """The largest share that one bar stands for."""
    if "histogram" in figures:
        counts = figures["histogram"]["counts"]
        return float(max(counts) / sum(counts))
    return float(figures["top"][0]["count"] / figures["values"]) if figures.get("top") else 0.0


def _cell(field: Field, figures: Figures, tallest: float) -> list[str]:
    if not figures["present"]:
        return [_tag("p", "not in this split", class_="absent")]
    facts = []
    for label, text in _facts(field, figures):
        is_gap = label in ("missing", "NaN", "infinite") and text != "0%"
        facts.append(_tag("div", _tag("dt", label), _tag("dd", text), class_="gap" * is_gap))
    chart = _histogram if "histogram" in figures else _top_values
    return [chart(field, figures, tallest) if _tallest(figures) else "", _tag("dl", *facts)]


def _row(field: Field, by_split: dict[str, Figures]) -> _Markup:
    tallest = max(map(_tallest, by_split.values()), default=0.0)
    name = _tag("th", _tag("bdi", field.name), _tag("small", wording.type_of(field)), scope="row")
    cells = (
        _tag("td", *_cell(field, figures, tallest), class_=f"split{i % _COLOURS}")
        for i, figures in enumerate(by_split.values())
    )
    return _tag("tr", name, *cells)


def _table(fields: Sequence[Field], stats: Figures) -> _Markup:
    headings = (
        _tag(
            "th",
            name,
            _tag("small", count(split["records"], "record")),
            class_=f"split{i % _COLOURS}",
        )
        for i, (name, split) in enumerate(stats["splits"].items())
    )
    head = _tag("thead", _tag("tr", _tag("th", "feature"), *headings))
    rows = (_row(field, stats["features"][field.name]["splits"]) for field in fields)
    return _tag("table", head, _tag("tbody", *rows))


def render(name: str, fields: Sequence[Field], stats: Figures) -> str:
    """The page for what `statistics` gave."""
    records = sum(split["records"] for split in stats["splits"].values())
    splits = len(stats["splits"])
    totals = [count(records, "record"), count(len(fields), "feature")]
    totals += [count(splits, "split")] if splits > 1 else []
    legend = (
        "Bars show shares, on one scale across a row; point at one for its count. Figures are "
        f"exact unless marked ≈ or ≥, as they are past {TRACKED_VALUES:,} distinct values or "
        f"{COMPARED_BYTES} bytes a value."
    )
    head = _tag(
        "head",
        _Markup('<meta charset="utf-8"><meta name="viewport" content="width=device-width">'),
        _Markup(f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'),
        _tag("title", f"{name}: statistics"),
        _tag(
            "style", _Markup(resources.files(__package__).joinpath("page.css").read_text("utf-8"))
        ),
    )
    header = _tag("header", _tag("h1", name), _tag("p", " · ".join(totals)), _tag("small", legend))
    body = _tag("body", header, _table(fields, stats), style=f"--splits:{splits}")
    return f"<!DOCTYPE html>\n{_tag('html', head, body, lang='en')}\n"

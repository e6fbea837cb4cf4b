"""Draws the chart of docs/performance.md. Arguments: FILE.svg, a title, and bars as JSON."""

import json
import sys

import matplotlib

matplotlib.use("svg")
from matplotlib import pyplot

OURS, OTHERS = "#1a6fb5", "#9aa5ae"


def main(path, title, bars):
    seconds = dict(sorted(json.loads(bars).items(), key=lambda bar: -bar[1]))
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "chart", "font.size": 11})
    figure, axes = pyplot.subplots(figsize=(7.5, 0.9 + 0.42 * len(seconds)), layout="constrained")
    colors = [OURS if name == "beam_tfrecord" else OTHERS for name in seconds]
    drawn = axes.barh(list(seconds), list(seconds.values()), color=colors)
    axes.bar_label(drawn, [f"{value:,.0f} s" for value in seconds.values()], padding=4)
    axes.set_title(title, loc="left")
    axes.margins(x=0.12)
    axes.set_xticks([])
    axes.tick_params(left=False)
    axes.spines[:].set_visible(False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main(*sys.argv[1:])

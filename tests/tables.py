"""Small made-up tables."""

import csv
import random


def write_csv(path, header, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header, *rows])
    return path


def numbered(path, start, stop):
    """Rows with a rising `id`, a `user` of 37 and a `word` of varying length."""
    rng = random.Random(start)
    rows = [(i, f"u{rng.randrange(37)}", "w" * rng.randrange(1, 40)) for i in range(start, stop)]
    return write_csv(path, ["id", "user", "word"], rows)

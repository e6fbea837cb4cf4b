"""What the tests of appends share."""

import json
from pathlib import Path

from tests import judge


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def ids(path, *numbers):
    write(path, "id\n" + "".join(f"{number}\n" for number in numbers))


def written(folder="out"):
    return sorted(judge.column(folder, "id"))


def flags_after(words, message):
    """The rest of the line that has these words, to paste."""
    (line,) = [line for line in message.splitlines() if words in line]
    return line.partition(words)[2]


def edit_manifest(change, folder="out"):
    manifest = judge.manifest(folder)
    change(manifest)
    Path(folder, "manifest.json").write_text(json.dumps(manifest))

"""What the standard output can carry."""

import codecs
import sys


def is_utf8() -> bool:
    """If not, JSON and YAML must keep to ASCII, since programs read them as UTF-8."""
    return codecs.lookup(sys.stdout.encoding or "utf-8").name == "utf-8"

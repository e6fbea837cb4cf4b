"""Lets a stage of reading run on a spare core."""

import collections
from collections.abc import Generator
from typing import TypeVar

from beam_tfrecord.storage.scope import ThreadPool

Item = TypeVar("Item")
_ITEMS_AHEAD = 2


def ahead(items: Generator[Item, None, None]) -> Generator[Item, None, None]:
    """The same items, none of which is None, made on a thread while the caller works on others.

    An error comes in its turn. Closing waits for the one item being made, and closes `items`.
    """
    thread = ThreadPool(1)
    try:
        coming = collections.deque(thread.submit(next, items, None) for _ in range(_ITEMS_AHEAD))
        while coming[0].result() is not None:
            coming.append(thread.submit(next, items, None))
            yield coming.popleft().result()
    finally:
        thread.shutdown(cancel_futures=True)
        items.close()

"""The progress bar, on a terminal only."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator

from beam_tfrecord.run.progress import Watch

_PATIENCE_SECONDS = 0.3  # A run that ends sooner shows nothing, and does not import rich.
_TICK_SECONDS = 0.1


def _draw(watch: Watch, ended: threading.Event) -> None:
    if ended.wait(_PATIENCE_SECONDS):
        return
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TextColumn("{task.fields[rate]}"),
        progress.TimeRemainingColumn(),
        progress.TextColumn("left"),
        console=Console(stderr=True),
        transient=True,
        auto_refresh=False,
        redirect_stdout=False,
    )
    with bar:
        task, stage = bar.add_task("", rate=""), None
        while not ended.is_set():
            if stage != (watch.stage, watch.began):
                stage = (watch.stage, watch.began)
                bar.remove_task(task)
                task = bar.add_task(watch.stage, total=watch.total or None, rate="")
            speed = watch.rows / max(time.monotonic() - watch.began, _TICK_SECONDS)
            rate = f"{watch.rows:,} rows, {speed:,.0f} rows/s" if watch.rows else ""
            bar.update(task, completed=watch.done, rate=rate, refresh=True)
            ended.wait(_TICK_SECONDS)


@contextlib.contextmanager
def shown(watch: Watch) -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    ended = threading.Event()
    thread = threading.Thread(target=_draw, args=(watch, ended), daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()

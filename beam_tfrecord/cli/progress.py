"""The progress bar, on a terminal only."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator

from beam_tfrecord.run.progress import Progress

_PATIENCE_SECONDS = 0.3  # A run that ends sooner shows nothing, and does not import rich.
_TICK_SECONDS = 0.1


def _draw(progress: Progress, ended: threading.Event) -> None:
    if ended.wait(_PATIENCE_SECONDS):
        return
    import rich.progress
    from rich.console import Console

    bar = rich.progress.Progress(
        rich.progress.TextColumn("{task.description}"),
        rich.progress.BarColumn(),
        rich.progress.TaskProgressColumn(),
        rich.progress.TextColumn("{task.fields[rate]}"),
        rich.progress.TimeRemainingColumn(),
        rich.progress.TextColumn("left"),
        console=Console(stderr=True),
        transient=True,
        auto_refresh=False,
        redirect_stdout=False,
    )
    with bar:
        task, stage = bar.add_task("", rate=""), None
        while not ended.is_set():
            if stage != (progress.stage, progress.began):
                stage = (progress.stage, progress.began)
                bar.remove_task(task)
                task = bar.add_task(progress.stage, total=progress.total or None, rate="")
            speed = progress.rows / max(time.monotonic() - progress.began, _TICK_SECONDS)
            rate = f"{progress.rows:,} rows, {speed:,.0f} rows/s" if progress.rows else ""
            bar.update(task, completed=progress.done, rate=rate, refresh=True)
            ended.wait(_TICK_SECONDS)


@contextlib.contextmanager
def shown(progress: Progress) -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    ended = threading.Event()
    thread = threading.Thread(target=_draw, args=(progress, ended), daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()

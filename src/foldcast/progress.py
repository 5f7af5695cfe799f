"""Progress, with the time left."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

log = logging.getLogger(__name__)
FIRST_LINE_SECONDS, LINE_SECONDS = 20, 120


@contextmanager
def progress(label: str, total: float | None) -> Iterator[Callable[[float], None]]:
    """Yield a function that advances a bar on standard error. Without a terminal, long work logs a line instead."""
    console = Console(stderr=True)
    if not console.is_terminal:
        yield _Lines(label, total).advance
        return
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    with Progress(*columns, console=console, transient=True, speed_estimate_period=600) as bar:
        task = bar.add_task(label, total=total)
        yield lambda amount: bar.advance(task, amount)


class _Lines:
    def __init__(self, label: str, total: float | None) -> None:
        self.label, self.total, self.done = label, total, 0.0
        self.start, self.next_line = time.monotonic(), float(FIRST_LINE_SECONDS)

    def advance(self, amount: float) -> None:
        self.done += amount
        elapsed = time.monotonic() - self.start
        if self.total and 0 < self.done < self.total and elapsed >= self.next_line:
            self.next_line = elapsed + LINE_SECONDS
            minutes = elapsed * (self.total / self.done - 1) / 60
            log.info("%s: %.0f%% done, about %.1f min left", self.label, 100 * self.done / self.total, minutes)

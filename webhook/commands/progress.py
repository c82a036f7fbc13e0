"""A progress bar on standard error, where that is a terminal."""

import sys
from collections.abc import Generator
from contextlib import contextmanager

lazy from rich.console import Console
lazy from rich.progress import BarColumn, MofNCompleteColumn
lazy from rich.progress import Progress as Bar

from webhook.cluster.inventory import Progress


@contextmanager
def progress_bar() -> Generator[Progress | None]:
    if not sys.stderr.isatty():
        yield None
        return
    columns = ("{task.description}", BarColumn(), MofNCompleteColumn())
    with Bar(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("connecting", total=None)
        yield lambda what, done, total: bar.update(
            task, description=what, completed=done, total=total
        )

"""A progress bar on standard error, shown only where a person is watching."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """Gives a function to call with how many steps are finished, and how many there are."""
    console = Console(stderr=True)
    columns = TextColumn(label), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    bar = Progress(*columns, console=console, transient=True, refresh_per_second=2, redirect_stdout=False)
    task = bar.add_task(label, total=None)

    def update(finished: int, total: int) -> None:
        bar.update(task, completed=finished, total=total)

    if not (console.is_terminal or console.is_jupyter):
        yield update
        return
    with bar:
        yield update

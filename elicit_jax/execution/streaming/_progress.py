"""Showing how far long work is."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any

_QUIET_SECONDS = 2.0


@contextlib.contextmanager
def progress_bar(total: int, is_wanted: bool = True) -> Iterator[Callable[[], None]]:
    """A function to call after each of `total` steps. Long work gets a bar, if on a terminal."""
    start, done, bar = time.monotonic(), 0, None
    with contextlib.ExitStack() as stack:

        def advance() -> None:
            nonlocal done, bar
            done += 1
            if bar is not None:
                bar.update(bar.task_ids[0], completed=done)
            elif is_wanted and done < total and time.monotonic() - start >= _QUIET_SECONDS:
                bar = stack.enter_context(_new_bar(done, total))

        yield advance


def _new_bar(done: int, total: int) -> Any:
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    is_seen = console.is_terminal or console.is_jupyter
    bar = Progress(console=console, transient=True, redirect_stdout=False, disable=not is_seen)
    bar.add_task("Scoring", total=total, completed=done)
    return bar

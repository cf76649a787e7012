"""Progress bars, for a terminal and for a notebook."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from html import escape

from eigenlens._core.progress import Advance, listening

_REDRAW_SECONDS = 0.1


@contextmanager
def show_progress() -> Iterator[None]:
    """Within this block, draw a bar for each long task of eigenlens, and remove it afterwards.

    The bars show in a notebook, or on stderr if that is a terminal.

    >>> with show_progress():  # doctest: +SKIP
    ...     model = ImageClassifier().fit(paths, labels)
    """
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True, soft_wrap=True)
    if console.is_jupyter:  # where Rich's own bars would need ipywidgets
        with listening(_notebook_bar):
            yield
        return
    bars = progress.Progress(
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    )

    @contextmanager
    def terminal_bar(task: str, total: int | None) -> Iterator[Advance]:
        number = bars.add_task(task, total=total)
        bars.start()
        try:
            yield lambda amount: bars.advance(number, amount)
        finally:
            if len(bars.tasks) == 1:
                bars.stop()
            bars.remove_task(number)

    try:
        with listening(terminal_bar):
            yield
    finally:
        bars.stop()  # an error may leave a task open, and the cursor hidden


@contextmanager
def _notebook_bar(task: str, total: int | None) -> Iterator[Advance]:
    from IPython.display import display

    def bar(n_done: int) -> dict[str, str]:
        extent = f' value="{n_done}" max="{total}"' if total else ""
        words = f"{n_done:,} of {total:,}" if total else f"{n_done:,}"
        return {"text/html": f"{escape(task)} <progress{extent}></progress> {words}"}

    handle, n_done, drawn_at = display(bar(0), raw=True, display_id=True), 0, time.monotonic()

    def advance(amount: int) -> None:
        nonlocal n_done, drawn_at
        n_done += amount
        if time.monotonic() - drawn_at > _REDRAW_SECONDS:
            handle.update(bar(n_done), raw=True)
            drawn_at = time.monotonic()

    try:
        yield advance
    finally:
        handle.update({"text/html": ""}, raw=True)

"""Progress reports. The library only announces work; whoever listens decides what to show."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

Advance = Callable[[int], None]
Listener = Callable[[str, int | None], AbstractContextManager[Advance]]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Within this block, enter ``listener(task, total)`` for each task of this thread."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def reporting(task: str | None, total: int | None = None) -> AbstractContextManager[Advance]:
    """Announce a task; the block gets a function to call with each amount of work done."""
    listener = _listener.get()
    if listener is None or task is None:
        return nullcontext(lambda amount: None)
    return listener(task, total)

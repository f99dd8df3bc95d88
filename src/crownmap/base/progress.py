"""Progress of long work. The library is silent until a listener is installed."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import TypeVar

Advance = Callable[[float], None]
Listener = Callable[[str, float, str], AbstractContextManager[Advance]]
Item = TypeVar("Item")

_listener: ContextVar[Listener | None] = ContextVar("progress", default=None)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Send progress within this block to `listener`."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def task(description: str, total: float, unit: str = "") -> AbstractContextManager[Advance]:
    """Announce work of a known size; call the yielded function with each amount done."""
    listener = _listener.get()
    return listener(description, total, unit) if listener else nullcontext(lambda amount: None)


def track(items: Sequence[Item], description: str) -> Iterator[Item]:
    """Iterate, counting each item as one step."""
    with task(description, len(items)) as advance:
        for item in items:
            yield item
            advance(1)

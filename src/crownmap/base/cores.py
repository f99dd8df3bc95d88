"""Whether the running thread is one of several workers, and so should keep to one core."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

_thread = threading.local()


def keep_to_one_core() -> None:
    """Mark this thread as a worker for good: the `initializer` of a pool of threads or processes."""
    _thread.one_core = True


@contextmanager
def one_core() -> Iterator[None]:
    """Mark this thread as a worker within the block, for executors that take no initializer."""
    before = is_on_one_core()
    keep_to_one_core()
    try:
        yield
    finally:
        _thread.one_core = before


def is_on_one_core() -> bool:
    """Whether libraries with threads of their own should start none here."""
    return getattr(_thread, "one_core", False)

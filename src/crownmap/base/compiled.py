"""Compiling loops with numba, wherever crownmap is installed."""

from collections.abc import Callable
from typing import Any

from numba import njit


def compiled(**options: Any) -> Callable[[Callable], Any]:
    """`numba.njit`, keeping the machine code beside the source or in the user's cache if either can be written."""

    def decorate(function: Callable) -> Any:
        try:
            return njit(cache=True, **options)(function)
        except RuntimeError:  # numba found no folder to write in, so each process compiles for itself
            return njit(**options)(function)

    return decorate

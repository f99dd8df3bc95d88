"""Where work runs: on threads or processes here, or on a Dask cluster. Each is a `concurrent.futures.Executor`."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from itertools import islice
from queue import SimpleQueue
from typing import Any

from crownmap.base.cores import one_core
from crownmap.base.errors import CrownmapError, require_extra

_MAX_DEFAULT_WORKERS = 8  # each can take most of a gigabyte
# Threads share one copy of the libraries and models, and start at once. But about a tenth of a tile's time holds
# Python's lock, so more than this many would queue for it.
_MAX_THREADS = 4
_QUEUED_FOR_EACH_WORKER = 4
_CLUSTER_WORKERS = 256  # assumed at least, since a cluster may grow during the run
_IDLE_PROCESS_S = 30  # after which a worker process leaves, so that none outlives a killed run
_SCHEDULER_TIMEOUT_S = 15


@dataclass
class Workers:
    """`count` workers. With `may_take_all_cores`, a lone item is done on the spot with every core."""

    count: int
    may_take_all_cores: bool = False
    _stack: ExitStack = field(default_factory=ExitStack)
    _processes: Executor | None = None

    def share(self, value: Any) -> Any:
        """What to pass for a value that every item needs."""
        return value

    def each(self, work: Callable, shared: Any, items: Sequence[Any], *, long: bool, locks: bool = False) -> Iterator:
        """The position and result of `work(shared, item)` for every item, as each finishes.

        `long` says that the work repays starting processes, and `locks` that threads would have to take turns at it.
        """
        if not items:
            return
        if len(items) == 1 and self.may_take_all_cores:
            yield 0, work(shared, items[0])
            return
        calls = ((_on_one_core, work, shared, item) for item in items)
        try:
            with self._executor(long, locks) as executor:
                yield from _as_they_finish(executor, calls, self.count * _QUEUED_FOR_EACH_WORKER)
        except self._losses() as error:
            raise CrownmapError(
                f"A worker was lost ({type(error).__name__}). Finished tiles are kept: run the command again, "
                "with more memory a worker, fewer `workers=` or a smaller `tile_size=`."
            ) from error

    def _losses(self) -> tuple[type[BaseException], ...]:
        return (BrokenExecutor,)

    def _executor(self, long: bool, locks: bool) -> AbstractContextManager[Executor]:
        if long and self.count > _MAX_THREADS:
            self._processes = self._processes or self._stack.enter_context(_processes(self.count))
            return nullcontext(self._processes)
        # Where threads do the tiles, processes are stopped after their turn, to give back their memory.
        return _processes(self.count) if long and locks and self.count > 1 else _threads(self.count)


@dataclass(kw_only=True)
class _Cluster(Workers):
    client: Any

    def share(self, value: Any) -> Any:
        # Sent as a task, not scattered, so that the scheduler can make it again if its worker dies.
        return self.client.submit(_first, [value], pure=False)

    def _losses(self) -> tuple[type[BaseException], ...]:
        from distributed import KilledWorker

        return KilledWorker, CancelledError, OSError

    def _executor(self, long: bool, locks: bool) -> AbstractContextManager[Executor]:
        return nullcontext(self.client.get_executor(pure=False))


def _first(values: list) -> Any:
    return values[0]


def _on_one_core(work: Callable, shared: Any, item: Any) -> Any:
    with one_core():
        return work(shared, item)


def _as_they_finish(executor: Executor, calls: Iterable[tuple], most_queued: int) -> Iterator[tuple[int, Any]]:
    waiting, finished = enumerate(calls), SimpleQueue[Future]()
    queued: dict[Future, int] = {}
    try:
        while True:
            for position, call in islice(waiting, most_queued - len(queued)):
                future = executor.submit(*call)
                queued[future] = position
                future.add_done_callback(finished.put)
            if not queued:
                return
            future = finished.get()
            yield queued.pop(future), future.result()
    finally:
        for future in queued:
            future.cancel()


@contextmanager
def _threads(count: int) -> Iterator[Executor]:
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1), ThreadPoolExecutor(count) as executor:
        yield executor


@contextmanager
def _processes(count: int) -> Iterator[Executor]:
    # Unlike the standard library's, these do not run the user's script again, which may have no __main__ guard.
    from loky import ProcessPoolExecutor

    one_thread = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    settings = one_thread | {"LOKY_MAX_MEMORY_LEAK_SIZE": "3e9"}  # or it takes a loaded network for a leak
    executor = ProcessPoolExecutor(count, timeout=_IDLE_PROCESS_S, env=settings, initializer=_leave_ctrl_c_to_parent)
    try:
        yield executor
    finally:
        executor.shutdown(kill_workers=True)


def _leave_ctrl_c_to_parent() -> None:
    import signal

    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if cores > 2:  # a container's quota may be lower still
        from loky import cpu_count

        return cpu_count()
    return cores


@contextmanager
def open_workers(count: int | None = None, scheduler: str | None = None) -> Iterator[Workers]:
    """Local workers, by default one a core, or those of the Dask scheduler at an address."""
    if count is not None and count < 1:
        raise CrownmapError(f"There must be at least one worker, not {count}.")
    with ExitStack() as stack:
        if not scheduler:
            yield Workers(count or min(_usable_cores(), _MAX_DEFAULT_WORKERS), count is None, stack)
            return
        require_extra("cluster", "`scheduler=`", "distributed")
        from distributed import Client

        try:
            client = stack.enter_context(Client(scheduler, timeout=_SCHEDULER_TIMEOUT_S, set_as_default=False))
        except (OSError, ValueError) as error:
            raise CrownmapError(f"No Dask scheduler answers at {scheduler} ({error}). Check the address.") from error
        yield _Cluster(max(sum(client.nthreads().values()), _CLUSTER_WORKERS), client=client)

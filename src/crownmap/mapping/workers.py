"""Running tasks on Dask: on local threads, or on an existing cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from crownmap.base.errors import CrownmapError, UnreadableFileError, require_extra

# Calls work(shared, item) for each item, and done(position, result) as each finishes.
Runner = Callable[[Callable[[Any, Any], Any], Any, Sequence[Any], Callable[[int, Any], None]], None]
_MAX_DEFAULT_WORKERS = 8  # each can take 1 GB


@contextmanager
def runner(workers: int | None, scheduler: str | None) -> Iterator[Runner]:
    """A runner. A task that meets a damaged file gives the error as its result, so that the rest go on."""
    if workers is not None and workers < 1:
        raise CrownmapError(f"There must be at least one worker, not {workers}.")
    if not scheduler:
        yield partial(_run_locally, workers)
        return
    require_extra("cluster", "--scheduler", "distributed")
    from distributed import Client

    try:
        client = Client(scheduler, timeout=15, set_as_default=False)
    except (OSError, ValueError) as error:
        raise CrownmapError(f"No Dask scheduler answers at {scheduler} ({error}). Check the address.") from error
    with client:
        yield partial(_run_on_cluster, client)


def _attempt(work: Callable, shared: Any, item: Any) -> Any:
    try:
        return work(shared, item)
    except UnreadableFileError as error:
        return error


def _run_locally(workers: int | None, work: Callable, shared: Any, items: Sequence[Any], done: Callable) -> None:
    from dask import local, system, threaded
    from threadpoolctl import threadpool_limits

    graph = {("task", index): (partial(_attempt, work, shared, item),) for index, item in enumerate(items)}
    callbacks = [(None, None, None, lambda key, result, *_: done(key[1], result), None)]
    if len(items) == 1 and workers is None:
        local.get_sync(graph, list(graph), callbacks=callbacks)  # a lone task may use every core itself
    elif items:
        # The heavy steps release the GIL, and threads share one copy of the models.
        with threadpool_limits(1):
            threads = workers or min(system.CPU_COUNT, _MAX_DEFAULT_WORKERS)
            threaded.get(graph, list(graph), num_workers=threads, callbacks=callbacks)


def _same(value: Any) -> Any:
    return value


def _run_on_cluster(client: Any, work: Callable, shared: Any, items: Sequence[Any], done: Callable) -> None:
    from concurrent.futures import CancelledError

    from distributed import KilledWorker, as_completed

    # Sent as a task, not scattered, so that the scheduler can make it again if its worker dies.
    common = client.submit(_same, shared, pure=False)
    futures = {client.submit(_attempt, work, common, item, pure=False): index for index, item in enumerate(items)}
    try:
        for future in as_completed(futures, loop=client.loop):
            done(futures.pop(future), future.result())
    except (KilledWorker, CancelledError, OSError) as error:
        raise CrownmapError(
            f"The cluster lost a task ({type(error).__name__}). Finished tiles are kept: run the command again, "
            "with more memory a worker or a smaller --tile-size."
        ) from error

"""Spreading work that Python's interpreter bounds over the machine's cores."""

import gc
import multiprocessing
import os
import signal
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from multiprocessing.connection import Connection
from threading import Event, Thread
from types import ModuleType
from typing import TypeVar

from swe_prime_assets.core.errors import UserError

Item = TypeVar("Item")
Result = TypeVar("Result")

_WORKER_ENVIRONMENT = {
    # Arrow's allocator and glibc's would hand each batch's memory back to the system, and fault it in for the next.
    "MIMALLOC_PURGE_DELAY": "10000",
    "MALLOC_TRIM_THRESHOLD_": str(128 << 20),
    "MALLOC_MMAP_THRESHOLD_": str(16 << 20),
    # Each core has a worker already.
    "OPENBLAS_NUM_THREADS": "1",
    "POLARS_MAX_THREADS": "1",
}

_working = Event()


def core_count() -> int:
    """The cores that this process may use, which under Slurm or `taskset` are not all of the machine's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_in_processes(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Results in the order of the items. A worker takes about half a second to start, so make the items large."""
    workers = min(core_count(), len(items))
    if workers <= 1:
        yield from map(function, items)
        return
    watched, lifeline = multiprocessing.Pipe(duplex=False)
    # A forked child inherits locks that the threads of Polars and Arrow hold.
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start_worker, (watched,))
    try:
        with _holding_back_interrupts(), _hiding_the_script(), _worker_environment():
            # Not `map`, which cancels its futures: the pool's thread then crashes when it fails them, on Python 3.11.
            futures = deque(pool.submit(_work, function, item) for item in items)
        while futures:
            yield futures.popleft().result()
    except BrokenProcessPool:
        raise UserError(
            "A worker process was killed, most likely for lack of memory. There is one for each core, so run again "
            "with more memory or on fewer cores, as with `taskset -c 0-3 swe-prime run`."
        ) from None
    except BaseException:
        lifeline.close()  # or the shutdown would wait for the items in hand
        raise
    finally:
        pool.shutdown(cancel_futures=True)
        lifeline.close()
        watched.close()


@contextmanager
def _holding_back_interrupts() -> Iterator[None]:
    """Workers that start meanwhile inherit this for good, so Ctrl-C is the parent's alone to answer."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def _hiding_the_script() -> Iterator[None]:
    """Each worker would otherwise run the user's script again, which few guard against."""
    script, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = script


@contextmanager
def _worker_environment() -> Iterator[None]:
    """What the user has set stands, and programs that are started later see none of it."""
    added = {name: value for name, value in _WORKER_ENVIRONMENT.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]


def _work(function: Callable[[Item], Result], item: Item) -> Result:
    _working.set()
    try:
        return function(item)
    finally:
        _working.clear()


def _start_worker(watched: Connection) -> None:
    # A run is thousands of small objects with no cycles, which the collector would go through for nothing.
    gc.set_threshold(20_000)
    _live_until_closed(watched)


def _live_until_closed(watched: Connection) -> None:
    """End this worker when the parent closes its end of the pipe, or dies."""

    def watch() -> None:
        watched.poll(None)
        # Between items a result may be half sent, and the parent would wait for the rest for ever.
        _working.wait(timeout=2)
        os._exit(1)

    Thread(target=watch, daemon=True).start()

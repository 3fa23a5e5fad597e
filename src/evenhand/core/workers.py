"""Where tasks run: on local threads, or on a user's Dask cluster."""

import os
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from evenhand.core.errors import EvenhandError, quoted

if TYPE_CHECKING:
    from distributed import Client

SECONDS_TO_CONNECT = 10
_MOST_THREADS = 4  # Each holds a part of the table in memory.
# Takes tasks, and yields their results in the same order.
Run = Callable[[Iterable[Callable[[], Any]]], Iterator[Any]]


@contextmanager
def workers(scheduler: Any = None) -> Iterator[Run]:
    """Tasks are drawn only as workers come free, so few are in memory at once."""
    if scheduler is None:
        threads = min(os.cpu_count() or 1, _MOST_THREADS)
        with ThreadPoolExecutor(threads) as pool:
            yield partial(_in_order, pool.submit, threads + 1)
        return
    with connected(scheduler) as client, explained_failures(), warnings.catch_warnings():
        # Rows that travel inside their task survive a worker's death; scattered ones would not.
        warnings.filterwarnings("ignore", "Sending large graph")
        yield partial(_in_order, partial(client.submit, pure=False), sum(client.nthreads().values()) + 1)


@contextmanager
def explained_failures(advice: str = "") -> Iterator[None]:
    """Turns what can go wrong on a cluster into a message. `advice` is for a cluster that was lost."""
    from distributed import KilledWorker

    try:
        yield
    except KilledWorker:
        raise EvenhandError(
            "A task ended every Dask worker that tried it. Give the workers more memory, or fewer threads."
        ) from None
    except ImportError as error:
        raise EvenhandError(f"The Dask workers cannot import {quoted(error.name)}. Install it there.") from None
    except (OSError, CancelledError):
        raise EvenhandError(f"The Dask cluster was lost. Run again{advice}.") from None


def _in_order(submit: Callable[..., Any], window: int, tasks: Iterable[Callable[[], Any]]) -> Iterator[Any]:
    running: deque[Future[Any]] = deque()
    for task in tasks:
        running.append(submit(task))
        if len(running) >= window:
            yield running.popleft().result()
    while running:
        yield running.popleft().result()


@contextmanager
def connected(scheduler: Any) -> Iterator["Client"]:
    """`scheduler` is an address, or the user's own client, which is left open."""
    if not isinstance(scheduler, str):
        yield _with_workers(scheduler)
        return
    try:
        from distributed import Client
    except ImportError:
        raise EvenhandError('--scheduler needs Dask. In a clone of evenhand, run: pip install ".[cluster]"') from None
    try:
        client = Client(scheduler.strip(), timeout=SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError):
        raise EvenhandError(f"No Dask scheduler answers at {quoted(scheduler)}. Check the address.") from None
    with client:
        yield _with_workers(client)


def _with_workers(client: "Client") -> "Client":
    try:
        client.wait_for_workers(1, timeout=6 * SECONDS_TO_CONNECT)
    except TimeoutError:
        raise EvenhandError("The Dask cluster has no workers. Start one with: dask worker ADDRESS") from None
    return client

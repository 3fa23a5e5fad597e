"""The connection to a user's Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from evenhand.core.errors import EvenhandError, quoted

if TYPE_CHECKING:
    from distributed import Client

SECONDS_TO_CONNECT = 10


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

"""Finds Dask clients without importing Dask, and hears of those that start or close."""

import functools
import sys
from collections.abc import Callable
from typing import Any


def _client_class() -> Any:
    # While another thread is still importing the module, the class is not there yet.
    return getattr(sys.modules.get("distributed.client"), "Client", None)


def is_client(candidate: object) -> bool:
    return issubclass(type(candidate), _client_class() or ())


def current_client() -> Any:
    """The client that `compute()` would use, or None."""
    default_client = getattr(sys.modules.get("distributed.client"), "default_client", None)
    try:
        client = default_client and default_client()
    except ValueError:
        return None
    return client if client and client.status == "running" else None


def workers_of(client: Any) -> dict[str, Any]:
    """What the scheduler says of each, by its address. By default Dask would list only a few."""
    workers: dict[str, Any] = client.scheduler_info(n_workers=-1)["workers"]
    return workers


class ClientHooks:
    """Wraps `Client.start` and `Client.close` while installed.

    Polling alone would miss the work of a client that lives briefly, and Dask's own hook for this,
    a client preload, logs to the notebook and is inherited by workers.
    """

    def __init__(self, started: Callable[[Any], None], closing: Callable[[Any], None]) -> None:
        self._started = started
        self._closing = closing
        self._originals: dict[str, Any] = {}

    def install(self) -> None:
        """Does nothing until `distributed` has been imported."""
        client_class = _client_class()
        if self._originals or client_class is None:
            return
        start, close = client_class.start, client_class.close
        self._originals = {"start": start, "close": close}

        @functools.wraps(start)
        def start_and_tell(client: Any, **kwargs: Any) -> Any:
            result = start(client, **kwargs)
            self._started(client)
            return result

        @functools.wraps(close)
        def tell_and_close(client: Any, *args: Any, **kwargs: Any) -> Any:
            self._closing(client)
            return close(client, *args, **kwargs)

        client_class.start, client_class.close = start_and_tell, tell_and_close

    def remove(self) -> None:
        while self._originals:
            setattr(_client_class(), *self._originals.popitem())

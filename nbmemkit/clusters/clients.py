"""Finds Dask clients without importing Dask, and hears of those that start or close."""

import sys
from collections.abc import Callable
from typing import Any

from ..probes.patches import Patches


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


def client_hooks(started: Callable[[Any], None], closing: Callable[[Any], None]) -> Patches:
    """Polling alone would miss the work of a client that lives briefly.

    Dask's own hook for this, a client preload, logs to the notebook and is inherited by workers.
    """

    def start_and_tell(start: Any, client: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = start(client, *args, **kwargs)
        started(client)
        return result

    def tell_and_close(close: Any, client: Any, /, *args: Any, **kwargs: Any) -> Any:
        closing(client)
        return close(client, *args, **kwargs)

    return Patches(
        {"distributed.client:Client.start": start_and_tell, "distributed.client:Client.close": tell_and_close}
    )

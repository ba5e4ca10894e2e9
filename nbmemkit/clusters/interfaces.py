"""This machine's network interfaces, on one of which a scheduler must listen."""

import socket

from ..model.errors import InputError, closest


def interfaces() -> list[str]:
    """Those that Dask can use, which have an IPv4 address."""
    import psutil

    found = psutil.net_if_addrs().items()
    return sorted(name for name, addresses in found if any(one.family == socket.AF_INET for one in addresses))


def require_interface(name: str | None) -> None:
    if name and name not in (known := interfaces()):
        near = closest(name, known)
        message = (
            f"This machine has no network interface {name!r} with an address. It has {', '.join(known)}."
        )
        raise InputError(message, (name, near) if near else None)

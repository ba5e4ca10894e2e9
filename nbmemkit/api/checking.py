"""`check`."""

from ..clusters.clients import is_client
from .report import Report


def check(obj: object) -> Report:
    """Judge a Dask client, or a dask array or xarray object, before anything runs."""
    if is_client(obj):
        from .clusters import check_client

        return check_client(obj)
    raise NotImplementedError

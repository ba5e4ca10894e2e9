"""The folder for a rechunk's intermediate files."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ...model.errors import InputError, kind_of
from ...probes.system.mounts import IN_MEMORY, filesystem_type
from ..destination import Destination
from ..folders import Folder


def choose(place: Destination, temp_store: Any, storage_options: Mapping[str, Any] | None) -> Folder:
    beside = place.beside("temp")
    if temp_store is None:
        return beside
    if (parent := Folder.of(temp_store, storage_options)) is None:
        raise InputError(f"temp_store must be a path or a URL, not {kind_of(temp_store)}.")
    if parent.is_local and filesystem_type(parent.path) in IN_MEMORY:
        raise InputError(f"temp_store={parent.path!r} is on tmpfs, which is memory; name a folder on a disk.")
    return parent / beside.name


@contextmanager
def made(scratch: Folder, place: Destination, client: Any) -> Iterator[None]:
    try:
        place.make(scratch)
    except OSError as error:
        raise InputError(f"Cannot write intermediate files in {scratch.parents[0]}: {error}") from None
    try:
        for folder in (place.draft, scratch):
            if client and folder.is_local:
                _require_shared(folder, client)
        yield
    finally:
        scratch.remove()


def _require_shared(folder: Folder, client: Any) -> None:
    if blind := [worker for worker, sees in client.run(os.path.isdir, folder.path).items() if not sees]:
        raise InputError(
            f"The worker {blind[0]} cannot see {folder.parents[0]}; the target and "
            "temp_store must be on a shared file system or an object store."
        )

"""Where a rechunked store is built, and how it takes the target's place only once it is whole."""

import os
import posixpath
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from typing import Any

from zarr.storage import FsspecStore, LocalStore

from ...model.errors import InputError
from ...probes.mounts import IN_MEMORY, filesystem_type
from ..locations import ZARR_MARKERS, filesystem, local_path


class Destination:
    """Creates nothing until it is entered. On leaving, all but a published store is removed."""

    def __init__(
        self, target: Any, temp_store: Any, storage_options: Mapping[str, Any], overwrite: bool
    ) -> None:
        if not isinstance(target, str | os.PathLike):
            raise InputError(f"The target must be a path or a URL, not a {type(target).__name__}.")
        self.location = local_path(target) or str(target).rstrip("/")
        self.local = local_path(target) is not None
        self._options = {} if self.local else dict(storage_options)
        self._files, self._path = filesystem(
            os.path.realpath(self.location) if self.local else self.location, self._options
        )
        self._files.invalidate_cache()
        self._replacing = self._check_target(overwrite)
        folder, name = posixpath.split(self._path)
        self._hidden = f"{folder}/.{name}.{os.urandom(4).hex()}"
        # An object store cannot rename, so a new store is built in place; its metadata comes last.
        self._draft = f"{self._hidden}.partial" if self.local or self._replacing else self._path
        self.temp_files, self.temp = self._files, f"{self._hidden}.temp"
        if temp_store is not None:
            path = local_path(temp_store)
            self.temp_files, folder = filesystem(path or str(temp_store), {} if path else storage_options)
            self.temp = f"{folder.rstrip('/')}/{posixpath.basename(self.temp)}"
            if path and filesystem_type(path) in IN_MEMORY:
                raise InputError(
                    f"temp_store={path!r} is on tmpfs, which is memory; name a folder on a disk."
                )
        self._cleanup = ExitStack()

    def _check_target(self, overwrite: bool) -> bool:
        files, path = self._files, self._path
        if not files.exists(path) or (files.isdir(path) and not files.ls(path)):
            return False
        if not overwrite:
            raise InputError(f"{self.location} exists; choose another target, or pass overwrite=True.")
        if not any(files.exists(f"{path}/{marker}") for marker in (*ZARR_MARKERS, ".zarray")):
            raise InputError(f"{self.location} is not a Zarr store, so it will not be overwritten.")
        return True

    @property
    def temp_is_local(self) -> bool:
        return bool(getattr(self.temp_files, "local_file", False))

    def __enter__(self) -> "Destination":
        with ExitStack() as cleanup:
            cleanup.callback(lambda: _remove(self._files, self._draft) if self._draft else None)
            cleanup.callback(_remove, self.temp_files, self.temp)
            try:
                if self.local:
                    self._files.makedirs(self._draft)
                self.make_temp(self.temp)
            except OSError as error:
                raise InputError(f"Cannot write beside {self.location} or in temp_store: {error}") from None
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def make_temp(self, folder: str) -> None:
        if self.temp_is_local:
            self.temp_files.makedirs(folder, exist_ok=True)

    def remove_temp(self, folder: str) -> None:
        _remove(self.temp_files, folder)

    def require_shared(self, client: Any) -> None:
        for folder in [self._draft] * self.local + [self.temp] * self.temp_is_local:
            if blind := [worker for worker, sees in client.run(os.path.isdir, folder).items() if not sees]:
                raise InputError(
                    f"The worker {blind[0]} cannot see {posixpath.dirname(folder)}; the target and "
                    "temp_store must be on a shared file system or an object store."
                )

    def store(self) -> Any:
        if self.local:
            return LocalStore(self._draft)
        return FsspecStore.from_url(self._files.unstrip_protocol(self._draft), storage_options=self._options)

    def publish(self, small_files: Mapping[str, bytes]) -> None:
        """Add the metadata, the root's last, since a store without it does not open."""
        for key in sorted(small_files, key=lambda key: "/" not in key):
            if self.local:
                self._files.makedirs(posixpath.dirname(f"{self._draft}/{key}"), exist_ok=True)
            self._files.pipe_file(f"{self._draft}/{key}", small_files[key])
        if self._draft != self._path:
            self._swap()
        self._draft = ""

    def _swap(self) -> None:
        old = f"{self._hidden}.old"
        if not self._replacing:
            self._move(self._draft, self._path)
            return
        self._move(self._path, old)
        try:
            self._move(self._draft, self._path)
        except BaseException:
            _remove(self._files, self._path)
            self._move(old, self._path)
            raise
        _remove(self._files, old)

    def _move(self, source: str, destination: str) -> None:
        if self.local:
            os.replace(source, destination)
            return
        self._files.invalidate_cache()
        names = sorted(
            (name[len(source) + 1 :] for name in self._files.find(source)), key=lambda name: "/" not in name
        )
        for group in ([name for name in names if "/" in name], [name for name in names if "/" not in name]):
            self._files.copy(
                [f"{source}/{name}" for name in group], [f"{destination}/{name}" for name in group]
            )
        self._files.rm([f"{source}/{name}" for name in names if "/" not in name])
        _remove(self._files, source)


def _remove(files: Any, path: str) -> None:
    files.invalidate_cache()
    with suppress(FileNotFoundError):
        files.rm(path, recursive=True)

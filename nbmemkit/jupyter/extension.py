"""What `%load_ext nbmemkit` and `%unload_ext nbmemkit` do."""

from contextlib import suppress
from typing import Any

from ..journal import past_journals
from .cluster_magic import ClusterMagics
from .ipython_internals import note_failure
from .notebook import NOTEBOOK
from .open_magic import OpenMagics
from .report_magics import ReportMagics
from .watch_magic import WatchMagics

_MAGICS: list[Any] = [WatchMagics, ClusterMagics, OpenMagics, ReportMagics]


def load(shell: Any) -> None:
    if isinstance(shell.magics_manager.registry.get("WatchMagics"), WatchMagics):  # by `nbmemkit enable`
        return
    shell.register_magics(*_MAGICS)
    shell.events.register("post_run_cell", note_failure)
    if past_journals.unreported_death(NOTEBOOK.owner):
        print("nbmemkit: the previous kernel died while it was being watched. `%memwatch last` shows how.")


def unload(shell: Any) -> None:
    """Clusters and recordings belong to the user, and stay."""
    with suppress(ValueError):
        shell.events.unregister("post_run_cell", note_failure)
    manager = shell.magics_manager
    for kind in _MAGICS:
        magics = manager.registry.pop(kind.__name__, None)
        if isinstance(magics, WatchMagics):
            magics.stop()
        for form, names in kind.magics.items():
            for name in names:
                manager.magics[form].pop(name, None)

"""What the file of `nbmemkit enable` runs as IPython starts. Such files outlive upgrades, so `start` must stay."""

import sys
from typing import Any

from . import load_ipython_extension


def start(shell: Any, budget: str | None = None) -> None:
    """The work waits for the first cell: no code of the user's runs sooner, and VS Code names the notebook late."""

    def begin(cell: Any) -> None:
        shell.events.unregister("pre_run_cell", begin)
        try:
            load_ipython_extension(shell)
            shell.magics_manager.registry["WatchMagics"].watch_from_the_start(budget, cell)
        except (Exception, SystemExit) as error:
            print(
                f"nbmemkit is enabled here, but cannot watch this kernel ({error!r}). Your cells run as usual.",
                file=sys.stderr,
            )

    if hasattr(shell, "kernel"):
        shell.events.register("pre_run_cell", begin)

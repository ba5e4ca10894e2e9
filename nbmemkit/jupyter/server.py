"""A Jupyter server extension that draws the user's running recordings, for follow.js."""

import asyncio
import functools
import os
import threading
from pathlib import Path
from typing import Any

from jupyter_server.auth.decorator import authorized
from jupyter_server.base.handlers import APIHandler
from jupyter_server.utils import url_path_join
from tornado import web

from ..diagnose.engine import diagnose
from ..diagnose.evidence import Evidence
from ..journal import home, memrec, past_journals
from ..model.errors import InputError
from ..model.timeline import SKETCH
from ..render import results
from ..render.document import to_html

_drawing = threading.Lock()
_reader = functools.lru_cache(maxsize=8)(memrec.Reader)


def _frame(recording_id: str) -> dict[str, Any]:
    path = home.path_of(recording_id)
    if path.is_symlink() or (hasattr(os, "getuid") and path.stat().st_uid != os.getuid()):
        raise PermissionError(recording_id)
    with _drawing:
        if past_journals.is_over(path):
            return {"html": _finished(path, path.stat().st_size), "finished": True}
        return {"html": results.live_html(_reader(path, SKETCH).refresh()), "finished": False}


@functools.lru_cache(maxsize=64)
def _finished(path: Path, size: int) -> str:
    """Kept by its `size` too, since the sampler may add its last lines just after a death."""
    timeline = past_journals.refresh(memrec.Reader(path))
    return to_html(results.outcome(timeline, diagnose(Evidence(timeline))))


class RecordingHandler(APIHandler):
    auth_resource = "nbmemkit"

    @web.authenticated
    @authorized
    async def get(self, recording_id: str) -> None:
        try:
            frame = await asyncio.to_thread(_frame, recording_id)
        except (OSError, InputError):
            raise web.HTTPError(404) from None
        self.set_header("Cache-Control", "no-store")
        await self.finish(frame)


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": __name__}]


def _load_jupyter_server_extension(server: Any) -> None:
    route = url_path_join(server.base_url, "nbmemkit", "recordings", f"({home.ID})")
    server.web_app.add_handlers(".*$", [(route, RecordingHandler)])
    server.web_app.settings.setdefault("page_config_data", {})["nbmemkit"] = True

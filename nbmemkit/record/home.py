"""The folder of automatic recordings."""

import os
import time
from pathlib import Path

import platformdirs


def folder() -> Path:
    return Path(os.environ.get("NBMEMKIT_HOME") or platformdirs.user_state_dir("nbmemkit")).expanduser()


def new_id() -> str:
    """Ids sort by age."""
    return f"{time.time_ns() // 1000:x}-{os.urandom(6).hex()}"


def new_path(recording_id: str) -> Path:
    home = folder().absolute()
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    return home / f"{recording_id}.memrec"

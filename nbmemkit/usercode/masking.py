"""Hides what looks like a credential, in code and in URLs."""

import functools
import re
from typing import Any

MASK = "***"
_SECRET = (
    r"[\w-]*(?:secret|token|passw(?:or)?d|passphrase|pwd|credential|signature|authorization|apikey"
    r"|(?<![a-z])(?:key|sig|auth|sas)(?![a-z]))[\w-]*"
)
_PATTERNS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(://)[^/\s'\"@]+(?=@)",  # user:password@host
        rf"([?&;]{_SECRET}=)[^&;\s'\"]+",
        rf"""((?<![\w-]){_SECRET}['"]?\]?\s*[=:]\s*\(?(?:['"][^'"\n]*['"],\s*(?=['"][^'"\n]*['"]\)))?[rbf]?['"])[^'"\n]+""",
        rf"((?:--env|--option|%env|export)\s+{_SECRET}[= ]|--{_SECRET}[= ])[^\s'\"]+",
        r"(Bearer\s+)[\w.~+/=-]+",
        r"()\b(?:(?:AKIA|ASIA)[A-Z0-9]{16}|(?:gh[pousr]|hf)_\w{20,}|eyJ[\w-]+\.[\w-]+\.[\w-]+)",
    )
]


def masked(data: Any) -> Any:
    """Text, or plain data with text anywhere in it."""
    if isinstance(data, str):
        return functools.reduce(lambda text, pattern: pattern.sub(rf"\g<1>{MASK}", text), _PATTERNS, data)
    if isinstance(data, dict):
        return {key: masked(value) for key, value in data.items()}
    return [masked(item) for item in data] if isinstance(data, list | tuple) else data

"""What the manual says of each finding. Its page is installed with the package, so it needs no network."""

import functools
import re
from pathlib import Path

PAGE = "docs/findings.md"


@functools.cache
def _sections() -> dict[str, str]:
    package = Path(__file__).parents[1]
    page = package / PAGE if (package / PAGE).exists() else package.parent / PAGE  # a checkout
    return dict(re.findall(r"^### `([a-z-]+)`\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE))


def explanation(code: str) -> list[str]:
    """The paragraphs that come before the code's example, without their links and emphasis."""
    plain = re.sub(r"\[([^]]+)\]\([^)]*\)|\*+([^*`]+)\*+", r"\1\2", _sections().get(code, ""))
    return [" ".join(paragraph.split()) for paragraph in plain.strip().split("\n\n") if paragraph]

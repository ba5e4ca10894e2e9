"""Findings as a block: each with its fix, and with what the manual says of its kind."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..model.findings import Finding
from . import manual
from .chart import ORANGE, RED
from .document import Block, CodeBlock, Folded, Sentence, escape, folded, prose

_SEVERITY_COLOURS = {"info": "#2b8cd6", "warning": ORANGE, "error": RED}


@dataclass(frozen=True)
class Findings(Block):
    """Numbered as on the chart. Beyond the first `shown` they are folded away, and a fix is shown only once."""

    findings: Sequence[Finding]
    shown: int = 3

    def text(self) -> str:
        lines = []
        for number, finding in enumerate(self.findings[: self.shown], start=1):
            lines += [f"{number}. {finding.severity} [{finding.code}] {finding.summary}"]
            lines += [CodeBlock(fix).text()] if (fix := self._own_fix(number)) else []
            lines.append(f"   More about this: {manual.PAGE}#{finding.code}")
        rest = self.findings[self.shown :]
        deaths = [finding for finding in rest if finding.code.endswith("-killed")]
        lines += [f"What happened: [{finding.code}] {finding.summary}" for finding in deaths]
        if others := [finding.code for finding in rest if finding not in deaths]:
            lines.append(f"Also, in .findings: {', '.join(others)}")
        return "\n".join(lines)

    def html(self) -> str:
        cards = [self._card(number, finding) for number, finding in enumerate(self.findings, start=1)]
        rest = cards[self.shown :]
        title = (
            f"What happened ({', '.join(dict.fromkeys(one.code for one in self.findings[1:]))})"
            if self.shown == 1
            else f"{len(rest)} more"
        )
        return "".join(cards[: self.shown]) + (folded(title, "".join(rest)) if rest else "")

    def _own_fix(self, number: int) -> str:
        fix = self.findings[number - 1].fix
        return "" if any(finding.fix == fix for finding in self.findings[: number - 1]) else fix

    def _card(self, number: int, finding: Finding) -> str:
        fix = self._own_fix(number)
        colour = _SEVERITY_COLOURS[finding.severity]
        return (
            f'<div data-finding="{number}" tabindex="-1" '
            f'style="margin:8px 0;padding:1px 0 1px 10px;border-left:4px solid {colour}">'
            f'<b>{number}. {escape(finding.code)}</b> <span style="opacity:0.7">{finding.severity}</span>'
            f"<div>{prose(finding.summary)}</div>{_copyable(fix) if fix else ''}{_more(finding.code).html()}</div>"
        )


def _copyable(code: str) -> str:
    """Through a selection, since the clipboard's own interface is missing on pages without HTTPS."""
    copy = (
        "getSelection().selectAllChildren(this.nextSibling);"
        "this.textContent=document.execCommand('copy')?'Copied':'Press Ctrl+C'"
    )
    button = (
        f'<button onclick="{copy}" style="float:right;margin:4px;font-size:85%;cursor:pointer">Copy</button>'
    )
    return f"<div>{button}{CodeBlock(code).html()}</div>"


def _more(code: str) -> Block:
    where = Sentence(
        f"The manual has an example, and the limits of this finding: `{manual.PAGE}#{code}`.", quiet=True
    )
    return Folded("More about this", [*map(Sentence, manual.explanation(code)), where])

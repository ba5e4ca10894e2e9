"""Finds statements and calls in the user's code, and describes edits to them."""

import ast
import dataclasses
import functools
import re
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..diagnose.scene import Scene
from ..model.code import Code, Names, Passage, names_in, names_of, parse
from ..model.computation import Work
from ..model.payloads import code_at

_NESTED = (ast.stmt, ast.ExceptHandler, ast.match_case)


class Edit(NamedTuple):
    """Puts `text` in place of the bytes from `start` to `end` of a passage. `needs` is an import.

    `change` gives the work as it is afterwards, where that is known.
    """

    place: int
    start: int
    end: int
    text: str
    needs: str = ""
    change: Callable[[Work], Work] | None = None


def causing(change: Callable[[Work], Work], edits: list[Edit]) -> list[Edit]:
    """For edits that bring about one change together."""
    return [edits[0]._replace(change=change), *edits[1:]] if edits else []


@dataclass(frozen=True)
class Site:
    """A node in a statement, in the passage at `place`. `scope` is the top-level definition around it, if any."""

    place: int
    passage: Passage
    statement: ast.stmt
    node: Any
    scope: str = ""

    def at(self, node: ast.AST) -> "Site":
        return dataclasses.replace(self, node=node)

    @property
    def span(self) -> tuple[int, int]:
        lines, node = self.passage.text.encode(errors="replace").split(b"\n"), self.node
        start, end = (sum(map(len, lines[: line - 1])) + line - 1 for line in (node.lineno, node.end_lineno))
        return start + node.col_offset, end + node.end_col_offset

    @property
    def text(self) -> str:
        return self.passage.text.encode(errors="replace")[slice(*self.span)].decode()

    @property
    def name(self) -> str:
        """Of the function, method or attribute."""
        node = getattr(self.node, "func", self.node)
        return str(getattr(node, "attr", None) or getattr(node, "id", ""))

    @property
    def owner(self) -> "Site | None":
        """What a method is called on, or an attribute is taken from."""
        node = getattr(self.node, "func", self.node)
        return self.at(node.value) if isinstance(node, ast.Attribute) else None

    @property
    def heads(self) -> list[ast.AST]:
        """The statement without the statements inside it."""
        parts = list(ast.iter_child_nodes(self.statement))
        return (
            [part for part in parts if not isinstance(part, _NESTED)]
            if any(isinstance(part, _NESTED) for part in parts)
            else [self.statement]
        )

    @property
    def names(self) -> Names:
        return names_in(self.statement) if hasattr(self.statement, "name") else names_in(*self.heads)

    def nodes(self, *kinds: type) -> list["Site"]:
        """Those of the statement, in the order in which they are evaluated."""
        found: list[Any] = [node for head in self.heads for node in ast.walk(head) if isinstance(node, kinds)]
        return [
            self.at(node) for node in sorted(found, key=lambda node: (node.end_lineno, node.end_col_offset))
        ]

    def keyword(self, name: str) -> "Site | None":
        return next((self.at(one.value) for one in self.node.keywords if one.arg == name), None)

    def words(self) -> set[str]:
        """The keywords and strings among a call's arguments, which is how dimensions are named."""
        nodes = [node for argument in (*self.node.args, *self.node.keywords) for node in ast.walk(argument)]
        strings = (
            node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)
        )
        return {
            *(word.partition(".")[0] for word in strings),
            *(node.arg or "" for node in nodes if isinstance(node, ast.keyword)),
        }

    def replaced(self, text: str, needs: str = "") -> Edit:
        return Edit(self.place, *self.span, text, needs)

    def followed_by(self, text: str) -> list[Edit]:
        start, end = self.span
        if isinstance(self.node, ast.Call | ast.Name | ast.Attribute | ast.Subscript):
            return [Edit(self.place, end, end, text)]
        return [Edit(self.place, start, start, "("), Edit(self.place, end, end, f"){text}")]

    def preceded_by(self, statement: str, needs: str = "") -> Edit:
        """Puts a new statement on a line of its own before this one."""
        start = self.at(self.statement).span[0]
        return Edit(self.place, start, start, f"{statement}\n{' ' * self.statement.col_offset}", needs)

    def method_replaced(self, text: str) -> Edit:
        """Puts `text` in place of `.name(...)` or `.name`, and leaves the owner and its brackets alone."""
        attribute = self.at(getattr(self.node, "func", self.node))
        source = self.passage.text.encode(errors="replace")
        return Edit(self.place, source.rindex(b".", 0, attribute.span[1]), self.span[1], text)

    def with_keyword(self, name: str, value: str) -> list[Edit]:
        """Nothing if `**options` may hold it already."""
        if given := self.keyword(name):
            return [given.replaced(value)]
        if any(one.arg is None for one in self.node.keywords):
            return []
        closing = self.span[1] - 1
        end = max((self.at(one).span[1] for one in (*self.node.args, *self.node.keywords)), default=closing)
        end += (
            re.sub(
                rb"#.*",
                lambda comment: b" " * len(comment[0]),
                self.passage.text.encode(errors="replace")[end:closing],
            ).rfind(b")")
            + 1
        )
        return [
            Edit(
                self.place, end, end, f"{', ' if self.node.args or self.node.keywords else ''}{name}={value}"
            )
        ]


class Script:
    """`line` is that of the cell's statement that was running, and `call` the expression that started the work."""

    def __init__(self, code: Code | None, line: int | None = None, call: str = "") -> None:
        self.code = code = code or Code([], [])
        self.passages = [*code.earlier, *code.cell]
        self.lines = [
            Site(place, passage, node, node, "" if node is top else getattr(top, "name", ""))
            for place, passage in enumerate(self.passages)
            for top in parse(passage.text)
            for node in sorted(
                (one for one in ast.walk(top) if isinstance(one, ast.stmt)),
                key=lambda one: (one.lineno, one.col_offset),
            )
        ]
        begun = [place for place, passage in enumerate(code.cell) if line is None or passage.line <= line]
        self.running = len(code.earlier) + max(begun, default=0)  # the place of a passage
        so_far = [site for site in self.lines if site.place <= self.running]
        expressions = (
            one for site in reversed(so_far) for one in site.nodes(ast.Call, ast.Attribute, ast.BinOp)
        )
        self.call = (
            next((one for one in expressions if ast.unparse(one.node) == call), None) if call else None
        )
        if line is None and self.call and self.in_cell(self.call):
            self.running = self.call.place
        top = [site for site in so_far if site.place == self.running]
        direct = self.call and self.call.place == self.running
        self.relevant = self.feeding(*([self.call] if self.call else ()), *(() if direct else top))

    def in_cell(self, site: Site) -> bool:
        return site.place >= len(self.code.earlier)

    def feeding(self, *sites: Site) -> list[Site]:
        """These statements and all that they take their values from, in order."""
        found, wanted, called = [], set[str](), set[str]()
        starts, scopes = {site.statement for site in sites}, {"", *(site.scope for site in sites)}
        for site in reversed(self.lines):
            binds, uses = site.names
            if site.statement in starts or (site.scope in scopes and binds & wanted):
                found.append(site.statement)
                called.add(getattr(site.statement, "name", ""))
                wanted = (wanted - binds) | uses
        return [
            site for site in self.lines if site.statement in found or (site.scope and site.scope in called)
        ]

    def binding(self, variable: str) -> Site | None:
        """The statement that gave a variable, such as `ds.t`, the value that the work used."""
        root = re.split(r"[.\[]", variable)[0]
        earlier = (site for site in reversed(self.relevant) if root in site.names.binds)
        using = self.call and self.call.statement
        return next((site for site in earlier if site.statement is not using), None)

    def behind(self, variable: str) -> list[Site]:
        """The statements that made a variable; without one, all that lead to the work."""
        return self.feeding(site) if (site := self.binding(variable)) else self.relevant

    def after(self, start: Site) -> list[Site]:
        """Its statement and the later ones, in the same function or outside any."""
        index = next(index for index, site in enumerate(self.lines) if site.statement is start.statement)
        return [site for site in self.lines[index:] if site.scope == start.scope]

    def where(self, site: Site) -> str:
        number = site.passage.line + site.node.lineno - 1
        if self.code.is_checked:
            return "the checked expression" if self.in_cell(site) else f"line {number} of its cell"
        return f"line {number}" if self.in_cell(site) or not self.code.in_notebook else "an earlier cell"

    def quote(self, site: Site) -> str:
        """Such as "`.chunk(time=-1)` in line 3"."""
        text = ast.unparse(site.node) if "\n" in site.text else site.text
        if (
            len(text) > 40
            and site.owner
            and len(site.owner.text) > 5
            and (cut := text.rfind(f".{site.name}(")) > 0
        ):
            text = text[cut:]  # only the last call of a chain
        return f"`{text if len(text) <= 60 else text[:59] + '…'}` in {self.where(site)}"

    def module(self, name: str, alias: str) -> tuple[str, str]:
        """(what to call a module, the import that this needs)."""
        for site in self.lines:
            for one in site.statement.names if isinstance(site.statement, ast.Import) else ():
                if one.name == name:
                    return one.asname or name, ""
        return (name, f"import {name}") if self.is_taken(alias) else (alias, f"import {name} as {alias}")

    def is_taken(self, name: str) -> bool:
        return any(
            name in names_of(passage.text).binds | names_of(passage.text).uses for passage in self.passages
        )


def calls(lines: Iterable[Site], names: Container[str]) -> list[Site]:
    return [call for site in lines for call in site.nodes(ast.Call) if call.name in names]


@functools.lru_cache(maxsize=8)
def _script(code: Code | None, line: int | None, call: str) -> Script:
    return Script(code, line, call)


def script_of(work: Work) -> Script:
    return _script(work.code, work.line, work.computation.name)


def script_at(scene: Scene) -> Script:
    statement = scene.statement
    return Script(
        code_at(scene.timeline, scene.incident.time), statement.line if statement else None, scene.call
    )

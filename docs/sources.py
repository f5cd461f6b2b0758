"""Reads docstrings, signatures and comments from the package's source, for generate.py.

Nothing is imported, so the adapters' frameworks need not be installed.
"""

import ast
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "processor/steadyspan"


class Source:
    """A module, or a class, function or variable in one."""

    def __init__(self, lines: list[str], node: ast.AST) -> None:
        self._lines, self.node = lines, node

    def __iter__(self) -> Iterator["Source"]:
        return (Source(self._lines, node) for node in self.node.body)

    def __getitem__(self, name: str) -> "Source":
        return {member.name: member for member in self}[name]

    @property
    def name(self) -> str:
        match self.node:
            case ast.AnnAssign(target=ast.Name(name)) | ast.Assign(targets=[ast.Name(name)]):
                return name
        return getattr(self.node, "name", "")

    @property
    def doc(self) -> str:
        return ast.get_docstring(self.node) or ""

    @property
    def comment(self) -> str:
        """The one at the end of its first line, or else those right above it."""
        line = self.node.lineno - 1
        found = [self._lines[line].partition("  # ")[2]]
        while not found[-1] and (above := re.fullmatch(r"\s*# (.*)", self._lines[line := line - 1])):
            found.insert(0, above[1])
        return " ".join(found).strip()

    def fields(self) -> list["Source"]:
        return [one for one in self if isinstance(one.node, ast.AnnAssign) and not one.name.startswith("_")]

    def methods(self) -> list["Source"]:
        """The public ones that have a docstring, properties included."""
        functions = (one for one in self if isinstance(one.node, ast.FunctionDef))
        return [one for one in functions if one.doc and not one.name.startswith("_")]

    def values(self) -> list[tuple[list[str], str]]:
        """Of a `Literal`: the values on each of its lines, with that line's comment."""
        lines = (line.partition("  # ") for line in self._lines[self.node.lineno - 1 : self.node.end_lineno])
        return [(names, comment) for code, _, comment in lines if (names := re.findall(r'"(\w+)"', code))]

    def signature(self) -> str:
        """As a caller writes it, without types."""
        node = self.node
        if isinstance(node, ast.ClassDef):
            node = next((one.node for one in self if one.name == "__init__"), None)
        if node is None or "property" in map(ast.unparse, node.decorator_list):
            return self.name
        for argument in ast.walk(node.args):
            if isinstance(argument, ast.arg):
                argument.annotation = None
        return f"{self.name}({re.sub(r'^(self|cls)(, |$)', '', ast.unparse(node.args))})"


@cache
def source(file: str) -> Source:
    text = (PACKAGE / file).read_text()
    return Source(text.splitlines(), ast.parse(text))

"""Draws an outline with Graphviz."""

import itertools
import shutil
import subprocess
import textwrap
from collections.abc import Sequence
from typing import Any

from .._core import AnySender, Sender
from ._outline import Node, Outliner, place_name

_MOST_NODES = 400
_LOOKS = {
    "step": 'shape=box style="rounded,filled" fillcolor=white',
    "helper": 'shape=box style="filled,bold" fillcolor="#dcf2dc" color="#2e7d32"',
    "copy": 'shape=box style="filled,dashed" fillcolor="#fff3cd"',
    "wait": 'shape=octagon style=filled fillcolor="#f8d7da"',
}
_PLACE = 'style="rounded,filled" fillcolor="#eef2f7" color="#8a99ad"'
_KERNEL = 'style="filled,bold" fillcolor="#dcf2dc" color="#2e7d32"'


def _quoted(text: str) -> str:
    """Quote `text` for a label. Graphviz would otherwise interpret escapes and entities."""
    printable = "".join(it if it.isprintable() or it == "\n" else repr(it)[1:-1] for it in text)
    lines = [part for line in printable.split("\n") for part in textwrap.wrap(line, 56) or [""]]
    escaped = (
        line.replace("&", "&amp;").replace("\\", "\\\\").replace('"', '\\"') for line in lines[:12]
    )
    return '"' + "\\n".join(escaped) + '"'


class _Drawing:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.edges: list[str] = []
        self.numbers = itertools.count()

    def box(self, label: str, looks: str, sources: Sequence[tuple[str, str]]) -> str:
        name = f"n{next(self.numbers)}"
        self.lines.append(f"{name} [label={_quoted(label)} {looks}]")
        for source, sends in sources:
            label = " " + sends.replace(" | ", "\n ")
            self.edges.append(f"{source} -> {name} [label={_quoted(label)}]")
        return name

    def cluster(self, label: str, looks: str) -> None:
        self.lines.append(
            f"subgraph cluster{next(self.numbers)} {{ label={_quoted(label)} labeljust=l {looks}"
        )

    def chain(
        self, nodes: Sequence[Node], outer: Any, sources: list[tuple[str, str]]
    ) -> list[tuple[str, str]]:
        """Draw nodes in order. Returns the last boxes and their signatures, for the next edges."""
        for place, group in itertools.groupby(nodes, lambda node: node.place):
            if place != outer:
                self.cluster(place_name(place), _PLACE)
            for node in group:
                sources = self.node(node, sources)
            self.lines += ["}"] * (place != outer)
        return sources

    def node(self, node: Node, sources: list[tuple[str, str]]) -> list[tuple[str, str]]:
        if node.kind == "kernel":
            self.cluster(node.label.rstrip(":"), _KERNEL)
            sources = self.chain(node.parts[0], node.place, sources)
            self.lines.append("}")
            return sources
        name = self.box(
            "\n".join(filter(None, (node.label, node.remark))), _LOOKS[node.kind], sources
        )
        if not node.parts:
            return [(name, node.sends)]
        ends = [end for part in node.parts for end in self.chain(part, node.place, [(name, "")])]
        if node.label.startswith(("repeat_n(", "repeat_until(")):
            self.edges += [
                f'{end} -> {name} [style=dashed constraint=false label=" again"]' for end, _ in ends
            ]
            return [(end, node.sends) for end, _ in ends]
        return [(self.box("", "shape=point width=0.12", ends), node.sends)]


def _size(nodes: Sequence[Node]) -> int:
    return sum(1 + sum(map(_size, node.parts)) for node in nodes)


def as_dot(nodes: Sequence[Node]) -> str:
    drawing = _Drawing()
    drawing.box("receiver", "shape=plaintext", drawing.chain(nodes, object(), []))
    fonts = (
        f'{it} [fontname="Helvetica" fontsize={size}]'
        for it, size in (("graph", 11), ("node", 11), ("edge", 8))
    )
    return "\n".join(
        ["digraph pipeline { ranksep=0.25", *fonts, *drawing.lines, *drawing.edges, "}"]
    )


def for_notebook(nodes: Sequence[Node], text: str) -> dict[str, str]:
    """A notebook's MIME bundle: the text, and a picture if Graphviz is there and it is small."""
    bundle = {"text/plain": text}
    if (dot := shutil.which("dot")) and _size(nodes) <= _MOST_NODES:
        try:
            drawn = subprocess.run(
                [dot, "-Tsvg"],
                input=as_dot(nodes).encode(),
                capture_output=True,
                timeout=20,
                check=True,
            )
            bundle["image/svg+xml"] = drawn.stdout.decode()
        except (OSError, subprocess.SubprocessError):
            pass
    return bundle


def _drawn(sender: AnySender) -> dict[str, str]:
    return for_notebook(Outliner().outline(sender), repr(sender))


Sender._drawn = _drawn

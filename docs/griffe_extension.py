"""Begins each entry of the API reference with its import and the ways to call it.

The real signatures are written for type checkers. They hide `sender | then(fn)` behind a decorator
and overloads, and are full of private type variables.
"""

import re
from collections.abc import Iterator
from typing import Any

import griffe

_MODULES = "senders", "senders.algorithms", "senders.schedulers", "senders.testing"
_ADAPTOR_DECORATORS = {"pipeable", "algorithm"}
_EXAMPLE = re.compile(r"^>>> .*(?:\n.+)*", re.MULTILINE)
_WIDTH = 72

# The calls that a signature does not show.
_CALLS = {
    "__await__": ["await sender"],
    "adaptor": ["@adaptor", "def function(sender, ...): ..."],
    "as_function": ["@as_function", "def build(x, ...): ..."],
    "on": ["on(scheduler, sender)", "sender | on(scheduler, adaptor)"],
    "trace": ["with trace() as t: ..."],
    **{
        query: [f"{query}(env)", f"read_env({query})"]
        for query in ("get_scheduler", "get_stop_token", "get_stream")
    },
}


def _parameters(parameters: griffe.Parameters) -> list[str]:
    written: list[str] = []
    for it in parameters:
        if it.kind is griffe.ParameterKind.var_positional:
            written.append(f"*{it.name}")
        elif it.name != "self":
            has_star = any(earlier.startswith("*") for earlier in written)
            if it.kind is griffe.ParameterKind.keyword_only and not has_star:
                written.append("*")
            written.append(it.name if it.default is None else f"{it.name}={it.default}")
    return written


def _call(name: str, parameters: griffe.Parameters) -> str:
    written = _parameters(parameters)
    if len(line := f"{name}({', '.join(written)})") <= _WIDTH:
        return line
    lines = ["   "]
    for it in written:
        if len(f"{lines[-1]} {it},") > _WIDTH:
            lines.append("   ")
        lines[-1] += f" {it},"
    return "\n".join([f"{name}(", *lines, ")"])


def _calls(obj: Any) -> list[str]:
    if obj.name in _CALLS:
        return _CALLS[obj.name]
    if obj.is_function:
        is_adaptor = any(str(it.value) in _ADAPTOR_DECORATORS for it in obj.decorators)
        return [_call("sender | " * is_adaptor + obj.name, obj.parameters)]
    if obj.is_class and ("__init__" in obj.members or _is_scheduler(obj)):
        return [_call(obj.name, obj.parameters)]
    return []


def _is_scheduler(cls: griffe.Class) -> bool:
    return "schedule" in cls.all_members and cls.name != "Scheduler"


def _objects_in(parent: Any) -> Iterator[Any]:
    for member in parent.members.values():
        if not member.is_alias:
            yield member
            yield from _objects_in(member)


class ShowUsage(griffe.Extension):
    def on_package(self, *, pkg: griffe.Module, **others: Any) -> None:
        modules = {}  # that each public name is imported from, by the path of its definition
        for path in _MODULES:
            module = pkg.modules_collection[path]
            for name in map(str, module.exports):
                member = module[name]
                modules[(member.final_target if member.is_alias else member).path] = path

        for obj in _objects_in(pkg):
            if obj.is_function:
                for parameter in obj.parameters:
                    parameter.annotation = None  # The descriptions say what each one takes.
            if not obj.docstring:
                continue
            usage = []
            if obj.path in modules:
                usage = [f"from {modules[obj.path]} import {obj.name}", "", *_calls(obj)]
            elif obj.is_function:
                usage = _calls(obj)
            text = _EXAMPLE.sub(r"```pycon\n\g<0>\n```", obj.docstring.value)
            code = "\n".join(usage).strip()
            obj.docstring.value = f"```python\n{code}\n```\n\n{text}" if code else text

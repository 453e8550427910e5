"""Prints the IR as C++ text. The C++ functions that it calls are in `include/`."""

import math
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from . import _ir as ir
from ._number_types import FLOAT32, NumberType

# `{T}` is the result's type, `{E}` the element's, and `{all}` every operand.
_TEMPLATES = {
    "and": "({0} && {1})",
    "or": "({0} || {1})",
    "not": "!{0}",
    "select": "({0} ? {1} : {2})",
    "row": "{{{all}}}",
    "complex": "{T}{{{all}}}",
    "real": "{0}.real",
    "imag": "{0}.imag",
    "fma": "::fma({all})",
    "round_to_digits": "py::round({all})",
    "wrapped": "py::wrapped({0})",
    "exact_sum_add": "{0}.add({1})",
    "exact_sum_infinities": "{0}.infinities",
    "exact_sum_rounded": "{0}.rounded()",
    # Arithmetic on positions and addresses, which cannot overflow.
    "plus": "({0} + {1})",
    "minus": "({0} - {1})",
    "times": "({0} * {1})",
    "quotient": "(u64({0}) / {1})",
    "rest": "(u64({0}) % {1})",
    "data": "{0}.data",
    "address": "((char*){0})",
    "element_at": "element_at<{E}>({all})",
    "item_at": "((char*)(({E}*){0} + {1}))",
    "tally": "tally<{T}>({all}, launch.way == IN_PRIVATE)",
    "wait_for_turn": "({0} ? launch.wait_for_turn() : Ended{{}})",
    "is_skipped": "launch.is_skipped({0})",
}
_TYPED = "cast load load_unaligned atomic_add atomic_min atomic_max"
_PLAIN = "broadcast from_end is_empty least offset order outside range_length row_of saturated"
_TEMPLATES |= {name: name + "<{T}>({all})" for name in _TYPED.split()}
_PLAIN += " is_evenly_spaced is_within slice_bound spacing_of would_overwrite"
_TEMPLATES |= {name: name + "({all})" for name in _PLAIN.split()}
_OF_ARRAYS = "extent", "stride", "view"
_COMPARISONS = {"equal": "==", "not_equal": "!=", "less": "<", "less_equal": "<="}
_COMPARISONS |= {"greater": ">", "greater_equal": ">="}
_FLOAT_SIGNS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/"}


def type_text(kind: ir.Type) -> str:
    assert not isinstance(kind, ir.StorageType)
    return f"Array<{kind.ndim}>" if isinstance(kind, ir.ArrayType) else kind.cpp


def expression_text(expression: ir.Expression) -> str:
    match expression:
        case ir.Variable(name):
            return name
        case ir.Constant(value, kind):
            return _literal(value, kind)
        case ir.Operation("extent" | "stride" as name, _, (array, ir.Constant(axis))):
            return f"{expression_text(array)}.{'shape' if name == 'extent' else 'strides'}[{axis}]"
        case ir.Operation("view", ir.ArrayType(ndim), (address, *rest)):
            fields = [f", {{{_listed(it)}}}" for it in (rest[:ndim], rest[ndim:]) if it]
            return f"Array<{ndim}>{{{expression_text(address)}{''.join(fields)}}}"
    texts = list(map(expression_text, expression.operands))
    return _template_of(expression).format(
        *texts,
        all=", ".join(texts),
        T=type_text(expression.type),
        E=expression.element and expression.element.cpp,
    )


def _template_of(operation: ir.Operation) -> str:
    if operation.name.startswith("span_"):
        return operation.name + "({all})"
    if operation.name in _TEMPLATES:
        return _TEMPLATES[operation.name]
    kind = operation.operands[0].type
    assert isinstance(kind, NumberType), operation
    signs = {"c": {}, "f": _COMPARISONS | _FLOAT_SIGNS}.get(kind.category, _COMPARISONS)
    sign = signs.get(operation.name)
    return f"({{0}} {sign} {{1}})" if sign else f"np::{operation.name}({{all}})"


def _listed(expressions: Sequence[ir.Expression]) -> str:
    return ", ".join(map(expression_text, expressions))


def _literal(value: Any, kind: NumberType) -> str:
    if kind.category == "b":
        return "true" if value else "false"
    if kind.is_integer:
        if -(2**31) < int(value) < 2**31:
            return f"{int(value)}LL" if kind.cpp == "i64" else f"{kind.cpp}({int(value)})"
        return f"{kind.cpp}({int(value) % 2**64:#x}ull)"
    if kind.category == "c":
        part = NumberType(np.finfo(kind.dtype).dtype)
        return f"{kind.cpp}{{{_literal(value.real, part)}, {_literal(value.imag, part)}}}"
    if kind.is_half:
        return f"cast<{kind.cpp}>({_literal(value, FLOAT32)})"
    if math.isfinite(value):
        return repr(float(value)) + ("f" if kind == FLOAT32 else "")
    sign = "-" if math.copysign(1, value) < 0 else ""
    return f"{sign}{'infinity' if math.isinf(value) else 'not_a_number'}<{kind.cpp}>()"


def _bare(expression: ir.Expression) -> str:
    """Return the expression's text without the outer parentheses, which only an operand needs."""
    text = expression_text(expression)
    if not isinstance(expression, ir.Operation) or expression.name in _OF_ARRAYS:
        return text
    return text[1:-1] if _template_of(expression).startswith("(") else text


def method_lines(method: ir.Method) -> Iterator[str]:
    *heading, signature = method.signature.split("\n")  # A template has a line of its own.
    yield from heading
    form = "static INLINE {}" if method.is_static else "INLINE {} const"
    yield from _braced(form.format(signature), method.body, "")


def _braced(header: str, block: ir.Block, indent: str) -> Iterator[str]:
    yield f"{indent}{header} {{" if header else f"{indent}{{"
    for statement in block.statements:
        yield from _lines(statement, indent + "    ")
    yield f"{indent}}}"


def _lines(statement: ir.Statement, indent: str) -> Iterator[str]:
    match statement:
        case ir.Block(is_scope=True):
            yield from _braced("", statement, indent)
        case ir.Block(statements):
            for inner in statements:
                yield from _lines(inner, indent)
        case ir.If(condition, then, otherwise):
            yield from _braced(f"if ({_bare(condition)})", then, indent)
            if len(lines := list(_braced("else", otherwise, indent))) > 2:
                yield from lines
        case ir.Loop(body, counter):
            header = f"for (i64 {counter.name} = 0;; ++{counter.name})" if counter else "for (;;)"
            yield from _braced(header, body, indent)
        case ir.Line(file, number):
            safe = re.sub(rb"[^\w ./<>\[\]-]", b"_", os.fsencode(file)).decode()
            yield f'#line {max(number, 1)} "{safe}"'
        case _:
            yield f"{indent}{_simple(statement)};"


def _simple(statement: ir.Statement) -> str:
    match statement:
        case ir.Declare(ir.Variable(name, ir.HeaderType(cpp))):
            return f"{cpp} {name}"
        case ir.Declare(ir.Variable(name, ir.StorageType(element, count))):
            return f"{element.cpp} {name}[{count}]"
        case ir.Declare(variable):
            return f"{type_text(variable.type)} {variable.name}{{}}"
        case ir.Define(variable, value):
            return f"const {type_text(variable.type)} {variable.name} = {_bare(value)}"
        case ir.Assign(variable, value):
            return f"{variable.name} = {_bare(value)}"
        case ir.Store(address, value, aligned):
            function = "store" if aligned else "store_unaligned"
            return f"{function}<{type_text(value.type)}>({_bare(address)}, {_bare(value)})"
        case ir.Prefetch(array, position):
            return f"prefetch({_listed((array, position))})"
        case ir.Fail(condition, site, numbers):
            guard = "" if condition == ir.TRUE else f"if ({_bare(condition)}) "
            return f"{guard}return fault.raise({_report(site, numbers)})"
        case ir.Print(site, numbers):
            return f"launch.print({_report(site, numbers)})"
        case ir.Return(value):
            return f"return {_bare(value)}"
        case ir.Label(name):
            return f"{name}:"
        case ir.Goto(label):
            return f"goto {label.name}"
    raise AssertionError(statement)


def _report(site: int, numbers: Sequence[ir.Expression]) -> str:
    return ", ".join([str(site), *map(_bare, numbers)])

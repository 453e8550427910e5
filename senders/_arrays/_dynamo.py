"""Makes each call into this library a graph break, since `torch.compile` cannot trace it.

Using `torch.compiler.disable` would mean importing torch, and wrapping every call. Instead, our
functions get the two marks that it would set, and only once a program loads the compiler.
"""

import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar

_COMPILER = "torch._dynamo"
F = TypeVar("F")


def shown_to_torch_compile(function: F) -> F:
    """Let `torch.compile` trace into this function. It is still never compiled on its own."""
    vars(function)["_torchdynamo_disable"] = False
    return function


@shown_to_torch_compile
def is_dynamo_tracing() -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and torch.compiler.is_dynamo_compiling()


def _functions_in(namespace: Any, module: str) -> Iterator[FunctionType]:
    is_module = isinstance(namespace, ModuleType)
    for member in list(vars(namespace).values()):
        member = member.fget if type(member) is property else member
        member = member.__func__ if type(member) is staticmethod else member
        if type(member) is FunctionType and member.__module__ == module:
            yield member
        elif is_module and issubclass(type(member), type) and member.__module__ == module:
            yield from _functions_in(member, module)


def _with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from _with_nested(constant)


def _mark_our_functions() -> None:
    frames = sys.modules["torch"]._C._dynamo.eval_frame
    if not hasattr(frames, "set_code_exec_strategy"):  # before torch 2.7
        return
    skip = frames._FrameAction.SKIP
    with_its_callees = frames._FrameExecStrategy(skip, skip)
    for name, module in list(sys.modules.items()):
        if name.startswith("senders."):
            for function in _functions_in(module, name):
                vars(function).setdefault("_torchdynamo_disable", True)
                for code in _with_nested(function.__code__):
                    frames.set_code_exec_strategy(code, with_its_callees)


class _Watcher:
    """An import hook that notices when torch's compiler is imported. It loads nothing."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name == _COMPILER:
            _mark_our_functions()


def hide_from_torch_compile() -> None:
    """Each public package calls this once it has been imported."""
    if _COMPILER in sys.modules:
        _mark_our_functions()
    elif _Watcher not in sys.meta_path:
        sys.meta_path.insert(0, _Watcher)

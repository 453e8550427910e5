"""Completion signatures: the ways in which a sender may complete."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

Types: TypeAlias = tuple[Any, ...]


@dataclass(frozen=True, init=False, repr=False)
class CompletionSignatures:
    """The ways in which a sender may complete.

    Each argument becomes an attribute of the same name; `values` and `errors` become frozensets.
    `a | b` allows everything that either `a` or `b` allows.

    Args:
        values: Each way to succeed, as a tuple of the values' types. `[(int,)]` sends one int,
            `[()]` sends no values, and `[]` never succeeds. `(Any,)` may stand for any number of
            values.
        errors: The exception classes that may be sent.
        stopped: Whether the sender may complete as stopped.

    >>> CompletionSignatures(values=[(int, str)], errors=[ValueError], stopped=True)
    set_value(int, str) | set_error(ValueError) | set_stopped()
    """

    values: frozenset[Types]
    errors: frozenset[type[BaseException]]
    stopped: bool

    def __init__(
        self,
        values: Iterable[Types] = (),
        errors: Iterable[type[BaseException]] = (),
        stopped: bool = False,
    ) -> None:
        try:
            object.__setattr__(self, "values", frozenset(map(tuple, values)))
        except TypeError as error:
            raise TypeError(
                f"values must be a list of tuples of types, such as [(int,)], not {values!r}"
            ) from error
        object.__setattr__(self, "errors", frozenset(errors))
        object.__setattr__(self, "stopped", stopped)

    def __or__(self, other: CompletionSignatures) -> CompletionSignatures:
        return CompletionSignatures(
            self.values | other.values, self.errors | other.errors, self.stopped or other.stopped
        )

    def __repr__(self) -> str:
        parts = sorted(f"set_value({spell_types(types)})" for types in self.values)
        parts += sorted(f"set_error({error.__name__})" for error in self.errors)
        parts += ["set_stopped()"] * self.stopped
        return " | ".join(parts) or "(never completes)"


def spell_types(types: Types) -> str:
    return ", ".join(kind.__name__ if isinstance(kind, type) else str(kind) for kind in types)

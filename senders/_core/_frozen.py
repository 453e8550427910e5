"""The decorator that makes a step class of its arguments."""

import dataclasses
from typing import Any, TypeVar

from typing_extensions import dataclass_transform

T = TypeVar("T")


@dataclass_transform(eq_default=False, frozen_default=True, field_specifiers=(dataclasses.field,))
def frozen_step(cls: type[T]) -> type[T]:
    """Make a step of its annotated arguments. Steps hold arrays, so they compare by identity.

    Steps are built on every call, so only the type checker keeps them frozen.
    """
    step: Any = dataclasses.dataclass(eq=False, repr=False, init=False)(cls)
    fields = dataclasses.fields(step)
    defaults = {it.name: it.default for it in fields if it.default is not dataclasses.MISSING}
    parameters = (it.name + f"={it.name}" * (it.name in defaults) for it in fields)
    lines = [
        f"def __init__(self, {', '.join(parameters)}):",
        *(f"self.{it.name} = {it.name}" for it in fields),
        *["self.__post_init__()"] * hasattr(step, "__post_init__"),
        "self.form = self._form()",
    ]
    exec("\n    ".join(lines), scope := {"__name__": __name__, **defaults})
    step.__init__ = scope["__init__"]
    return cls

"""The decorator that turns a class of annotated fields into a step."""

import dataclasses
from typing import Any, TypeVar

from typing_extensions import dataclass_transform

T = TypeVar("T")


@dataclass_transform(eq_default=False, frozen_default=True, field_specifiers=(dataclasses.field,))
def frozen_step(cls: type[T]) -> type[T]:
    """Make a step class, like a dataclass. Steps hold arrays, so they compare by identity.

    Steps are built on every call, so for speed only the type checker enforces that they are frozen.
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

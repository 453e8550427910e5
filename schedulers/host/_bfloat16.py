"""torch rejects NumPy's and CuPy's bfloat16 numbers, so `submit` converts them to tensors."""

from typing import Any

from senders._internal import TORCH, Just, Pipeline, adapter_for, category_of


def is_bfloat16_number(value: Any) -> bool:
    dtype = getattr(value, "dtype", None)
    return (
        getattr(dtype, "kind", None) == "V" and category_of(value.dtype) == "f" and not value.shape
    )


def starts_from_tensor(sender: Any) -> bool:
    """Whether the first array that the sender's `just` steps send is a torch tensor."""
    pending = [sender]
    while pending:
        if type(sender := pending.pop()) is not Pipeline:
            continue
        if isinstance(first := sender.steps[0], Just):
            for library in filter(None, map(adapter_for, first.values)):
                return library is TORCH
        pending += getattr(first, "senders", [getattr(first, "sender", None)])[::-1]
    return False


def with_tensors_for_bfloat16(values: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(TORCH.from_bfloat16(it) if is_bfloat16_number(it) else it for it in values)

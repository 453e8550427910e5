"""A linear recurrence over packed sequences, as a differentiable torch function.

    h[t] = a[t] * h[t-1] + b[t],   with h = 0 before each sequence

The gradient is derived from `compose`, and the function works under `torch.compile`. The forward
and backward passes run on torch's current CUDA stream, or on the CPU for CPU tensors.
"""

from typing import Any

import torch

from senders import just
from senders.algorithms import segmented_scan, transform
from senders.schedulers import as_function


def compose(p: Any, q: Any) -> Any:
    """Compose two affine maps, `p` first. A pair (a, b) stands for the map h -> a*h + b."""
    return p[0] * q[0], p[1] * q[0] + q[1]


@as_function
def recurrence(a: torch.Tensor, b: torch.Tensor, offsets: torch.Tensor) -> Any:
    """Compute `h`, with time along the first axis.

    `offsets` marks where the sequences begin and end. It runs from 0 to `len(a)`, and is on the
    same device as `a`.
    """
    scan = segmented_scan(compose, offsets=offsets, axis=0)
    return just(a, b) | scan | transform(lambda product, h: h)


def main() -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    offsets = torch.tensor([0, 3, 3, 7], device=device)
    a, b = (torch.rand(7, dtype=torch.float64, device=device, requires_grad=True) for _ in range(2))
    print("h =", recurrence(a, b, offsets).detach().cpu().numpy().round(3))
    print(f"gradcheck on {device}:", torch.autograd.gradcheck(recurrence, (a, b, offsets)))
    # Leave out `backend` to use torch's default compiler, which takes longer to start.
    whole = torch.compile(recurrence, fullgraph=True, backend="aot_eager")
    print(
        "compiled whole:",
        torch.autograd.gradcheck(whole, (a, b, offsets), check_undefined_grad=False),
    )


if __name__ == "__main__":
    main()

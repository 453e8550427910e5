"""The comparison for calls that do not wait: allocate a result, and launch one Triton kernel."""

import torch
import triton
import triton.language as tl


# Only `BLOCK` is annotated, because Triton reads annotations as its own types.
@triton.jit
def _kernel(x, out, rows, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = at < rows
    tl.store(out + at, 2 * tl.load(x + at, mask=inside) + 1, mask=inside)


def twice_plus_one(x: torch.Tensor) -> torch.Tensor:
    out, rows = torch.empty_like(x), x.numel()
    _kernel[((rows + 1023) // 1024,)](x, out, rows, BLOCK=1024)
    return out

"""Maxwell's equations on a periodic 2-D grid: one pipeline that runs on any scheduler.

A pulse starts in the middle, crosses into a dielectric and scatters off a conducting disc. The
problem is the benchmark of NVIDIA's C++ senders.

    python examples/maxwell.py --size 512 --steps 1000 --picture field.png
"""

import argparse
from typing import Any

import numpy as np

from senders import continues_on, just, repeat_n, sync_wait
from senders.algorithms import for_each_in_extents
from senders.schedulers import default_scheduler

WIDTH = 160.0  # metres
LIGHT = 299_792_458.0


class Grid:
    """The fields of a Yee (finite-difference) scheme, in float32. `arrays` is NumPy or CuPy."""

    def __init__(self, size: int, arrays: Any = np) -> None:
        self.size = size
        self.h = np.float32(WIDTH / size)
        self.dt = np.float32(0.3 * WIDTH / size / LIGHT)
        self.c_dt = np.float32(0.3 * WIDTH / size)
        along = arrays.arange(size) * (WIDTH / size)
        x, y, surface = along[:, None], along[None, :], WIDTH / 2.2
        in_disc = (x - 80) ** 2 + (y - surface + 22) ** 2 <= 9
        self.eps = arrays.where(in_disc, 200_000, arrays.where(y >= surface, 1, 1.3)).astype(
            np.float32
        )
        self.m = self.c_dt / self.eps
        self.hx, self.hy, self.ez, self.dz = (arrays.zeros_like(self.eps) for _ in range(4))
        self.clock = arrays.zeros(1, np.float32)

    # A negative index counts from the end, which makes the grid periodic.

    def update_h(self, cell: int, i: int, j: int) -> None:
        n, ez = self.size, self.ez
        here, right, below = ez[i, j], ez[i, j + 1 - n], ez[i + 1 - n, j]
        m, hx, hy = self.m[i, j], self.hx[i, j], self.hy[i, j]
        self.hx[i, j] = hx - m * (right - here) / self.h
        self.hy[i, j] = hy - m * (here - below) / self.h

    def update_e(self, cell: int, i: int, j: int) -> None:
        hx, hy, eps = self.hx, self.hy, self.eps[i, j]
        dz = (
            self.dz[i, j] + self.c_dt * (hy[i, j] - hy[i - 1, j] + hx[i, j - 1] - hx[i, j]) / self.h
        )
        if i == j == self.size // 2:
            dz += np.exp(-(((self.clock[0] - 6e-8) / 1e-8) ** 2))
            self.clock[0] += self.dt
        self.dz[i, j] = dz
        self.ez[i, j] = dz / eps

    def advance(self, steps: int) -> Any:
        """An adaptor that advances the fields by `steps` time steps."""
        cells = self.size, self.size
        step = for_each_in_extents(cells, self.update_h) | for_each_in_extents(cells, self.update_e)
        return repeat_n(steps, step)


def draw(grid: Grid, path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5, 4), layout="constrained")
    axes, strongest = figure.subplots(), np.abs(grid.ez).max() or 1
    box = (0, WIDTH, 0, WIDTH)
    image = axes.imshow(
        grid.ez.T, cmap="RdBu", vmin=-strongest, vmax=strongest, origin="lower", extent=box
    )
    axes.contour(grid.eps.T, [1.1, 2], colors="gray", linewidths=0.6, extent=box)
    axes.set(xlabel="x (m)", ylabel="y (m)")
    figure.colorbar(image, label="Ez")
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description="Solve Maxwell's equations on a 2-D grid.")
    parser.add_argument("--size", type=int, default=512, help="cells along each axis")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--picture", help="where to save a picture of Ez (needs matplotlib)")
    options = parser.parse_args()
    if options.size < 1 or options.steps < 0:
        parser.error("--size must be at least 1, and --steps at least 0")

    grid = Grid(options.size)
    sync_wait(just() | continues_on(default_scheduler()) | grid.advance(options.steps))
    print(f"on {default_scheduler()}")
    print(f"sum of Dz     {grid.dz.sum(dtype=float):.3f}")
    print(f"largest |Ez|  {np.abs(grid.ez).max():.7f}")
    print(f"norm of Ez    {np.linalg.norm(grid.ez.astype(float)):.6f}")
    if options.picture:
        draw(grid, options.picture)


if __name__ == "__main__":
    main()

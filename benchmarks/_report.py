"""The results as a table, and as a chart."""

import statistics
from collections.abc import Sequence
from pathlib import Path

from ._measure import FLOOR, SECOND, US, Case

HEADER = (
    "| work | case | senders | beside it (our time over theirs) | limit |\n|---|---|---|---|---|"
)


def _duration(seconds: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if seconds >= size / (1 if unit == "s" else 10):
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds / 1e-6:.3g} us"


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.{0 if size > 1e7 else 2}f} MB"


def row_of(case: Case) -> str:
    others = [
        f"{who} {_duration(seconds)} ({case.ratio(who):.3g}x)"
        for who, seconds in case.seconds.items()
        if who not in (US, SECOND)
    ]
    if US in case.peak_bytes:
        others.append("memory " + " against ".join(map(_megabytes, case.peak_bytes.values())))
    else:
        others += [f"{what} {_megabytes(size)}" for what, size in case.peak_bytes.items()]
    limits = [
        (_duration(limit) if who == SECOND else f"{limit}x {who}")
        + (" **missed**" if case.ratio(who) > limit else "")
        for who, limit in case.limits.items()
    ]
    cells = case.work, case.name, _duration(case.seconds[US]), "; ".join(others), "; ".join(limits)
    return "| " + " | ".join(it.replace("|", "&#124;") for it in cells) + " |"


def _shapes(cases: Sequence[Case]) -> list[Case]:
    return [it for it in cases if it.work.startswith("segmented sum, ")]


def summary_of(cases: Sequence[Case]) -> str:
    ratios = [it.ratio(FLOOR) for it in _shapes(cases)]
    mean = f"{statistics.geometric_mean(ratios):.2f}x the floor" if ratios else ""
    return (
        mean and f"Over the shapes, the geometric mean is {mean}, and the worst {max(ratios):.2f}x."
    )


def draw(cases: Sequence[Case], machine: str, path: Path) -> None:
    from matplotlib.figure import Figure

    shapes = _shapes(cases)
    if not shapes:
        return
    figure = Figure(figsize=(8, 3.4), layout="constrained")
    axes = figure.subplots()
    names = {
        US: US,
        "CUB by key": "CUB InclusiveSumByKey",
        "CUB segmented": "CUB DeviceSegmentedScan",
    }
    colours = "#1b7837", "#8da0b5", "#d0a85c"
    for position, ((who, label), colour) in enumerate(zip(names.items(), colours, strict=True)):
        if who in shapes[0].seconds:
            speeds = [100 * it.seconds[FLOOR] / it.seconds[who] for it in shapes]
            bars = axes.bar(
                [k + (position - 1) * 0.27 for k in range(len(shapes))],
                speeds,
                0.27,
                label=label,
                color=colour,
            )
            axes.bar_label(
                bars, [f"{it:.0f}" if it >= 10 else f"{it:.1f}" for it in speeds], fontsize=8
            )
    axes.set_xticks(range(len(shapes)), [it.name for it in shapes])
    axes.set(ylim=(0, 115), ylabel="speed, % of a device copy", xlabel="lengths of the segments")
    axes.set_title(f"Segmented sum of 2^28 float32 on {machine}", fontsize=11)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(ncols=3, loc="upper center", frameon=False, fontsize=9)
    figure.savefig(path, dpi=130)

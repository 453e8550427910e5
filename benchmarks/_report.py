"""The results as tables, and as a chart."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ._measure import FLOOR, SECOND, US, Case


def _duration(seconds: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if seconds >= size / (1 if unit == "s" else 10):
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds / 1e-6:.3g} us"


def _ratio(ratio: float) -> str:
    if ratio >= 0.1:
        return f"{ratio:.2f}x"
    return np.format_float_positional(ratio, 2, fractional=False) + "x"


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.{0 if size > 1e7 else 2}f} MB"


def _missed(case: Case, who: str) -> bool:
    return who in case.limits and case.ratio(who) > case.limits[who]


def _our_cell(case: Case) -> str:
    time = _duration(case.seconds[US])
    return (
        f"**{time} (target {_duration(case.limits[SECOND])})**" if _missed(case, SECOND) else time
    )


def _peer_cell(case: Case, who: str) -> str:
    if who not in case.seconds:
        return ""
    time, times = _duration(case.seconds[who]), _ratio(case.ratio(who))
    if _missed(case, who):
        return f"{time} (**{times}**, target {case.limits[who]})"
    return f"{time} ({times})"


def _memory_cell(case: Case) -> str:
    if US in case.peak_bytes:
        return " against ".join(map(_megabytes, case.peak_bytes.values()))
    return "; ".join(f"{what} {_megabytes(size)}" for what, size in case.peak_bytes.items())


def table_of(cases: Sequence[Case]) -> str:
    """A Markdown table with a row for each case and a column for each peer."""
    peers = dict.fromkeys(who for it in cases for who in it.seconds if who not in (US, SECOND))
    works = [it.work for it in cases]
    columns = {
        "work": [it if it != last else "" for it, last in zip(works, ["", *works], strict=False)],
        "case": [it.name for it in cases],
        US: list(map(_our_cell, cases)),
    }
    for who in sorted(peers, key=lambda it: it != FLOOR):
        columns[who] = [_peer_cell(it, who) for it in cases]
    if any(it.peak_bytes for it in cases):
        columns["memory"] = list(map(_memory_cell, cases))
    rows = [columns, ["---"] * len(columns), *zip(*columns.values(), strict=True)]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def draw(shapes: Sequence[Case], machine: str, path: Path) -> None:
    """The chart of the segmented sums."""
    from matplotlib.figure import Figure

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

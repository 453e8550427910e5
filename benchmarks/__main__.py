"""`python -m benchmarks [GROUP ...]`: print a table, and write it, JSON and a chart."""

import argparse
import dataclasses
import importlib
import json
import os
import sys
from pathlib import Path

from senders.schedulers import StreamScheduler, default_scheduler

from ._measure import peer
from ._report import HEADER, draw, row_of, summary_of

GROUPS = {
    **dict.fromkeys(["shapes", "variants", "returns"], "scans"),
    **dict.fromkeys(["axis_scans", "axis_sums", "recurrences", "graphs", "rollouts"], "axes"),
    **dict.fromkeys(["compactions", "ranges", "wide_and_serial"], "spellings"),
    **dict.fromkeys(["trained_recurrences", "trained_rays", "inside_jax"], "gradients"),
    **dict.fromkeys(["saxpy", "dot", "round_trip"], "streaming"),
    "maxwell": "maxwell",
    **dict.fromkeys(["launches", "first_runs", "cancellation"], "latency"),
    **dict.fromkeys(["stencils", "loops", "transposed", "histograms"], "kernels"),
    **dict.fromkeys(["native_kernels", "native_recurrence"], "cpu_kernels"),
    "calls": "calls",
    **dict.fromkeys(["native", "native_calls"], "cpu"),
    **dict.fromkeys(["algorithms", "chains"], "scaling"),
}
WITHOUT_A_GPU = "cpu", "cpu_kernels", "scaling"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks")
    parser.add_argument("groups", nargs="*", help=f"by default, all of: {' '.join(GROUPS)}")
    parser.add_argument("--out", type=Path, default=Path("build/results"), help="a folder")
    parser.add_argument(
        "--baseline",
        type=Path,
        metavar="FOLDER",
        help="a checkout of another version, which native_calls is timed against",
    )
    options = parser.parse_args()
    if options.baseline and not (options.baseline / "senders/__init__.py").is_file():
        parser.error(f"--baseline: {options.baseline} is no checkout of senders")
    if unknown := set(options.groups) - set(GROUPS):
        parser.error(f"no such group: {' '.join(unknown)}")

    has_gpu = isinstance(default_scheduler(), StreamScheduler)
    cores = f"{os.cpu_count()} CPU cores"
    card = "no GPU"
    if has_gpu:
        import cupy

        card = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    print(f"{card}, {cores}\n\n{HEADER}")

    cases = []
    for group in options.groups or GROUPS:
        if not has_gpu and GROUPS[group] not in WITHOUT_A_GPU:
            print(f"{group} is left out: it needs a GPU", file=sys.stderr)
            continue
        measure = getattr(importlib.import_module(f".{GROUPS[group]}", __package__), group)
        for case in measure(options.baseline) if group == "native_calls" else measure():
            cases.append(case)
            print(row_of(case), flush=True)
        if has_gpu:
            cupy.get_default_memory_pool().free_all_blocks()
    print(f"\n{summary_of(cases)}")

    options.out.mkdir(parents=True, exist_ok=True)
    versions = {
        it: sys.modules[it].__version__
        for it in ("numpy", "cupy", "torch", "jax", "numba")
        if it in sys.modules
    }
    results = {
        "card": card,
        "cores": cores,
        "versions": versions,
        "cases": list(map(dataclasses.asdict, cases)),
    }
    (options.out / "results.json").write_text(json.dumps(results, indent=1) + "\n")
    (options.out / "results.md").write_text(
        "\n".join([HEADER, *map(row_of, cases), "", summary_of(cases), ""])
    )
    if peer("matplotlib"):
        draw(cases, card, options.out / "segmented-sum.png")


if __name__ == "__main__":
    main()

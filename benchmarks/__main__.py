"""`python -m benchmarks [GROUP ...]`: print a table for each topic, and save the times as JSON."""

import argparse
import dataclasses
import gc
import importlib
import json
import os
import sys
from pathlib import Path
from typing import Any

from senders.schedulers import StreamScheduler, default_scheduler

from ._report import table_of
from ._topics import TOPICS, WITHOUT_A_GPU

GROUPS = [it.partition(".")[2] for entries in TOPICS.values() for it in entries]
_LIBRARIES = "numpy", "cupy", "torch", "triton", "jax", "fla", "numba"


def _options() -> argparse.Namespace:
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
    return options


def _card() -> str | None:
    if not isinstance(default_scheduler(), StreamScheduler):
        return None
    import cupy

    return cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()


def _free_device_memory() -> None:
    """Empty CuPy's and torch's memory pools, since neither can use memory that the other caches."""
    import cupy

    gc.collect()
    cupy.get_default_memory_pool().free_all_blocks()
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()


def _save(results: dict[str, Any], folder: Path) -> None:
    versions = {it: sys.modules[it].__version__ for it in _LIBRARIES if it in sys.modules}
    text = json.dumps({**results, "versions": versions}, indent=1, default=dataclasses.asdict)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "results.json").write_text(text + "\n")


def main() -> None:
    options, card = _options(), _card()
    results: dict[str, Any] = {"card": card, "cores": os.cpu_count(), "topics": {}}
    print(f"{card or 'no GPU'}, {results['cores']} CPU cores")

    for topic, entries in TOPICS.items():
        cases = []
        for module, group in (it.split(".") for it in entries):
            if group not in (options.groups or GROUPS):
                continue
            if not card and module not in WITHOUT_A_GPU:
                print(f"{group} is left out: it needs a GPU", file=sys.stderr)
                continue
            measure = getattr(importlib.import_module(f".{module}", __package__), group)
            cases += measure(options.baseline) if group == "native_calls" else measure()
            if card:
                _free_device_memory()
        if cases:
            print(f"\n{topic}\n\n{table_of(cases)}", flush=True)
            results["topics"][topic] = cases
            _save(results, options.out)  # After each topic, so that a later failure loses nothing.


if __name__ == "__main__":
    main()

"""`python -m benchmarks.publish [RESULTS]`: put a full run's results into docs/performance.md."""

import argparse
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from ._measure import Case
from ._report import draw, table_of
from ._topics import TOPICS

DOCS = Path(__file__).parents[1] / "docs"


def with_tables(page: str, topics: Mapping[str, Sequence[Case]]) -> str:
    """The page, with a new table in place of the one under each topic's heading."""
    if missing := [it for it in TOPICS if it not in topics]:
        raise ValueError(f"the page shows one whole run, and this one lacks: {', '.join(missing)}")
    for topic, cases in topics.items():
        found = re.search(rf"^#+ {re.escape(topic)}\n(?:(?![#|]).*\n)*((?:\|.*\n)+)", page, re.M)
        if not found:
            raise ValueError(f"the page has no table under a heading {topic!r}")
        page = f"{page[: found.start(1)]}{table_of(cases)}\n{page[found.end(1) :]}"
    return page


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.publish")
    parser.add_argument("results", nargs="?", type=Path, default=Path("build/results/results.json"))
    path, page = parser.parse_args().results, DOCS / "performance.md"
    try:
        results = json.loads(path.read_text())
        topics = {name: [Case(**it) for it in cases] for name, cases in results["topics"].items()}
        page.write_text(with_tables(page.read_text(encoding="utf-8"), topics), encoding="utf-8")
    except (OSError, ValueError) as error:
        parser.error(str(error))
    draw(topics["Segmented sums"], results["card"], DOCS / "images/segmented-sum.png")
    print("The tables and the chart are new. Check the text around them, and the README's figures.")


if __name__ == "__main__":
    main()
